"""The one training loop: a config goes in, and a stream of validation results comes out."""

import copy
from collections.abc import Callable, Collection, Iterator

import torch
from torch import Tensor

from oneshot.config.schema import Config
from oneshot.config.shapes import cost_per_step, steps_per_epoch
from oneshot.data.batches import NEIGHBOURS, batch_sampler
from oneshot.data.data_module import DataModule
from oneshot.data.randomness import stream
from oneshot.inference.model import model_scorer
from oneshot.metrics.scoring import Embedded, NetworkScorer, embedded
from oneshot.metrics.validation import validation_error
from oneshot.nn.devices import HOST, Device
from oneshot.nn.network import SiameseNetwork, new_network
from oneshot.training.schedule import is_due, validates_after
from oneshot.training.step import Step
from oneshot.training.stopping import History, Result
from oneshot.training.survey import nearest_classes, survey

DIVERGED_LOSS = 1e4  # guessing costs under 10
CONFUSIONS_EVERY = 16  # epochs


class Trainer(History):
    """A training that can be paused after any step, saved (see `checkpoint`) and resumed."""

    def __init__(
        self, config: Config, dataset: DataModule, device: Device, also_after: Collection[int] = ()
    ) -> None:
        """It validates after the epochs in `also_after`, beside those that the config names."""
        self.config, self.dataset, self.device = config, dataset, device
        self.also_after, self.plan = also_after, batch_sampler(config, dataset.train)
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
        self._surveyed: tuple[int, Tensor] | None = None
        classes, batch = len(dataset.train.count), config.batch
        near = min(NEIGHBOURS * batch.classes, classes)
        confuses = batch.kind == "classes" and batch.confused
        self.nearest = torch.zeros(classes, near, dtype=torch.int32) if confuses else None
        """Each class's nearest, from the end of the first epoch."""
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
                yield self.record_divergence(epoch + (remainder > 0), self.cost)
            elif remainder == 0 and validates_after(self.config, epoch, self.also_after):
                yield self.validate()

    def advance(self) -> None:
        """Take one step."""
        epochs_done, at_step = divmod(self.steps, self.steps_per_epoch)
        if self._planned != epochs_done:
            if self.nearest is not None and not at_step and is_due(epochs_done, CONFUSIONS_EVERY):
                found = nearest_classes(self._survey().mean(1), self.nearest.shape[1])
                self.nearest.copy_(found.to(HOST))
            plan = self.plan(epochs_done, self.nearest if epochs_done else None)
            self.step.start_epoch(epochs_done, plan, at_step)
            self._planned = epochs_done
        if not self.network.training:
            self.network.train()
        self.step()
        self.steps += 1
        if self.config.schedule.average:
            # This weight averages about the last tenth of the run, however long that is.
            torch._foreach_lerp_(self._average, self._weights, 9 / (self.steps + 8))

    def validate(self) -> Result:
        """The current weights' result. They are kept if they are the best so far."""
        epoch = -(-self.steps // self.steps_per_epoch)
        if whitening := self.scored.whitening:
            means = (classes := self._survey()).mean(1)
            residuals = (classes - means[:, None]).flatten(0, 1)
            whitening.fit_to(means, residuals, 1 / self.config.network.whitening)
        scorer = NetworkScorer(self.scored, self.device, self.step.precision)
        error = validation_error(scorer, self.validation, self.config)
        if self._diverged():  # a GPU's last few losses have only now arrived
            return self.record_divergence(epoch, self.cost)
        result = self.record(self.config.training, epoch, error, self.cost)
        if result.best_epoch == epoch:
            self.best.load_state_dict(self.scored.state_dict())
        return result

    def model_error(self) -> float:
        """The validation error of the model that would be saved. Training watches one pose only."""
        scorer = model_scorer(self.config, self.best, self.device)
        return validation_error(scorer, self.validation, self.config)

    def best_embedded(self) -> tuple[SiameseNetwork, list[Embedded]]:
        """The best network so far, and the validation part as its saved model embeds it."""
        scorer = model_scorer(self.config, self.best, self.device)
        return self.best, list(embedded(scorer, self.validation))

    def repeated(self, dataset: DataModule) -> "Trainer":
        """A training on other data, for as long as was best on this one's."""
        epochs, classes = self.history[-1].best_epoch, len(dataset.train.count)
        changes = {"training.epochs": epochs, "training.patience": epochs}
        changes["batch.classes"] = min(self.config.batch.classes, classes)
        return Trainer(self.config.replace(changes), dataset, self.device)

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint holds."""
        state = _trained(self.network, "network.") | self.best.state_dict(prefix="best.")
        if self.config.schedule.average:
            state |= _trained(self.scored, "average.")
        if self.nearest is not None:
            state["nearest"] = self.nearest
        # Velocities are numbered block by block, each one's weights before its gains and biases.
        parameters = [
            parameter
            for _, block in self.network.by_layer()
            for parameter in sorted(block.parameters(), key=lambda each: each.dim() == 1)
        ]
        velocities = self.optimiser.velocities
        return state | {f"velocity.{i}": velocities[each] for i, each in enumerate(parameters)}

    def _survey(self) -> Tensor:
        """The training classes' embeddings, before any whitening."""
        if self._surveyed is None or self._surveyed[0] != self.steps:
            if self.scored.whitening:
                self.scored.whitening.clear()
            scorer = NetworkScorer(self.scored, self.device, self.step.precision)
            seed, train = self.config.training.seed + self.steps, self.dataset.train
            self._surveyed = self.steps, survey(scorer, train, self.step.images, seed)
        return self._surveyed[1]

    def _diverged(self) -> bool:
        """Whether the newest loss that has reached the host is huge. It waits for no newer one."""
        self._loss.copy_(self.step.loss, non_blocking=True)
        return not self._loss.item() < DIVERGED_LOSS


def _trained(network: SiameseNetwork, prefix: str = "") -> dict[str, Tensor]:
    """Its tensors but the whitening's, which each validation fits afresh."""
    named = network.state_dict().items()
    return {prefix + name: each for name, each in named if not name.startswith("whitening.")}


def _floats(network: SiameseNetwork) -> list[Tensor]:
    """The weights and the normalisation statistics."""
    return [tensor for tensor in _trained(network).values() if tensor.is_floating_point()]
