"""The two named sets of options. A config starts from one and overrides what it likes."""

from typing import Any

# The paper gives its best network but not that network's rates, momenta or L2 weights.
_PAPER_LAYER = {"learning_rate": 0.01, "momentum": 0.9, "l2": 0.0001}
_FAST_LAYER = {"learning_rate": 0.05, "momentum": 0.9, "l2": 0.00025}

_BATCH = {"classes": 16, "drawers": 4, "per_epoch": 40, "pairs": 128, "pair_set": 150_000}
_OWN_IMAGES = {"labels": "auto", "validation_classes": [], "test_classes": []}
_STAGE = {"learning_rate": 0.002, "momentum": 0.8, "l2": 0.0001}
_NO_ENCODER = {
    "encoder": {
        "name": "none",
        "weights": "",
        "size": 112,
        "layer": 0,
        "pooling": "both",
        "flips": False,
        "centre": True,
        "whiten": True,
        "shrinkage": 1.0,
        "images": 1200,
        "tune": "nothing",
        "steps": 24,
    },
    "stage1": _STAGE,
    "stage2": _STAGE,
}

PAPER: dict[str, Any] = {
    "recipe": "paper",
    "data": {
        "source": "omniglot",
        "alphabets": "all",
        "drawers": "paper",
        "split_seed": 0,
        **_OWN_IMAGES,
        "with_validation": False,
    },
    "image": {"kind": "drawings", "size": 105, "centre": False, "stretch": 0.0, "white": 0},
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
    "conv1": {**_PAPER_LAYER, "size": 10, "filters": 64},
    "conv2": {**_PAPER_LAYER, "size": 7, "filters": 128},
    "conv3": {**_PAPER_LAYER, "size": 4, "filters": 128},
    "conv4": {**_PAPER_LAYER, "size": 4, "filters": 256},
    "fc": {**_PAPER_LAYER, "width": 4096},
    "head": _PAPER_LAYER,
    **_NO_ENCODER,
    "batch": {
        **_BATCH,
        "kind": "pairs",
        "turns": False,
        "mirrors": False,
        "spliced": 0.0,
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

FAST: dict[str, Any] = {
    "recipe": "fast",
    "data": {
        "source": "omniglot",
        "alphabets": "all",
        "drawers": "all",
        "split_seed": 0,
        **_OWN_IMAGES,
        "with_validation": False,
    },
    "image": {"kind": "drawings", "size": 32, "centre": True, "stretch": 0.0, "white": 0},
    "network": {
        "convolutions": True,
        "padding": True,
        "batch_norm": True,
        "depth": 0,
        "pooling": "max",
        "final_pool": False,
        "distance": "l1",
        "sigmoid": False,
        "init": "scaled",
    },
    "conv1": {**_FAST_LAYER, "size": 3, "filters": 32},
    "conv2": {**_FAST_LAYER, "size": 3, "filters": 64},
    "conv3": {**_FAST_LAYER, "size": 3, "filters": 64},
    "conv4": {**_FAST_LAYER, "size": 3, "filters": 128},
    "fc": {**_FAST_LAYER, "width": 128},
    "head": _FAST_LAYER,
    **_NO_ENCODER,
    "batch": {
        **_BATCH,
        "kind": "classes",
        "turns": True,
        "mirrors": True,
        "spliced": 0.5,
        "copies": 0,
    },
    "distortion": {
        "probability": 1.0,
        "rotation": 10.0,
        "shear": 0.2,
        "scale": 0.15,
        "shift": 3.0,
        "elastic": 3.0,
        "flip": False,
        "light": 0.0,
    },
    "schedule": {"decay": 1.0, "momentum_ramp": 0, "nesterov": True, "average": True},
    "training": {"epochs": 480, "patience": 240, "seed": 0, "precision": "auto", "capture": True},
    "validation": {"every": 32, "drawers": 10, "tasks": 0},
    "scoring": {"poses": True},
}

RECIPES = {"fast": FAST, "paper": PAPER}
