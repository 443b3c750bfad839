import pytest
import torch

from oneshot.config.schema import Config
from oneshot.data.augmentation import Affine, affine_warps, distort, draw_affine, warp_basis
from oneshot.data.poses import in_pose, pose_matrix, poses_of
from oneshot.data.randomness import stream

LIMITS = Config.of({"recipe": "paper"}).distortion


@pytest.mark.parametrize(
    ("component", "rest", "reach"),
    [("rotation", 0, 10), ("shear", 0, 0.3), ("scale", 1, 0.2), ("shift", 0, 2)],
)
def test_each_component_fills_the_papers_range_half_of_the_time(component, rest, reach):
    drawn = getattr(draw_affine(LIMITS, 20_000, stream(0, "test")), component) - rest
    assert (drawn.min().item(), drawn.max().item()) == pytest.approx((-reach, reach), rel=0.002)
    assert (drawn != 0).double().mean().item() == pytest.approx(0.5, abs=0.01)


def warp(rotation=0.0, shear=(0.0, 0.0), scale=(1.0, 1.0), shift=(0.0, 0.0)):
    return affine_warps(Affine(*(torch.tensor([x]) for x in (rotation, shear, scale, shift))))


@pytest.mark.parametrize(
    ("change", "lands"),
    [
        ({}, (20, 10)),
        ({"shift": (2.0, -1.0)}, (22, 9)),
        ({"scale": (1.2, 0.8)}, (24, 8)),
        ({"shear": (0.3, 0.0)}, (23, 10)),
        ({"rotation": 90.0}, (-10, 20)),
    ],
)
def test_a_dot_moves_where_the_geometry_says(change, lands):
    image = torch.zeros(1, 1, 105, 105)
    image[0, 0, 52 + 10, 52 + 20] = 1
    moved = distort(image, warp(**change), warp_basis(LIMITS, 105))
    y, x = divmod(moved.argmax().item(), 105)
    assert (x - 52, y - 52) == lands


def test_training_meets_the_same_eight_poses_that_scoring_uses():
    image, poses = torch.arange(64.0).view(1, 1, 8, 8), poses_of(Config.of({}).batch)
    trained = [distort(image, warp() @ pose_matrix(p), warp_basis(LIMITS, 8)) for p in poses]
    scored = [in_pose(image, pose) for pose in poses]
    a, b = ({tuple(x.round().flatten().tolist()) for x in each} for each in (trained, scored))
    assert a == b
    assert len(a) == 8
