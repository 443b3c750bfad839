"""The folder that holds a model.

config.toml          the config that trained it
weights.safetensors  the best epoch's weights
model.toml           the calibration, and a summary of the training
split.json           for a user's images: which classes trained, validated and are left to test
"""

import json
from pathlib import Path

import tomlkit
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from hpo.files import atomic
from hpo.tables import Layout, checked, read_table
from oneshot.config.formats import config_text, read_config
from oneshot.config.schema import Config
from oneshot.data.tensor_file import write_tensors
from oneshot.errors import InputError
from oneshot.inference.model import Model, TrainingSummary, model_scorer
from oneshot.metrics.calibration import Calibration
from oneshot.nn.devices import Device, find_device
from oneshot.nn.network import SiameseNetwork, blank_network
from oneshot.nn.weights import stored_tensors

FORMAT = 1
CALIBRATION = Layout(Calibration, "scale offset sharpness reject_below")
SUMMARY = Layout(
    TrainingSummary, "validation_error best_epoch epochs stop cost fingerprint device precision"
)


def save_model(model: Model, folder: Path) -> None:
    metadata = {
        "format": FORMAT,
        "calibration": CALIBRATION.write(model.calibration),
        "training": SUMMARY.write(model.summary),
    }
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / "config.toml").write_text(config_text(model.config), encoding="utf-8")
        (draft / "model.toml").write_text(tomlkit.dumps(metadata), encoding="utf-8")
        if model.split:
            (draft / "split.json").write_text(json.dumps(model.split, indent=1), encoding="utf-8")
        weights = stored_tensors(model.scorer.network)
        write_tensors(draft / "weights.safetensors", weights, {"format": FORMAT})


def load_model(folder: Path, device: Device | None = None) -> Model:
    if not (folder / "model.toml").is_file():
        raise InputError(f"{folder} is not a model: name a folder that `hpo train` wrote.")
    device = device or find_device()
    metadata = read_table(folder / "model.toml", FORMAT)
    if not all(isinstance(metadata.get(name), dict) for name in ("calibration", "training")):
        raise InputError(f"{folder / 'model.toml'} is damaged: copy the whole folder again.")
    calibration = checked(Calibration, CALIBRATION.fields(metadata["calibration"]), "calibration.")
    summary = checked(TrainingSummary, SUMMARY.fields(metadata["training"]), "training.")
    config = read_config(folder / "config.toml")
    network = _read_network(config, folder / "weights.safetensors").to(device.target)
    split = _read_split(folder / "split.json") if config.data.source == "images" else {}
    return Model(config, model_scorer(config, network, device), calibration, summary, split)


@torch.no_grad()
def _read_network(config: Config, path: Path) -> SiameseNetwork:
    network = blank_network(config)
    tensors = stored_tensors(network)
    try:
        stored = load_file(path)
    except (OSError, SafetensorError):
        stored = {}
    if {name: t.shape for name, t in stored.items()} != {n: t.shape for n, t in tensors.items()}:
        raise InputError(
            f"{path} is missing, damaged or not the network in config.toml: "
            "copy the whole folder again, or retrain."
        )
    for name, tensor in tensors.items():
        tensor.copy_(stored[name])
    return network


def _read_split(path: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        raise InputError(f"{path} is missing or damaged: copy the whole folder again.") from None
