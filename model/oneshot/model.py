"""A trained model, and the folder that holds one.

config.toml          the config that trained it
weights.safetensors  the best epoch's weights
model.toml           the calibration, and a record of the training
split.json           for a user's images: which classes trained, validated and are left to test
"""

import json
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from safetensors import SafetensorError
from safetensors.torch import load_file

from oneshot.calibration import Calibration, calibrate
from oneshot.config import Config
from oneshot.config_file import config_text, read_config
from oneshot.devices import Device, find_device
from oneshot.errors import InputError
from oneshot.files import atomic
from oneshot.network import Twin, blank_network
from oneshot.poses import poses_of
from oneshot.scoring import TwinScorer
from oneshot.tables import Section, checked, read_table
from oneshot.tensor_file import write_tensors
from oneshot.training import Trainer

FORMAT = 1


class Record(Section):
    """How the training went."""

    validation_error: float
    best_epoch: int
    epochs: float
    stop: str
    cost: float
    fingerprint: str
    device: str
    precision: str


class _Card(Section):
    calibration: Calibration
    training: Record


@dataclass(frozen=True)
class Model:
    config: Config
    scorer: TwinScorer
    calibration: Calibration
    record: Record
    split: dict[str, list[str]]

    def save(self, folder: Path) -> None:
        card = _Card(calibration=self.calibration, training=self.record)
        with atomic(folder) as draft:
            draft.mkdir()
            (draft / "config.toml").write_text(config_text(self.config), encoding="utf-8")
            text = tomlkit.dumps({"format": FORMAT, **card.model_dump()})
            (draft / "model.toml").write_text(text, encoding="utf-8")
            if self.split:
                (draft / "split.json").write_text(
                    json.dumps(self.split, indent=1), encoding="utf-8"
                )
            weights = self.scorer.network.state_dict()
            write_tensors(draft / "weights.safetensors", weights, {"format": FORMAT})


def best_model(trainer: Trainer) -> Model:
    """The best weights that a training has reached so far, calibrated."""
    last = trainer.last
    if last is None or last.best_epoch == 0:
        raise InputError(
            "The training diverged before any validation: lower the learning rates or momenta."
        )
    scorer = _scorer(trainer.config, trainer.best, trainer.device)
    record = Record(
        validation_error=last.best_error,
        best_epoch=last.best_epoch,
        epochs=trainer.steps / trainer.steps_per_epoch,
        stop=last.stop or "cut short",
        cost=float(trainer.cost),
        fingerprint=trainer.problem.fingerprint,
        device=trainer.device.model,
        precision=trainer.step.precision,
    )
    return Model(
        trainer.config, scorer, calibrate(scorer, trainer.validation), record, trainer.problem.split
    )


def load_model(folder: Path, device: Device | None = None) -> Model:
    if not (folder / "model.toml").is_file():
        raise InputError(f"{folder} is not a model: name a folder that `hpo train` wrote.")
    device = device or find_device()
    card = checked(_Card, read_table(folder / "model.toml", FORMAT))
    config = read_config(folder / "config.toml")
    network = blank_network(config)
    try:
        network.load_state_dict(load_file(folder / "weights.safetensors"))
    except (OSError, SafetensorError, RuntimeError):
        raise InputError(
            f"{folder / 'weights.safetensors'} is missing, damaged or not the network in "
            "config.toml: copy the whole folder again, or retrain."
        ) from None
    scorer = _scorer(config, network.to(device.target), device)
    split = _read_split(folder / "split.json") if config.data.source == "images" else {}
    return Model(config, scorer, card.calibration, card.training, split)


def _read_split(path: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        raise InputError(f"{path} is missing or damaged: copy the whole folder again.") from None


def _scorer(config: Config, network: Twin, device: Device) -> TwinScorer:
    # A model scores in float32 however it was trained, so its answers are the same on any machine.
    poses = poses_of(config.batch)
    return TwinScorer(network, device, "float32", poses if config.scoring.poses else poses[:1])
