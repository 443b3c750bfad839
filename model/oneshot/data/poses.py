"""Quarter turns and mirror images: new classes in training, and extra views when scoring."""

import torch
from torch import Tensor

from oneshot.config.schema import Batch

Pose = tuple[int, bool]  # quarter turns, mirrored


def poses_of(batch: Batch) -> list[Pose]:
    """The poses that a network meets in training, upright first."""
    posed = batch.kind == "classes"
    turns = range(4 if posed and batch.turns else 1)
    mirrors = (False, True) if posed and batch.mirrors else (False,)
    return [(turn, mirrored) for mirrored in mirrors for turn in turns]


def in_pose(images: Tensor, pose: Pose) -> Tensor:
    turns, mirrored = pose
    return (images.flip(-1) if mirrored else images).rot90(turns, (-2, -1))


def pose_matrix(pose: Pose) -> Tensor:
    """The pose as a `[2, 2]` matrix that a warp is multiplied by."""
    turns, mirrored = pose
    matrix = torch.linalg.matrix_power(torch.tensor([[0.0, 1.0], [-1.0, 0.0]]), turns)
    posed: Tensor = matrix * torch.tensor([-1.0 if mirrored else 1.0, 1.0])
    return posed
