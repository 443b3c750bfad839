"""The one training loop: a config goes in, and a stream of validation results comes out."""

import copy
from collections.abc import Callable, Collection, Iterator

import torch
from torch import Tensor

from oneshot.config.schema import Config
from oneshot.config.shapes import cost_per_step, steps_per_epoch
from oneshot.data.batches import batch_sampler
from oneshot.data.data_module import DataModule
from oneshot.data.randomness import stream
from oneshot.metrics.scoring import NetworkScorer
from oneshot.metrics.validation import validation_error
from oneshot.nn.devices import Device
from oneshot.nn.network import SiameseNetwork, new_network
from oneshot.nn.weights import stored_tensors
from oneshot.training import stopping
from oneshot.training.schedule import validates_after
from oneshot.training.step import Step
from oneshot.training.stopping import Progress, Result

DIVERGED_LOSS = 1e4  # guessing costs under 10


class Trainer(Progress):
    """A training that can be paused after any step, saved (see `checkpoint`) and resumed."""

    def __init__(
        self, config: Config, dataset: DataModule, device: Device, also_after: Collection[int] = ()
    ) -> None:
        """It validates after the epochs in `also_after`, beside those that the config names."""
        self.config, self.dataset, self.device, self.also_after = (
            config,
            dataset,
            device,
            also_after,
        )
        self.plan = batch_sampler(config, dataset.train)
        self.validation = dataset.validation.to(device.target)
        self.network = new_network(config, stream(config.training.seed, "weights"))
        self.network.to(device.target)
        self.network.use_winograd()
        self.scored = copy.deepcopy(self.network) if config.schedule.average else self.network
        self.best = copy.deepcopy(self.network)
        self.step = Step(config, self.network, dataset.train.images, device)
        self.steps_per_epoch = steps_per_epoch(config)
        self.precision, self.optimiser = self.step.precision, self.step.optimiser
        self.steps, self.epochs = 0, config.training.epochs
        self.history: list[Result] = []
        self._planned: int | None = None
        self._weights, self._average = _floats(self.network), _floats(self.scored)
        self._loss = device.pinned_scalar()

    @property
    def epochs_done(self) -> float:
        return self.steps / self.steps_per_epoch

    @property
    def cost(self) -> int:
        """MACs × training images so far."""
        return self.steps * cost_per_step(self.config)

    def results(self, pause: Callable[[], bool] = lambda: False) -> Iterator[Result]:
        """Train on, giving each validation's result, until the end or until `pause()` is true."""
        while not self.finished and not pause():
            self.advance()
            epoch, remainder = divmod(self.steps, self.steps_per_epoch)
            if self._diverged():
                self.history.append(
                    stopping.diverged(self.last, epoch + (remainder > 0), self.cost)
                )
                yield self.history[-1]
            elif remainder == 0 and (
                epoch in self.also_after or validates_after(self.config, epoch)
            ):
                yield self.validate()

    def advance(self) -> None:
        """Take one step."""
        epochs_done, at_step = divmod(self.steps, self.steps_per_epoch)
        if self._planned != epochs_done:
            self.step.start_epoch(epochs_done, self.plan(epochs_done), at_step)
            self._planned = epochs_done
        if not self.network.training:
            self.network.train()
        self.step()
        self.steps += 1
        if self.config.schedule.average:
            # This weight averages about the last tenth of the run, however long that is.
            torch._foreach_lerp_(self._average, self._weights, 9 / (self.steps + 8))

    def validate(self) -> Result:
        """Score the current weights, and keep them if they are the best so far."""
        epoch = -(-self.steps // self.steps_per_epoch)
        scorer = NetworkScorer(self.scored, self.device, self.step.precision)
        error = validation_error(scorer, self.validation, self.config.validation)
        if self._diverged():  # a GPU's last few losses have only now arrived
            result = stopping.diverged(self.last, epoch, self.cost)
        else:
            result = stopping.next_result(self.config.training, self.last, epoch, error, self.cost)
            if result.best_epoch == epoch:
                self.best.load_state_dict(self.scored.state_dict())
        self.history.append(result)
        return result

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint holds."""
        state = stored_tensors(self.network, "network.") | stored_tensors(self.best, "best.")
        if self.config.schedule.average:
            state |= stored_tensors(self.scored, "average.")
        # Velocities are numbered block by block, each one's weights before its gains and biases.
        parameters = [
            parameter
            for _, block in self.network.by_layer()
            for parameter in sorted(block.parameters(), key=lambda each: each.dim() == 1)
        ]
        velocities = self.optimiser.velocities
        return state | {f"velocity.{i}": velocities[each] for i, each in enumerate(parameters)}

    def _diverged(self) -> bool:
        """Look at the newest loss that has reached the host, without waiting for a newer one."""
        self._loss.copy_(self.step.loss, non_blocking=True)
        return not self._loss.item() < DIVERGED_LOSS


def _floats(network: SiameseNetwork) -> list[Tensor]:
    """The weights and the normalisation statistics."""
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
