"""A trained model."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from hpo.files.toml import Section
from oneshot.config.schema import Config
from oneshot.data.poses import Pose, poses_of
from oneshot.data.signatures import Seen
from oneshot.data.tensor_file import checksum
from oneshot.metrics.calibration import Calibration
from oneshot.metrics.cohort import Cohort
from oneshot.metrics.heads import EXTRAS, OwnHead
from oneshot.metrics.scoring import Network, NetworkScorer, compare_many
from oneshot.nn.devices import HOST, Device
from oneshot.nn.encoder import EncoderNetwork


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
    summary: TrainingSummary | None = None
    """None for the pretrained model."""
    split: dict[str, list[str]] = field(default_factory=dict)
    """For a user's images: the names of each part's classes."""
    seen: Seen | None = None
    cohort: Cohort | None = None
    """A model of format 1 has neither this nor `seen`."""

    @cached_property
    def scorer(self) -> NetworkScorer:
        network = self.network
        if isinstance(network, EncoderNetwork):
            network = network.fused(not self.device.is_gpu, self.config.encoder.quantised)
        return model_scorer(self.config, network, self.device)

    @property
    def head(self) -> OwnHead:
        return OwnHead(self.scorer, self.calibration, self.device.target)

    def suits(self, descriptions: Tensor) -> bool:
        """Whether it is calibrated for most of these."""
        some = descriptions[:: len(descriptions) // 50 + 1]
        return bool(self.is_calibrated_for(some).float().mean() >= 0.5)

    def is_calibrated_for(self, descriptions: Tensor) -> Tensor:
        """Whether each image is like those that validated it. Format 1 kept none to tell by."""
        embeddings = descriptions[:, :-EXTRAS].to(self.device.target)
        if self.cohort is None:
            return torch.full((len(embeddings),), self.summary is not None)
        if not isinstance(self.network, EncoderNetwork):
            return self.cohort.is_like(embeddings, partial(compare_many, self.scorer))
        undone = self.network.projection.undone
        return self.cohort.is_like(embeddings, lambda a, b: (undone(a) @ undone(b).T).to(HOST))

    @property
    def width(self) -> int:
        """The length of an embedding."""
        return len(scored_poses(self.config)) * self.network.head.linear.in_features

    @cached_property
    def identity(self) -> str:
        """A hash that models share if they embed alike. Galleries store it: never change it."""
        image, encoder = self.config.input, self.config.encoder
        facts: list[object] = [image.kind, image.size, image.centre, image.stretch, image.white]
        facts += [encoder.pooling, encoder.flips] if self.config.pretrained else []
        facts += ["int8"] if encoder.quantised else []
        facts += [len(scored_poses(self.config)), checksum(self.network.state_dict())]
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    def with_int8(self, int8: bool) -> "Model":
        return replace(self, config=self.config.replace({"encoder.int8": int8}))


def scored_poses(config: Config) -> list[Pose]:
    poses = poses_of(config.batch)
    return poses if config.scoring.poses and not config.pretrained else poses[:1]


def model_scorer(config: Config, network: Network, device: Device) -> NetworkScorer:
    """A saved model's scorer. It never uses bfloat16 or TF32, so it answers alike on any device."""
    return NetworkScorer(network, device, "float32", scored_poses(config))
