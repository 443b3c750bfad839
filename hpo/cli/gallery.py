"""`hpo gallery`: labelled examples that are embedded once and kept in one file."""

import itertools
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
    from oneshot.inference.examples import Reader
    from oneshot.inference.gallery_file import GalleryFile

    reader = Reader(labels or "auto")
    sets = [reader.queries(paths, label)] if label is not None else list(map(reader.support, paths))
    loaded = options.load(model, device)
    added, had = GalleryFile(gallery).add_examples(loaded, itertools.chain(*sets), reader.skipped)
    reader.tell(say)
    if not (added or had):
        raise InputError("None of those images could be used, so nothing was added.")
    known = f" It had {had:,} already." if had else ""
    print(f"Added {count(added, 'image')} to {gallery}.{known}")
    next_step(f"hpo classify {shlex.quote(str(model))} --support {shlex.quote(str(gallery))} IMAGE")


@app.command("list")
def list_labels(gallery: File, as_json: options.Json = False) -> None:
    """Show each label, and how many examples it has."""
    from oneshot.inference.gallery_file import GalleryFile

    counts = GalleryFile(gallery).counts()
    if as_json:
        print_json({"classes": len(counts), "images": sum(counts.values()), "labels": counts})
        return
    print_table(("Label", "Images"), counts.items())
    say(f"{count(sum(counts.values()), 'image')} under {count(len(counts), 'label')}.")


@app.command()
def remove(gallery: File, label: Annotated[str, Argument(help="As `list` shows it.")]) -> None:
    """Remove a label and all its examples."""
    from oneshot.inference.gallery_file import GalleryFile

    print(f"Removed {count(GalleryFile(gallery).remove(label), 'image')} from {gallery}.")


@app.command()
def reindex(gallery: File, model: Model, device: options.Device = None) -> None:
    """Embed every example with another model, from the pictures that the file keeps."""
    from oneshot.inference.gallery_file import GalleryFile
    from oneshot.inference.prediction import Predictor

    done = GalleryFile(gallery).reindex(Predictor(options.load(model, device)))
    print(f"Embedded {count(done, 'image')} of {gallery} with {model}.")
