"""What each step trains on. An epoch is planned on the host, from the seed and its number.

A plan is a dict of tensors whose first axis is the step:

    index    [steps, images]            which training images
    warp     [steps, images, terms, 2]  how each is distorted
    light    [steps, images, 2, ...]    and how it is lit
    same     [steps, pairs]             for a pair set: 1 where a pair shows one class
    partner  [steps, images]            for spliced classes: the image that gives the other half
    cut      [steps, images, 3]         and the line beyond which that half lies
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from oneshot.config.schema import Config
from oneshot.config.shapes import steps_per_epoch
from oneshot.data.augmentation import draw_light, draw_warps
from oneshot.data.poses import pose_matrix, poses_of
from oneshot.data.randomness import stream
from oneshot.data.splits import TrainSet
from oneshot.errors import InputError

Plan = dict[str, Tensor]

WINDOW = 20
NEIGHBOURS = 4  # times a batch's classes: those that a confused batch is drawn from


def batch_sampler(config: Config, train: TrainSet) -> Callable[[int, Tensor | None], Plan]:
    """A function to an epoch's plan, from its number and each class's nearest classes, if known."""
    batches = (ClassBatches if config.batch.kind == "classes" else PairBatches)(config, train)

    def plan(epoch: int, nearest: Tensor | None = None) -> Plan:
        generator = stream(config.training.seed, f"epoch {epoch}")
        planned = batches.plan(generator, nearest)
        if config.distortion.light:
            index = planned["index"]
            light = draw_light(config.distortion, index.numel(), config.image.channels, generator)
            planned["light"] = light.unflatten(0, index.shape)
        return planned

    return plan


def check_batch(config: Config, train: TrainSet) -> None:
    if not len(train.count):
        raise InputError(
            "With under four classes none is left to train the paper's network on: "
            "add classes, or use a pretrained encoder."
        )
    if config.batch.kind == "classes" and config.batch.classes > len(train.count):
        raise InputError(
            f"batch.classes reaches {config.batch.classes} and the training data has only "
            f"{len(train.count)} classes: lower it, or its range."
        )


class ClassBatches:
    """Batches of a few drawings each of characters of one alphabet, or that a network confuses."""

    def __init__(self, config: Config, train: TrainSet) -> None:
        self.config, self.train = config, train
        self.poses = torch.stack([pose_matrix(pose) for pose in poses_of(config.batch)])
        check_batch(config, train)

    def plan(self, generator: torch.Generator, nearest: Tensor | None = None) -> Plan:
        batch, group = self.config.batch, self.train.group
        steps = batch.per_epoch
        groups = group[torch.randint(len(group), (steps, 1), generator=generator)]
        # The chosen alphabet's characters come first; others fill up an alphabet that is too small.
        order = torch.rand(steps, len(group), generator=generator) + (group != groups)
        classes = order.topk(batch.classes, largest=False).indices
        if nearest is not None:  # the nearer to one class, the likelier
            near = nearest[torch.randint(len(group), (steps,), generator=generator)].long()
            order = torch.linspace(0, 1, len(near[0])) + torch.rand(near.shape, generator=generator)
            near = near.gather(1, order.topk(batch.classes, largest=False).indices)
            confused = torch.rand(steps, 1, generator=generator) < batch.confused
            classes = torch.where(confused, near, classes)
        # Different images out of a run of 20, repeated only where a class has too few.
        absent = torch.arange(WINDOW) >= self.train.count[classes][:, :, None]
        order = torch.rand(steps, batch.classes, WINDOW, generator=generator) - absent.float()
        start = torch.randint(2**31, (steps, batch.classes, 1), generator=generator)
        drawers = start + order.topk(batch.drawers).indices
        index = self.train.image(classes[:, :, None], drawers).flatten(1)
        warps = draw_warps(self.config.distortion, index.numel(), generator)
        poses = self.poses[torch.randint(len(self.poses), (steps, 1), generator=generator)]
        plan = {"index": index, "warp": warps.unflatten(0, index.shape) @ poses}
        if batch.spliced:
            spliced = torch.rand(classes.shape, generator=generator) < batch.spliced
            partners = torch.where(spliced, classes.roll(1, 1), classes)
            angle = torch.rand(classes.shape, generator=generator) * math.tau
            offset = torch.zeros(classes.shape)
            if batch.off_centre:  # or else nothing is drawn, which would change the later draws
                offset.uniform_(0, batch.off_centre, generator=generator)
            cuts = torch.stack([angle.cos(), angle.sin(), -offset], 2)
            plan["partner"] = self.train.image(partners[:, :, None], drawers).flatten(1)
            plan["cut"] = cuts.repeat_interleave(batch.drawers, 1)
        return plan


class PairBatches:
    """The paper's minibatches: a fixed set of pairs and its fixed distorted copies, shuffled."""

    def __init__(self, config: Config, train: TrainSet) -> None:
        self.config = config
        batch, generator = config.batch, stream(config.training.seed, "pairs")
        self.index, self.same = draw_pairs(train, batch.pair_set, generator)
        undistorted = config.distortion.model_copy(update={"probability": 0.0})
        limits = [undistorted] + [config.distortion] * batch.copies
        warps = torch.cat([draw_warps(each, 2 * batch.pair_set, generator) for each in limits])
        self.warps = warps.unflatten(0, (-1, 2))

    def plan(self, generator: torch.Generator, nearest: Tensor | None = None) -> Plan:
        batch = self.config.batch
        order = torch.randperm(len(self.warps), generator=generator)
        # The last minibatch is filled from the first, so that every step has one shape.
        slots = torch.arange(steps_per_epoch(self.config) * batch.pairs).view(-1, batch.pairs)
        chosen = order[slots % len(order)]
        pairs = chosen % batch.pair_set
        return {
            "index": self.index[pairs].flatten(1),
            "warp": self.warps[chosen].flatten(1, 2),
            "same": self.same[pairs],
        }


def draw_pairs(train: TrainSet, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Image indices `[count, 2]` and labels `[count]`.

    Alphabets take turns, each giving a same pair and a different one. The two images of a pair
    come from one alphabet and two drawers, as the support and query of a task do.
    """
    number, sizes = torch.arange(count), train.group.bincount()
    same, group = number % 2 == 0, number // 2 % len(sizes)
    classes = (sizes.cumsum(0) - sizes)[group, None] + _two_of(sizes[group], generator)
    classes[:, 1] = torch.where(same, classes[:, 0], classes[:, 1])
    return train.image(classes, _two_of(train.count[classes].amax(1), generator)), same.float()


def _two_of(choices: Tensor, generator: torch.Generator) -> Tensor:
    """For each of `choices [N]`, two different numbers below it."""
    first, offset = torch.randint(2**31, (2, len(choices)), generator=generator)
    second = first + 1 + offset % (choices - 1).clamp(min=1)
    return torch.stack([first, second], 1) % choices[:, None]
