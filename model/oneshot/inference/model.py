"""A trained model."""

from dataclasses import dataclass

from hpo.tables import Section
from oneshot.config.schema import Config
from oneshot.data.poses import poses_of
from oneshot.metrics.calibration import Calibration
from oneshot.metrics.scoring import NetworkScorer
from oneshot.nn.devices import Device
from oneshot.nn.network import SiameseNetwork


class TrainingSummary(Section):
    """How the training went."""

    validation_error: float
    best_epoch: int
    epochs: float
    stop: str
    cost: float
    fingerprint: str
    device: str
    precision: str


@dataclass(frozen=True)
class Model:
    config: Config
    scorer: NetworkScorer
    calibration: Calibration
    summary: TrainingSummary
    split: dict[str, list[str]]
    """For a user's images: the names of each part's classes."""


def model_scorer(config: Config, network: SiameseNetwork, device: Device) -> NetworkScorer:
    """A model scores in float32 however it was trained, so it answers alike on any machine."""
    poses = poses_of(config.batch)
    return NetworkScorer(network, device, "float32", poses if config.scoring.poses else poses[:1])
