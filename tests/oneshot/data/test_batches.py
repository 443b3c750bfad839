import pytest
import torch

from oneshot.config.schema import Config
from oneshot.data.batches import batch_sampler, draw_pairs
from oneshot.data.randomness import stream
from oneshot.data.splits import EvalSplit

# Image n is by drawer n % 10, of character n // 10. Alphabets have 20, 40 and 60 characters.
TABLES = dict(zip("abc", torch.arange(1200).view(120, 10).split([20, 40, 60]), strict=True))
POOL = EvalSplit(torch.zeros(1200, 1, 8, 8), TABLES, "", torch.zeros(1200, 32)).train_set()


def alphabet(index):
    return torch.bucketize(index // 10, torch.tensor([20, 60]), right=True)


def test_a_pair_set_is_balanced_and_spread_evenly_over_alphabets():
    index, same = draw_pairs(POOL, 30_000, stream(0, "test"))
    assert alphabet(index[:, 0]).bincount().tolist() == [10_000] * 3
    assert torch.equal(alphabet(index[:, 0]), alphabet(index[:, 1]))
    assert torch.equal(index[:, 0] // 10 == index[:, 1] // 10, same.bool())
    assert same.mean() == 0.5
    assert (index[:, 0] % 10 != index[:, 1] % 10).all()


def test_every_epoch_shows_the_same_pairs_and_eight_copies_in_a_new_order():
    plan = batch_sampler(Config.of({"recipe": "paper", "batch.pair_set": 256}), POOL)
    first, second = (
        torch.cat([p["index"].view(-1, 2), p["warp"].view(-1, 12)], 1) for p in (plan(0), plan(1))
    )
    assert plan(0)["same"].shape == (9 * 2, 128)
    assert not torch.equal(first, second)
    assert torch.equal(first.unique(dim=0), second.unique(dim=0))
    assert (first[:, 2:] == torch.tensor([1.0, 0, 0, 1, 0, 0] * 2)).all(1).sum() == 256


def test_a_class_batch_is_different_drawings_of_different_characters_of_one_alphabet():
    for batch in batch_sampler(Config.of({}), POOL)(0)["index"]:
        characters = batch.view(16, 4) // 10
        assert len(batch.unique()) == 64
        assert len(alphabet(batch).unique()) == 1
        assert (characters == characters[:, :1]).all()
        assert len(characters.unique()) == 16


def test_the_confused_share_of_batches_is_drawn_from_one_classs_nearest_and_mostly_the_nearer():
    nearest = (torch.arange(120)[:, None] + 7 * torch.arange(17)) % 120  # across alphabets
    config = Config.of({"batch": {"confused": 0.7, "classes": 4, "per_epoch": 1000}})
    index = batch_sampler(config, POOL)(1, nearest)["index"]
    classes = index[:, ::4] // 10
    assert (classes.sort().values.diff() > 0).all()
    among = (classes[:, None, :, None] == nearest[:, None]).any(3).all(2).any(1)
    assert among.float().mean() == pytest.approx(0.7, abs=0.05)
    assert all(len(alphabet(each).unique()) == 1 for each in index[~among])
    steps = (classes[among, :, None] - classes[among, None]) * pow(7, -1, 120) % 120
    assert steps.amax(1).amin(1).float().mean() < 8  # four drawn evenly from 17 would span 10.8


def test_cuts_lie_as_far_off_centre_as_allowed():
    offsets = -batch_sampler(Config.of({"batch.off_centre": 0.5}), POOL)(0)["cut"][..., 2]
    assert 0 <= offsets.min() < 0.05 < 0.45 < offsets.max() <= 0.5
    assert not batch_sampler(Config.of({}), POOL)(0)["cut"][..., 2].any()
