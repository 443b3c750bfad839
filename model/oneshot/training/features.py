"""What a frozen encoder makes of each image: computed once, for all trials and all workers."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import torch
from filelock import Timeout
from torch import Tensor

from oneshot.config.schema import Config, Encoder
from oneshot.config.shapes import GPU_ENCODED, HOST_ENCODED
from oneshot.data.cache import cached
from oneshot.data.images.files import Files
from oneshot.data.images.loading import load_files
from oneshot.data.tensor_file import Contents
from oneshot.nn.backbone import Backbone
from oneshot.nn.devices import HOST, Device
from oneshot.nn.encoder_weights import weights_file, weights_hash
from oneshot.nn.threads import map_batches


class PausedError(Exception):
    """The features were not all made. Those that were are kept."""


def pretrained_backbone(encoder: Encoder) -> Backbone:
    """The backbone that this whole process shares, which must never be trained."""
    return _backbone(encoder.name, encoder.size, encoder.weights)


def features(
    config: Config,
    files: Files,
    classes: Sequence[Sequence[str]],
    device: Device,
    block: int | None,
    pause: Callable[[], bool],
) -> Tensor:
    """`[image, view, ...]` on the host, class after class.

    These are the config's layer, pooled, or else the input of `block`, which is to be trained.
    A class is a file of the cache. Workers that want the same ones each take those that are free.
    """
    encoder, key = config.encoder, str(config.encoder.layer if block is None else "input")
    found: dict[tuple[int, bool], Tensor] = {}
    identity = [encoder.name, weights_hash(encoder), encoder.quantised and not device.is_gpu, block]
    views = (False, True) if encoder.flips else (False,)
    wanted = [(number, mirrored) for number in range(len(classes)) for mirrored in views]
    for wait in (False, True):
        for number, mirrored in [each for each in wanted if each not in found]:
            if pause():
                raise PausedError
            names = classes[number]
            source = [*identity, mirrored, names, files.stamp(names)]
            make = partial(_made, config, files, names, device, block, mirrored)
            try:
                found[number, mirrored] = cached(source, config.input, make, wait)[0][key].clone()
            except Timeout:
                continue
    rows = [[found.pop((number, view)) for view in views] for number in range(len(classes))]
    return torch.cat([torch.stack(row, 1) for row in rows])


def _made(
    config: Config,
    files: Files,
    names: Sequence[str],
    device: Device,
    block: int | None,
    mirrored: bool,
) -> Contents:
    encoder, images = config.encoder, load_files(files, names, config)
    backbone = _fused(encoder.name, encoder.size, encoder.weights, encoder.quantised, device)

    @torch.no_grad()
    def encode(batch: Tensor) -> dict[str, Tensor]:
        batch = (batch.flip(-1) if mirrored else batch).to(device.target) / 255
        if block is None:
            return {str(layer): each for layer, each in enumerate(backbone.every_tap(batch))}
        return {"input": backbone.through(*backbone.start(batch), 0, block).half()}

    batches = images.split(GPU_ENCODED if device.is_gpu else HOST_ENCODED)
    with device.arithmetic("float32"):
        outputs = map_batches(encode, batches, device)
    return {key: torch.cat([each[key] for each in outputs]).to(HOST) for key in outputs[0]}, {}


@lru_cache(3)
def _backbone(name: str, size: int, weights: str) -> Backbone:
    return Backbone(name, size, weights_file(Encoder(name=name, weights=weights)))


@lru_cache(1)
def _fused(name: str, size: int, weights: str, int8: bool, device: Device) -> Backbone:
    backbone = _backbone(name, size, weights)
    if device.target.type != HOST:
        return backbone.fused().to(device.target)
    return backbone.for_host(len(backbone.blocks) if int8 else 0)
