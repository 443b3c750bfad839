"""Where a user's code saves: a command in `files`, and an objective in `step-N`, which gets that
name only once it is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpo.files.atomic import atomic

FILES = "files"


def saved_folder(checkpoint: Path) -> Path | None:
    """What the code last saved, if anything."""
    files = (each.parent for each in checkpoint.glob(f"{FILES}/*"))
    return latest(checkpoint)[0] or next(files, None)


def latest(checkpoint: Path) -> tuple[Path | None, int]:
    """The newest folder and its step, or None and 0."""
    steps = {int(each.name.removeprefix("step-")): each for each in checkpoint.glob("step-*[0-9]")}
    return (steps[max(steps)], max(steps)) if steps else (None, 0)


@contextmanager
def saving(checkpoint: Path, step: int) -> Iterator[Path]:
    """An empty folder to fill. Older checkpoints, and killed workers' drafts, go afterwards."""
    with atomic(checkpoint / f"step-{step}") as draft:
        draft.mkdir()
        yield draft
    for each in set(checkpoint.iterdir()) - {latest(checkpoint)[0]}:
        shutil.rmtree(each, ignore_errors=True)
