"""The folder that holds a model.

config.toml          the config that trained it
weights.safetensors  the best epoch's weights, a pretrained encoder's among them
model.toml           the calibration, a summary of the training, and any encoder's licence
split.json           for a user's images: which classes trained, validated and are left to test
seen.safetensors     from format 2: a perceptual hash of each image that trained or chose it,
                     and embeddings of validation images, which stand in for strangers
"""

import json
from dataclasses import replace
from pathlib import Path

import tomlkit
import torch

from hpo.files.atomic import atomic
from hpo.files.toml import check_format, checked, read_table
from oneshot.config.formats import config_text, read_config
from oneshot.config.schema import Config
from oneshot.data.signatures import Seen
from oneshot.data.tensor_file import DamagedError, read_tensors, write_tensors
from oneshot.errors import InputError
from oneshot.inference.model import Model, TrainingSummary
from oneshot.inference.pretrained import PRETRAINED, pretrained_model
from oneshot.metrics.calibration import Calibration
from oneshot.metrics.cohort import Cohort
from oneshot.metrics.scoring import Network
from oneshot.nn.backbone import Backbone
from oneshot.nn.devices import Device, find_device
from oneshot.nn.encoder import EncoderNetwork
from oneshot.nn.encoder_weights import licence
from oneshot.nn.network import blank_network

FORMAT = 2


def save_model(model: Model, folder: Path) -> None:
    assert model.summary and model.seen and model.cohort  # it was trained here
    metadata = {
        "format": FORMAT,
        "calibration": model.calibration.model_dump(),
        "training": model.summary.model_dump(),
    }
    if model.config.pretrained:
        metadata["encoder"] = {"licence": licence(model.config.encoder)}
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / "config.toml").write_text(config_text(model.config), encoding="utf-8")
        (draft / "model.toml").write_text(tomlkit.dumps(metadata), encoding="utf-8")
        if model.split:
            (draft / "split.json").write_text(json.dumps(model.split, indent=1), encoding="utf-8")
        weights = model.network.state_dict()
        write_tensors(draft / "weights.safetensors", weights, {"format": FORMAT})
        seen = vars(model.seen) | vars(model.cohort)
        labels = {"format": FORMAT, "labels": seen.pop("labels")}
        write_tensors(draft / "seen.safetensors", seen, labels)


def load_model(folder: Path, device: Device | None = None) -> Model:
    """The model in `folder`, or the pretrained one if that is the name and no folder has it."""
    device = device or find_device()
    if str(folder) == PRETRAINED and not folder.is_dir():
        return pretrained_model(device)
    if not (folder / "model.toml").is_file():
        raise InputError(
            f"{folder} is not a model: name a folder that `hpo train` wrote, or `{PRETRAINED}`."
        )
    metadata = read_table(folder / "model.toml", FORMAT)
    if not all(isinstance(metadata.get(name), dict) for name in ("calibration", "training")):
        raise InputError(f"{folder / 'model.toml'} is damaged: copy the whole folder again.")
    calibration = checked(Calibration, metadata["calibration"], "calibration.")
    summary = checked(TrainingSummary, metadata["training"], "training.")
    config = read_config(folder / "config.toml")
    network, version = _read_network(config, folder / "weights.safetensors")
    split = _read_split(folder / "split.json") if config.data.source == "images" else {}
    seen = _read_seen(folder / "seen.safetensors") if version > 1 else (None, None)
    model = Model(config, network.to(device.target), device, calibration, summary, split, *seen)
    # An edit to `scoring.poses` leaves the cohort's embeddings of no use.
    fits = model.cohort and model.cohort.embeddings.shape[1] == model.width
    return model if fits else replace(model, cohort=None)


@torch.no_grad()
def _read_network(config: Config, path: Path) -> tuple[Network, int]:
    """The network with the file's weights, and the file's format."""
    network: Network
    if config.pretrained:
        options = config.encoder
        network = EncoderNetwork(options, Backbone(options.name, options.size, None)).eval()
    else:
        network = blank_network(config)
    tensors = network.state_dict()
    try:
        stored, metadata = read_tensors(path)
    except DamagedError:
        stored, metadata = {}, {}
    check_format(path, version := metadata.get("format", 1), FORMAT)
    fits = {n: t.shape for n, t in stored.items()} == {n: t.shape for n, t in tensors.items()}
    # With no checksum, only damage that leaves no number shows.
    if not (fits and ("crc32" in metadata or all(t.isfinite().all() for t in stored.values()))):
        raise InputError(
            f"{path} is missing, damaged or not the network in config.toml: "
            "copy the whole folder again, or retrain."
        )
    for name, tensor in tensors.items():
        tensor.copy_(stored[name])
    return network, version


def _read_split(path: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        raise _missing(path) from None


def _read_seen(path: Path) -> tuple[Seen, Cohort]:
    try:
        tensors, metadata = read_tensors(path)
        seen = Seen(tensors.pop("signatures"), tensors.pop("counts"))
        return seen, Cohort(**tensors, labels=metadata["labels"])
    except (DamagedError, KeyError, TypeError):
        raise _missing(path) from None


def _missing(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged: copy the whole folder again.")
