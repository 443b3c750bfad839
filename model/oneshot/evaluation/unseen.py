"""Leaving out of a test all that trained a model or chose it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from oneshot.config.schema import FORMAT1_LABELS
from oneshot.data.data_module import load_data
from oneshot.data.images.collection import Classes, Collection, eval_split
from oneshot.data.images.files import Files
from oneshot.data.images.labels.listing import skipped_lines, some
from oneshot.data.images.reading import list_images
from oneshot.data.signatures import Seen
from oneshot.data.splits import EvalSplit
from oneshot.errors import InputError
from oneshot.inference.model import Model

SHARED = 0.2  # of the smaller one's images, for a class to be one that the model has met
NO_RECORD = (
    "This model is of format 1, which kept no record of its images, so it is only by their names "
    "that its classes are left out. Train it again for a test that cannot leak."
)


@dataclass(frozen=True)
class Unseen:
    part: EvalSplit
    files: Files
    left_out: dict[str, int]
    """Classes, and images in all."""
    notes: list[str]


def seen_by(model: Model, data: Path | None, notes: list[str]) -> Seen | None:
    """What a model of format 1 met is known only if its data are built in."""
    if model.seen or not model.summary:
        return model.seen
    if model.config.data.source != "images":
        return load_data(model.config, data).seen
    notes.append(NO_RECORD)
    return None


def label_rule(model: Model, given: str | None) -> str:
    return given or model.config.data.labels.replace(FORMAT1_LABELS, "auto")


def met_by_name(model: Model, labels: Iterable[str], folder: str = "") -> set[str]:
    """The labels that it has met. With no record of images, a folder above or below counts."""
    names = {label for part in ("train", "validation") for label in model.split.get(part, [])}
    if model.seen:
        return names.intersection(labels)
    return {each for each in labels if names & {each, f"{folder}/{each}", each.partition("/")[2]}}


def unseen_classes(model: Model, path: Path, labels: str | None, data: Path | None) -> Unseen:
    listing = list_images(path, label_rule(model, labels))
    notes, collection = list(listing.warnings), Collection(listing, model.config.image)
    seen, sizes = seen_by(model, data, notes), Counter(each.label for each in listing.entries)
    named = met_by_name(model, sizes, path.resolve().name)
    if not seen:  # so that exact copies of these are left out
        collection.read([each for each in listing.entries if each.label in named])
    entries = [each for each in listing.entries if each.label not in named]
    decoded, classes = collection.read(entries)
    kind = model.config.image.kind
    renamed, copies = _met(seen, decoded.signatures, kind, classes) if seen else ([], [])
    copied, gone = set(copies), [*named, *renamed]
    classes = {
        label: [position for position in members if position not in copied]
        for label, members in classes.items()
        if label not in renamed
    }
    notes += skipped_lines(listing.skipped + collection.skipped)
    if named:
        images = sum(sizes[label] for label in named)
        notes.append(
            f"Left out: {len(named):,} classes ({images:,} images) that trained or chose it."
        )
    if renamed:
        notes.append(
            f"Left out: {len(renamed):,} classes that trained or chose it under other names, "
            f"known by their images: {some(sorted(renamed))}"
        )
    if copies:
        files = some([entries[position].name for position in copies])
        notes.append(
            f"Left out: {len(copies):,} copies of images that trained or chose it: {files}"
        )
    if single := sorted(label for label, members in classes.items() if len(members) < 2):
        notes.append(f"Left out: {len(single):,} classes with under two images: {some(single)}")
    if len(classes) - len(single) < 2 and (gone or copies):
        raise InputError(
            f"{path} has under two classes that the model has not met, so nothing can be tested: "
            f"give images of other classes, or score your own job with --support. {' '.join(notes)}"
        )
    left_out = {"classes": len(gone), "images": sum(sizes[label] for label in gone) + len(copies)}
    return Unseen(eval_split("test", entries, decoded, classes), listing.files, left_out, notes)


def _met(
    seen: Seen, signatures: Tensor, kind: str, classes: Classes
) -> tuple[list[str], list[int]]:
    """The classes that it has met, and in the others, the copies of images that it has."""
    owners, sizes = seen.copies(signatures, kind).tolist(), seen.counts.tolist()
    renamed, copies = [], []
    for label, members in classes.items():
        found = [position for position in members if owners[position] >= 0]
        shares = Counter(owners[position] for position in found).items()
        if any(count >= SHARED * min(len(members), sizes[owner]) for owner, count in shares):
            renamed.append(label)
        else:
            copies += found
    return renamed, copies
