"""Whether a device trains correctly, and how fast."""

import time
from dataclasses import dataclass

import torch
from torch import Tensor

from oneshot.config.schema import Config
from oneshot.config.shapes import images_per_step
from oneshot.data.data_module import DataModule
from oneshot.nn.devices import HOST, Device, find_device
from oneshot.training.trainer import Trainer

WARM_UP_STEPS = 3
# Rounding flips some max-pools, ReLUs and signs of differences, and each flip reroutes a gradient.
TOLERANCE = {"float32": (1e-4, 0.999), "tf32": (1e-2, 0.98), "bfloat16": (5e-2, 0.9)}


@dataclass(frozen=True)
class NumericsCheck:
    """One batch on a device, against the same batch in float32 on the CPU."""

    precision: str
    loss_gap: float
    """As a share of the loss."""
    gradient_cosine: float
    gradient_ratio: float

    @property
    def sound(self) -> bool:
        gap, cosine = TOLERANCE[self.precision]
        alike = self.gradient_cosine >= cosine and cosine <= self.gradient_ratio <= 1 / cosine
        return self.loss_gap <= gap and alike


def check_numerics(config: Config, dataset: DataModule, device: Device) -> NumericsCheck:
    exact = config.replace({"training.precision": "float32"})
    true_loss, truth = _first_batch(Trainer(exact, dataset, find_device(HOST)))
    trainer = Trainer(config, dataset, device)
    loss, gradient = _first_batch(trainer)
    return NumericsCheck(
        precision=trainer.step.precision,
        loss_gap=abs(loss / true_loss - 1),
        gradient_cosine=torch.cosine_similarity(gradient, truth, dim=0).item(),
        gradient_ratio=(gradient.norm() / truth.norm()).item(),
    )


def images_per_second(trainer: Trainer, seconds: float) -> float:
    """Train for about that long, after a few steps in which kernels are chosen and recorded."""
    for _ in range(WARM_UP_STEPS):
        trainer.advance()
    trainer.device.wait()
    first, began = trainer.steps, time.perf_counter()
    while time.perf_counter() - began < seconds:
        trainer.advance()
    trainer.device.wait()
    images = (trainer.steps - first) * images_per_step(trainer.config)
    return images / (time.perf_counter() - began)


def _first_batch(trainer: Trainer) -> tuple[float, Tensor]:
    step = trainer.step
    step.start_epoch(0, trainer.plan(0, None))
    with trainer.device.arithmetic(step.precision):
        step.backward()
    gradients = [p.grad.flatten() for p in trainer.network.parameters() if p.grad is not None]
    return step.loss.item(), torch.cat(gradients).to(HOST).double()
