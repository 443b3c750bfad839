"""What each step trains on. An epoch is planned on the host, from the seed and its number alone.

A plan is a dict of tensors whose first axis is the step:

    index    [steps, images]            which training images
    warp     [steps, images, terms, 2]  how each is distorted
    same     [steps, pairs]             for a pair set: 1 where a pair shows one class
    partner  [steps, images]            for spliced classes: the image that gives the other half
    cut      [steps, images, 2]         and the direction in which that half lies
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from oneshot.config import Config
from oneshot.data.parts import Part
from oneshot.distortion import draw_warps
from oneshot.errors import InputError
from oneshot.poses import pose_matrix, poses_of
from oneshot.randomness import stream
from oneshot.shapes import steps_per_epoch

Plan = dict[str, Tensor]


def planner(config: Config, part: Part) -> Callable[[int], Plan]:
    """A function from an epoch's number to its plan."""
    return (ClassBatches if config.batch.kind == "classes" else PairBatches)(config, part).plan


class ClassBatches:
    """Batches of several characters of one alphabet, each by the same few drawers."""

    def __init__(self, config: Config, part: Part) -> None:
        self.config = config
        tables = list(part.groups.values())
        self.table = torch.cat(tables)
        self.group = torch.cat([torch.full((len(t),), i) for i, t in enumerate(tables)])
        self.poses = torch.stack([pose_matrix(pose) for pose in poses_of(config.batch)])
        for key, available in zip(("classes", "drawers"), self.table.shape, strict=True):
            if getattr(config.batch, key) > available:
                raise InputError(f"The training data has {available} {key}: lower batch.{key}.")

    def plan(self, epoch: int) -> Plan:
        batch, generator = self.config.batch, stream(self.config.training.seed, f"epoch {epoch}")
        steps = batch.per_epoch
        groups = self.group[torch.randint(len(self.group), (steps, 1), generator=generator)]
        # The chosen alphabet's characters come first; others fill up an alphabet that is too small.
        order = torch.rand(steps, len(self.group), generator=generator) + (self.group != groups)
        classes = order.topk(batch.classes, largest=False).indices
        order = torch.rand(steps, batch.classes, self.table.shape[1], generator=generator)
        drawers = order.topk(batch.drawers).indices
        index = self.table[classes[:, :, None], drawers].flatten(1)
        warps = draw_warps(self.config.distortion, index.numel(), generator)
        poses = self.poses[torch.randint(len(self.poses), (steps, 1), generator=generator)]
        plan = {"index": index, "warp": warps.unflatten(0, index.shape) @ poses}
        if batch.spliced:
            spliced = torch.rand(classes.shape, generator=generator) < batch.spliced
            partners = torch.where(spliced, classes.roll(1, 1), classes)
            angle = torch.rand(classes.shape, generator=generator) * math.tau
            cuts = torch.stack([angle.cos(), angle.sin()], 2)
            plan["partner"] = self.table[partners[:, :, None], drawers].flatten(1)
            plan["cut"] = cuts.repeat_interleave(batch.drawers, 1)
        return plan


class PairBatches:
    """The paper's minibatches: a fixed set of pairs and its fixed distorted copies, shuffled."""

    def __init__(self, config: Config, part: Part) -> None:
        self.config = config
        batch, generator = config.batch, stream(config.training.seed, "pairs")
        self.index, self.same = draw_pairs(part, batch.pair_set, generator)
        undistorted = config.distortion.model_copy(update={"probability": 0.0})
        limits = [undistorted] + [config.distortion] * batch.copies
        warps = torch.cat([draw_warps(each, 2 * batch.pair_set, generator) for each in limits])
        self.warps = warps.unflatten(0, (-1, 2))

    def plan(self, epoch: int) -> Plan:
        batch, generator = self.config.batch, stream(self.config.training.seed, f"epoch {epoch}")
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


def draw_pairs(part: Part, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Image indices `[count, 2]` and labels `[count]`.

    Alphabets take turns, each giving a same pair and a different one. The two images of a pair
    come from one alphabet and two drawers, as the support and query of a task do.
    """
    number = torch.arange(count)
    same = number % 2 == 0
    index = torch.empty(count, 2, dtype=torch.long)
    for turn, table in enumerate(part.groups.values()):
        mine = number // 2 % len(part.groups) == turn
        classes, drawers = (_two_of(n, int(mine.sum()), generator) for n in table.shape)
        classes[:, 1] = torch.where(same[mine], classes[:, 0], classes[:, 1])
        index[mine] = table[classes, drawers]
    return index, same.float()


def _two_of(choices: int, count: int, generator: torch.Generator) -> Tensor:
    first = torch.randint(choices, (count,), generator=generator)
    offset = torch.randint(1, choices, (count,), generator=generator)
    return torch.stack([first, (first + offset) % choices], 1)
