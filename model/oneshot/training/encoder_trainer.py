"""Fitting a pretrained encoder. Epoch 1 takes no gradient step; fine-tuning takes the others."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from oneshot.config.schema import Config
from oneshot.data.batches import ClassBatches
from oneshot.data.data_module import DataModule, first_classes
from oneshot.data.randomness import stream
from oneshot.metrics.scoring import Embedded, NetworkScorer
from oneshot.metrics.validation import error_of
from oneshot.nn.backbone import Extras
from oneshot.nn.devices import HOST, Device
from oneshot.nn.encoder import TAIL, EncoderNetwork, encoder_size, trained_blocks
from oneshot.nn.loss import n_pair_loss
from oneshot.training.allocator import return_freed_memory
from oneshot.training.features import PausedError, features, pretrained_backbone
from oneshot.training.optimiser import LayerwiseSGD
from oneshot.training.stopping import History, Result

TUNING_EPOCHS, PATIENCE = 4, 2
AT_ONCE = 16

Pause = Callable[[], bool]


class EncoderTrainer(History):
    """It can be paused, saved and resumed as a `Trainer` can."""

    def __init__(
        self, config: Config, dataset: DataModule, device: Device, epochs: int | None = None
    ) -> None:
        """With `epochs`, it runs exactly that many."""
        self.config, self.dataset, self.device = config, dataset, device
        options, drawers = config.encoder, config.validation.drawers
        self.train = first_classes(dataset.train, drawers, options.images)
        self.validation = dataset.validation.with_drawers(slice(drawers))
        self._batch = min(config.batch.classes, len(self.train.count)), config.batch.drawers
        tunes = not config.frozen and self._batch[0] > 1
        self.epochs = epochs or 1 + TUNING_EPOCHS * tunes
        rule = {"epochs": self.epochs, "patience": epochs or PATIENCE}
        self._rule = config.training.model_copy(update=rule)
        asked = config.training.precision if trained_blocks(options) else "float32"
        self.precision = device.precision(asked)
        """That of the blocks, in a step. Validation is in float32, as a model's answers are."""
        self.network = EncoderNetwork(options, pretrained_backbone(options)).eval()
        # The backbone is the whole process's, so it must not be trained or moved.
        if trained_blocks(options) or device.target.type != HOST:
            self.network = copy.deepcopy(self.network).to(device.target)
        self._first = max(len(self.network.backbone.blocks) - TAIL, 0)
        blocks = (block.requires_grad_() for _, block in self.network.by_layer())
        self._trained: list[Tensor] = [each for block in blocks for each in block.parameters()]
        self._best = [each.detach().clone() for each in self._trained]
        self.optimiser = LayerwiseSGD(config, self.network)
        self.steps, self.steps_per_epoch = 0, options.steps // TUNING_EPOCHS
        self.history: list[Result] = []
        self._features: dict[int | None, tuple[Tensor, Tensor]] = {}

    @property
    def epochs_done(self) -> float:
        return bool(self.history) + self.steps / self.steps_per_epoch

    @property
    def cost(self) -> int:
        """MACs × training images, as if no feature had been shared with another training."""
        images = len(self.train.members) + self.steps * self._batch[0] * self._batch[1]
        return images * encoder_size(self.config.encoder)[0]

    def results(self, pause: Pause = lambda: False) -> Iterator[Result]:
        while not self.finished and not pause():
            try:
                self._inputs(None, pause)
                if self.history:
                    self._inputs(self._block, pause)
            except PausedError:
                return
            if self.history and not self._advance():
                yield self.record_divergence(len(self.history) + 1, self.cost)
            elif self.steps % self.steps_per_epoch == 0:
                yield self._validate()

    def model_error(self) -> float:
        """The validation error of the model that would be saved."""
        return min(result.error for result in self.history)

    def best_embedded(self) -> tuple[EncoderNetwork, list[Embedded]]:
        """The best network so far, and the validation part as it embeds it."""
        self._inputs(None)
        pairs = zip(self._trained, self._best, strict=True)
        swapped = {id(each): torch.nn.Parameter(best.clone()) for each, best in pairs}
        network = copy.deepcopy(self.network, swapped).requires_grad_(False)
        return network, self.embedded(network, tuned=self.history[-1].best_epoch > 1)

    def repeated(self, dataset: DataModule) -> "EncoderTrainer":
        """A training on other data, for as long as was best on this one's."""
        config, epochs = self.config, self.history[-1].best_epoch
        if self._block is not None:  # the largest tensors, which the cache can give again
            self._features.pop(self._block, None)
        if epochs > 1:  # all of its steps as one epoch, to validate only once
            steps = TUNING_EPOCHS * self.steps_per_epoch * (epochs - 1)
            config = config.replace({"encoder.steps": steps})
        return EncoderTrainer(config, dataset, self.device, min(epochs, 2))

    @torch.no_grad()
    def embedded(self, network: EncoderNetwork, tuned: bool) -> list[Embedded]:
        """The embedded validation part. Until it is `tuned`, the body is the pretrained one."""
        block = self._block if tuned else None
        chunks = self._inputs(block)[1].split(AT_ONCE)
        with self.device.arithmetic("float32"):
            embeddings = torch.cat([self._embed(network, each, block) for each in chunks])
        tables, start = [], 0
        for name, table in self.validation.groups.items():
            counts = torch.tensor([len(row.unique()) for row in table])
            firsts = start + counts.cumsum(0) - counts
            places = firsts[:, None] + torch.arange(table.shape[1]) % counts[:, None]
            tables.append(Embedded(self.validation.labels(name), embeddings[places], table))
            start += int(counts.sum())
        return tables

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint holds. The rest is made again from the features."""
        kinds: dict[str, list[Tensor]] = {"network": self._trained, "best": self._best}
        kinds["velocity"] = [self.optimiser.velocities[each] for each in self._trained]
        return {f"{kind}.{n}": t for kind, tensors in kinds.items() for n, t in enumerate(tensors)}

    @property
    def _block(self) -> int | None:
        return self._first if trained_blocks(self.config.encoder) else None

    def _inputs(self, block: int | None, pause: Pause = lambda: False) -> tuple[Tensor, Tensor]:
        """The training and the validation images' features, class after class."""
        if block not in self._features:
            files, held_out = self.dataset.files, self.validation.train_set()
            assert files is not None
            classes = [
                [part.files[position] for position in dict.fromkeys(row)]
                for part in (self.train, held_out)
                for row in part.rows()
            ]
            found = features(self.config, files, classes, self.device, block, pause)
            train, validation = found.tensor_split([len(self.train.members)])
            if block is None:
                self.network.projection.fit(train.to(self.device.target), self.train.count)
            self._features[block] = train, validation
            if block is not None:  # the parts that they were joined from were as large again
                return_freed_memory()
        return self._features[block]

    def _embed(
        self, network: EncoderNetwork, inputs: Tensor, block: int | None, precision: str = "float32"
    ) -> Tensor:
        x = inputs.to(self.device.target).float()
        if block is not None:
            extras = self._extras
            with self.device.autocast(precision):
                pooled = network.backbone.finish(x.flatten(0, 1), extras, block, network.token_only)
            x = pooled.unflatten(0, inputs.shape[:2])
        embeddings: Tensor = network.projection(x)
        return embeddings

    @cached_property
    def _extras(self) -> Extras:
        size = self.config.encoder.size
        return self.network.backbone.start(torch.zeros(1, 3, size, size).to(self.device.target))[1]

    def _advance(self) -> bool:
        """Take a step, and say whether its loss was a number."""
        generator = stream(self.config.training.seed, f"step {self.steps}")
        index = self._batches.plan(generator)["index"][0]
        inputs = self._inputs(self._block)[0]
        views = torch.randint(inputs.shape[1], index.shape, generator=generator)
        self.optimiser.start_epoch(self.steps // self.steps_per_epoch)
        with self.device.arithmetic(self.precision):
            batch = inputs[index, views, None]
            embeddings = self._embed(self.network, batch, self._block, self.precision)
            loss = n_pair_loss(self.network.head, embeddings, self._batch[1])
            self._trim_heap()
            torch.autograd.backward(loss)
            for each in self._trained:  # a block may have a weight that it never uses
                each.grad = torch.zeros_like(each) if each.grad is None else each.grad
            self.optimiser.step()
        self.steps += 1
        self._trim_heap()
        return bool(loss.isfinite())

    def _trim_heap(self) -> None:
        """Return the gaps that activations leave, which in float32 take a worker past 4 GB."""
        on_host = self.device.target.type == HOST
        if on_host and self._block is not None and self.precision == "float32":
            return_freed_memory()

    @cached_property
    def _batches(self) -> ClassBatches:
        changes = {"batch.classes": self._batch[0], "batch.per_epoch": 1, "batch.kind": "classes"}
        rows = replace(self.train, members=torch.arange(len(self.train.members)))
        return ClassBatches(self.config.replace(changes), rows)

    def _validate(self) -> Result:
        scorer, epoch = NetworkScorer(self.network, self.device), len(self.history) + 1
        error = error_of(scorer, self.embedded(self.network, epoch > 1), self.config)
        result = self.record(self._rule, epoch, error, self.cost)
        if result.best_epoch == epoch:
            self._best = [each.detach().clone() for each in self._trained]
        return result
