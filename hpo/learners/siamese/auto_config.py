"""Defaults that suit a user's images. A study file, a config or `--set` overrides any of them."""

from typing import Any

from oneshot.data.images.inspection import DatasetStats

LOOKS = 100  # times that a full training shows each image
EPOCHS = 192
ENCODED = 1000  # images, among which a search chooses an encoder
STEPS_PER_EPOCH = 10, 40  # the fewest that learn anything, and the most that a laptop has time for

PHOTOGRAPHS = {
    "image.centre": False,
    "batch.turns": False,
    "batch.spliced": 0.0,
    "distortion.shear": 0.1,
    "distortion.scale": 0.25,
    "distortion.shift": 12.0,
    "distortion.elastic": 0.0,
    "distortion.flip": True,
    "distortion.light": 0.3,
}


def auto_config(stats: DatasetStats, kind: object = None, encoder: bool = False) -> dict[str, Any]:
    """`kind` is the user's own `image.kind`, if they gave one. An `encoder` is dear to run."""
    kind = kind or ("drawings" if stats.drawings else "photographs")
    classes = max(2, min(16, stats.classes))
    drawers = max(2, min(stats.per_class, 64 // classes, 8))
    steps = round(LOOKS * stats.images / (EPOCHS * classes * drawers))
    values = {
        "image.kind": kind,
        "image.white": stats.white,
        "image.size": 48 if kind == "photographs" and stats.side > 48 else 32,
        "batch.classes": classes,
        "batch.drawers": drawers,
        "batch.per_epoch": min(max(steps, STEPS_PER_EPOCH[0]), STEPS_PER_EPOCH[1]),
        "training.epochs": EPOCHS,
        # Few validation classes need many images of each for a steady score.
        "validation.drawers": 10 if stats.classes > 200 else 30,
    }
    if encoder:
        each = ENCODED // (stats.classes + len(stats.split["validation"]))
        values["validation.drawers"] = min(max(each, 3), 30)
    if kind == "photographs":
        return values | PHOTOGRAPHS
    # A signature would fill only a thin band of the square.
    return values | ({"image.stretch": 1.0} if stats.aspect > 2 else {})
