"""A trained model."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from hpo.tables import Section
from oneshot.config.schema import Config
from oneshot.data.poses import poses_of
from oneshot.data.signatures import Seen
from oneshot.data.tensor_file import checksum
from oneshot.metrics.calibration import Calibration
from oneshot.metrics.scoring import Network, NetworkScorer
from oneshot.metrics.thresholds import Cohort
from oneshot.nn.devices import Device
from oneshot.nn.encoder import EncoderNetwork
from oneshot.nn.weights import stored_tensors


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
    network: Network
    device: Device
    calibration: Calibration
    summary: TrainingSummary | None
    """None for the pretrained model."""
    split: dict[str, list[str]]
    """For a user's images: the names of each part's classes."""
    seen: Seen | None
    cohort: Cohort | None
    """A model of format 1 has neither this nor `seen`."""

    @cached_property
    def scorer(self) -> NetworkScorer:
        network = self.network
        if isinstance(network, EncoderNetwork):
            network = network.fused(fixed_point=not self.device.is_gpu)
        return model_scorer(self.config, network, self.device)

    @property
    def width(self) -> int:
        """Of an embedding."""
        return len(self.scorer.poses) * self.network.head.linear.in_features

    @cached_property
    def identity(self) -> str:
        """Two models share it if they embed alike. Galleries store it, so it must never change."""
        image, encoder = self.config.input, self.config.encoder
        facts: list[object] = [image.kind, image.size, image.centre, image.stretch, image.white]
        facts += [encoder.pooling, encoder.flips] if self.config.pretrained else []
        facts += [len(self.scorer.poses), checksum(stored_tensors(self.network))]
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def model_scorer(config: Config, network: Network, device: Device) -> NetworkScorer:
    """A model never scores in bfloat16 or TF32, so it answers alike on any machine."""
    poses, every = poses_of(config.batch), config.scoring.poses and not config.pretrained
    return NetworkScorer(network, device, "float32", poses if every else poses[:1])
