"""`hpo gallery`: labelled examples that are embedded once and kept in one file."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from hpo.cli import options
from hpo.cli.output import next_step, print_json, print_table, say
from hpo.errors import InputError
from hpo.reporting.words import count

app = Typer(help="Keep labelled examples in one file, to classify against.", no_args_is_help=True)

File = Annotated[Path, Argument(help="The gallery's file.")]
Model = Annotated[Path, Option(help=options.MODEL)]


@app.command()
def add(
    gallery: File,
    paths: Annotated[
        list[str], Argument(help="LABEL.png, or labelled images such as a folder of LABEL/*.png.")
    ],
    model: Model,
    label: Annotated[str | None, Option(help="The label of all these images.")] = None,
    labels: options.Labels = None,
    device: options.Device = None,
) -> None:
    """Add examples, making the file if need be. Those that it has are not embedded again."""
    from oneshot.inference.classifier import Classifier
    from oneshot.inference.examples import Reader
    from oneshot.inference.gallery_file import GalleryFile

    reader = Reader(labels or "auto")
    examples = reader.supports(paths) if label is None else reader.queries(paths, label)
    loaded = options.load(model, device)
    added, had = GalleryFile(gallery).add_examples(loaded, examples, reader)
    if added:
        Classifier.of(loaded, gallery, reader)  # which keeps what the examples teach
    reader.tell(say)
    if not (added or had):
        raise InputError("None of those images could be used, so nothing was added.")
    known = f" It had {had:,} already." if had else ""
    print(f"Added {count(added, 'image')} to {gallery}.{known}")
    next_step(f"hpo classify {shlex.quote(str(model))} --support {shlex.quote(str(gallery))} IMAGE")


@app.command("list")
def list_labels(
    gallery: File,
    images: Annotated[bool, Option("--images", help="Each example, with its id.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show each label, and how many examples it has."""
    from oneshot.inference.gallery_file import GalleryFile

    counts = GalleryFile(gallery).counts()
    examples = GalleryFile(gallery).examples() if images else []
    if as_json:
        document = {"classes": len(counts), "images": sum(counts.values()), "labels": counts}
        print_json(document | ({"examples": [e._asdict() for e in examples]} if images else {}))
        return
    header = ("Id", "Label", "Image") if images else ("Label", "Images")
    print_table(header, examples if images else counts.items())
    say(f"{count(sum(counts.values()), 'image')} under {count(len(counts), 'label')}.")


@app.command()
def remove(
    gallery: File,
    label: Annotated[str | None, Argument(help="As `list` shows it.")] = None,
    image: Annotated[int | None, Option(metavar="ID", help="As `list --images` shows it.")] = None,
) -> None:
    """Remove a label and all its examples, or one example."""
    from oneshot.inference.gallery_file import GalleryFile

    removed = GalleryFile(gallery).remove(label, image=image)
    print(f"Removed {count(removed, 'image')} from {gallery}.")


@app.command()
def move(gallery: File, image: Annotated[int, Argument(metavar="ID")], label: str) -> None:
    """File one example under another label."""
    from oneshot.inference.gallery_file import GalleryFile

    GalleryFile(gallery).move(image, label)
    print(f"Image {image} of {gallery} is now under {label}.")


@app.command()
def rename(gallery: File, old: str, new: str) -> None:
    """Rename a label. If the new one has examples, the two become one class."""
    from oneshot.inference.gallery_file import GalleryFile

    moved = GalleryFile(gallery).rename(old, new)
    print(f"Moved {count(moved, 'image')} of {gallery} to {new}.")


@app.command()
def check(
    gallery: File,
    model: Annotated[
        Path | None, Option(help="Its model, for that one's own head and strangers.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Find suspect examples and confused classes, and what each rate of false accepts costs."""
    from oneshot.evaluation.gallery_check import check_gallery
    from oneshot.inference.gallery_file import GalleryFile

    found = check_gallery(GalleryFile(gallery), options.load(model, None) if model else None)
    if as_json:
        print_json(found)
        return
    if found["right"] is not None:
        print(
            f"Left out in turn, {found['right']:.1%} of the examples get their label. "
            "Images from another day may do worse."
        )
    for each in found["rates"]:
        right = each.get("accepted_and_right")
        rate = f"{each['false_accepts']:.0%} false accepts"
        cost = "" if right is None else f", and {right:.1%} are accepted and right"
        print(each.get("refused") or f"At {rate} the threshold is {each['threshold']:.4g}{cost}.")
    tables = {
        "confusions": ("Class", "Taken for", "Images"),
        "suspects": ("Id", "Suspect image", "Label", "Looks like"),
    }
    for key, header in tables.items():
        if found[key]:
            print()
            print_table(header, (list(each.values()) for each in found[key]))
    if found["suspects"]:
        next_step(f"hpo gallery move {shlex.quote(str(gallery))} ID LABEL")
    else:
        say("No example seems misfiled.")


@app.command()
def reindex(gallery: File, model: Model, device: options.Device = None) -> None:
    """Embed every example with another model, from the pictures that the file keeps."""
    from oneshot.inference.gallery_file import GalleryFile
    from oneshot.inference.prediction import Predictor

    done = GalleryFile(gallery).reindex(Predictor(options.load(model, device)))
    print(f"Embedded {count(done, 'image')} of {gallery} with {model}.")
