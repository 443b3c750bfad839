"""The default encoders. Each is under the Apache 2.0 licence, and pinned to one file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pinned:
    tag: str
    revision: str
    sha256: str


SMALL, RESNET, VIT = "mobilenetv3_small_100", "resnet18", "vit_small_patch14_dinov2"
PINNED = {
    SMALL: Pinned(
        "lamb_in1k",
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
        "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
    ),
    RESNET: Pinned(
        "a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    VIT: Pinned(
        "lvd142m",
        "4610ca143709d58a633b6397a74412c2c3842454",
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    ),
}


def timm_name(name: str) -> str:
    return f"{name}.{PINNED[name].tag}" if name in PINNED else name


PRETRAINED_VALUES = {
    "data.source": "images",
    "image.kind": "photographs",
    "image.centre": False,
    "encoder.name": VIT,
    "encoder.size": 168,
    "encoder.pooling": "token",
    "encoder.centre": False,
    "encoder.whiten": False,
    "encoder.int8": True,
}
"""The config of the model that needs no training."""
