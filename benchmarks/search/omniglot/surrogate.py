"""A model of the recorded curves: the expected error of any config after any amount of compute.

It is a Gaussian process with a length scale for each feature, fitted by marginal likelihood. It
shares no code with the product's sampler, and no search ever sees the recordings.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from benchmarks.search.omniglot.problems import SHORT_BUDGETS, Recording
from hpo.learners.siamese.configs import TrialConfigs
from oneshot.config.schema import LAYERS, Config
from oneshot.config.shapes import cost_per_epoch, images_per_step, macs_per_image

Array = NDArray[np.float64]

FOLDS = 5
FIT_STEPS = 80


def features(config: Config) -> Array:
    """What a learning curve can be expected to depend on, on scales where it is smooth."""
    layers, convolutions = map(config.layer, LAYERS), config.convolutions.values()
    rate, friction, l2 = np.log(
        [(each.learning_rate, 1.01 - each.momentum, each.l2 + 1e-6) for each in layers]
    ).T
    stride = rate - friction  # of a step, once momentum has built up
    shrinkage = stride + l2
    network, batch, distortion = config.network, config.batch, config.distortion
    return np.array(
        [
            *(stride[:4].mean(), stride[:4].min(), stride[:4].max(), *stride[4:]),
            *(shrinkage[:4].mean(), shrinkage[:4].max(), *shrinkage[4:], friction.min()),
            *np.log([each.filters for each in convolutions]),
            np.mean([each.size for each in convolutions]),
            *np.log([config.fc.width, macs_per_image(config), images_per_step(config)]),
            *(config.image.size, network.depth, network.final_pool, batch.drawers, batch.spliced),
            *(distortion.rotation, distortion.shear, distortion.elastic),
        ]
    )


def merit(error: Array) -> Array:
    """The scale on which curves are modelled: wide among good configs and narrow among bad."""
    return 0.1 / error


class Surrogate:
    """Compute is counted in epochs of the study's default config."""

    def __init__(self, study: TrialConfigs, recordings: Sequence[Recording]) -> None:
        self.study, self.unit = study, cost_per_epoch(study.default)
        self.budgets = [*SHORT_BUDGETS, study.epochs, study.default.training.epochs]
        configs = [study.retraining(each.params, 0) for each in recordings]
        raw = np.array([features(config) for config in configs])
        self.centre, self.spread = raw.mean(0), raw.std(0) + 1e-9
        diverged = [each.diverged for each in recordings]
        standard = (raw - self.centre) / self.spread
        self.danger = LogisticRegression().fit(standard, diverged) if any(diverged) else None
        rows = [
            (run, each.cost_at(epoch) / self.unit, each.curve[epoch])
            for run, each in enumerate(recordings)
            for epoch in self.budgets
            if epoch in each.curve and not each.diverged
        ]
        runs, compute, errors = map(np.array, zip(*rows, strict=True))
        self.x = torch.tensor(np.column_stack([standard[runs], np.log(compute)]))
        self._fit(torch.tensor(runs), torch.tensor(merit(errors)))
        repeats = [each.curve for each in recordings if each.params == study.spec.baseline]
        shared = sorted(set.intersection(*map(set, repeats)))
        self.noise = (
            np.log(shared),
            np.array([np.log([curve[epoch] for curve in repeats]).std(ddof=1) for epoch in shared]),
        )

    def errors(self, config: Config, compute: Array) -> Array:
        point = np.tile(self._standard(config), (len(compute), 1))
        x = torch.tensor(np.column_stack([point, np.log(compute)]))
        predicted = (self._kernel(x, self.x) @ self.weights).numpy() + self.mean
        errors: Array = 0.1 / predicted.clip(merit(np.array(0.95)), None)
        return errors

    def seed_noise(self, compute: Array) -> Array:
        """The standard deviation of the log error between seeds: a line through the measured."""
        line = np.polyfit(*self.noise, deg=1)
        noise: Array = np.maximum(np.polyval(line, np.log(compute)), self.noise[1].min())
        return noise

    def chance_of_diverging(self, config: Config) -> float:
        if self.danger is None:
            return 0.0
        return float(self.danger.predict_proba(self._standard(config)[None])[0, 1])

    def _standard(self, config: Config) -> Array:
        standard: Array = (features(config) - self.centre) / self.spread
        return standard

    def _fit(self, runs: Tensor, merits: Tensor) -> None:
        self.mean = merits.mean().item()
        target, same_run = merits - self.mean, runs[:, None] == runs
        self.scales = torch.full((self.x.shape[1] - 1,), -2.0, dtype=torch.float64)
        self.sizes = torch.tensor([0.1, 0.05, 0.2, 0.3, 0.3, 0.02, 0.02]).double().log()
        free = [self.scales.requires_grad_(), self.sizes.requires_grad_()]
        optimiser = torch.optim.Adam(free, lr=0.1)
        for _ in range(FIT_STEPS):
            luck, jitter = self.sizes[-2:].exp() ** 2
            with torch.enable_grad():
                gram = self._kernel(self.x, self.x) + luck * same_run
                gram = gram + jitter * torch.eye(len(gram))
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram.detach()))
            self.weights = inverse @ target
            optimiser.zero_grad()
            # This has the gradient of the negative log marginal likelihood.
            loss = ((inverse - self.weights[:, None] * self.weights) * gram).sum() / 2
            torch.autograd.backward(loss + (self.scales + 2).square().sum() / 4)
            optimiser.step()
        for each in free:
            each.requires_grad_(False)

    def _kernel(self, a: Tensor, b: Tensor) -> Tensor:
        """A config's lasting effect, its effect at one budget, and the curve that all share."""
        lasting, passing, shared, fading, bending = self.sizes[:5].exp()
        left, right = (each[:, :-1] * self.scales.exp() for each in (a, b))
        squared = left.square().sum(1)[:, None] + right.square().sum(1) - 2 * left @ right.T
        apart = math.sqrt(3) * squared.clamp(min=1e-9).sqrt()
        gap = (a[:, -1:] - b[:, -1]).square()
        alike = (1 + apart) * (-apart).exp()
        own = alike * (lasting**2 + passing**2 * (-gap * fading**2).exp())
        kernel: Tensor = own + shared**2 * (-gap * bending**2).exp()
        return kernel


def held_out_correlations(
    study: TrialConfigs, recordings: Sequence[Recording]
) -> dict[int, tuple[float, int]]:
    """For each budget: Spearman's correlation on trainings left out of the fit, and how many."""
    repeats = [each for each in recordings if each.params == study.spec.baseline]
    others = [each for each in recordings if each.params != study.spec.baseline]
    others.sort(key=lambda each: (len(each.curve), each.seed))  # spreads the long ones over folds
    pairs: dict[int, list[tuple[float, float]]] = {}
    for fold in range(FOLDS):
        kept = [each for index, each in enumerate(others) if index % FOLDS != fold]
        surrogate = Surrogate(study, repeats + kept)
        for each in others[fold::FOLDS]:
            config = study.retraining(each.params, 0)
            epochs = [e for e in surrogate.budgets if e in each.curve and not each.diverged]
            compute = np.array([each.cost_at(epoch) for epoch in epochs]) / surrogate.unit
            for epoch, predicted in zip(epochs, surrogate.errors(config, compute), strict=True):
                pairs.setdefault(epoch, []).append((predicted, each.curve[epoch]))
    return {
        epoch: (float(spearmanr(*zip(*found, strict=True)).statistic), len(found))
        for epoch, found in sorted(pairs.items())
    }
