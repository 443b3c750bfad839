"""The two named sets of options. A config starts from one and overrides what it likes.

A key that neither names has the schema's default.
"""

from typing import Any

from hpo.tables import flatten


def _layers(rates: dict[str, float], shapes: list[tuple[int, int]], width: int) -> dict[str, Any]:
    """Every layer's table. `shapes` holds each convolution's size and filters."""
    tables = {f"conv{n}": rates | {"size": s, "filters": f} for n, (s, f) in enumerate(shapes, 1)}
    return tables | {"fc": rates | {"width": width}, "head": rates}


# The paper gives its best network but not that network's rates, momenta or L2 weights.
_PAPER_RATES = {"learning_rate": 0.01, "momentum": 0.9, "l2": 0.0001}
_FAST_RATES = {"learning_rate": 0.05, "momentum": 0.9, "l2": 0.00025}

PAPER = _layers(_PAPER_RATES, [(10, 64), (7, 128), (4, 128), (4, 256)], 4096) | {
    "recipe": "paper",
    "data": {"source": "omniglot", "alphabets": "all", "drawers": "paper", "split_seed": 0},
    "image": {"kind": "drawings", "size": 105, "centre": False, "stretch": 0.0},
    "network": {
        "convolutions": True,
        "padding": False,
        "batch_norm": False,
        "depth": 0,
        "pooling": "max",
        "final_pool": False,
        "distance": "l1",
        "sigmoid": True,
        "init": "paper",
    },
    "batch": {
        "kind": "pairs",
        "classes": 16,
        "drawers": 4,
        "per_epoch": 40,
        "turns": False,
        "mirrors": False,
        "spliced": 0.0,
        "pairs": 128,
        "pair_set": 150_000,
        "copies": 8,
    },
    "distortion": {
        "probability": 0.5,
        "rotation": 10.0,
        "shear": 0.3,
        "scale": 0.2,
        "shift": 2.0,
        "elastic": 0.0,
        "flip": False,
        "light": 0.0,
    },
    "schedule": {"decay": 0.99, "momentum_ramp": 20, "nesterov": False, "average": False},
    "training": {"epochs": 200, "patience": 20, "seed": 0, "precision": "auto", "capture": True},
    "validation": {"every": 1, "drawers": 20, "tasks": 320},
    "scoring": {"poses": False},
}

FAST_CHANGES = _layers(_FAST_RATES, [(3, 32), (3, 64), (3, 64), (3, 128)], 128) | {
    "recipe": "fast",
    "data": {"drawers": "all"},
    "image": {"size": 32, "centre": True},
    "network": {"padding": True, "batch_norm": True, "sigmoid": False, "init": "scaled"},
    "batch": {"kind": "classes", "turns": True, "mirrors": True, "spliced": 0.5, "copies": 0},
    "distortion": {"probability": 1.0, "shear": 0.2, "scale": 0.15, "shift": 3.0, "elastic": 3.0},
    "schedule": {"decay": 1.0, "momentum_ramp": 0, "nesterov": True, "average": True},
    "training": {"epochs": 480, "patience": 240},
    "validation": {"every": 32, "drawers": 10, "tasks": 0},
    "scoring": {"poses": True},
}

RECIPES = {"fast": flatten(PAPER) | flatten(FAST_CHANGES), "paper": flatten(PAPER)}
"""Each one's values, under their dotted keys."""
