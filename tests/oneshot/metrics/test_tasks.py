import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from oneshot.metrics.intervals import over_alphabets, over_tasks
from oneshot.metrics.tasks import expected_accuracy, task_accuracy


@given(st.integers(0, 10**6), st.integers(3, 6), st.integers(2, 7))
def test_the_formula_is_the_mean_over_every_task_ties_included(seed, characters, ways):
    generator = torch.Generator().manual_seed(seed)
    scores = torch.randint(4, (characters, 2, characters, 2), generator=generator).float()
    credit = expected_accuracy(scores, ways)
    for right in range(characters):
        row, wrong = scores[right, 0, :, 1].tolist(), set(range(characters)) - {right}
        wins = []
        for rivals in itertools.combinations(wrong, min(ways, characters) - 1):
            shown = [row[each] for each in (right, *rivals)]
            wins.append((shown[0] == max(shown)) / shown.count(max(shown)))
        assert credit[right, 0, 1].item() == pytest.approx(sum(wins) / len(wins))


def test_ties_share_the_credit_and_a_nan_earns_none():
    nan = torch.nan
    scores = torch.tensor([[1, 1, 0], [nan, 0, 0], [1, nan, 0], [0, 1, 0], [2, 1, 0]])
    assert task_accuracy(scores, torch.zeros(5, dtype=torch.long)).tolist() == [0.5, 0, 0, 0, 1]


def test_the_interval_on_400_tasks_is_wilsons():
    score = over_tasks(torch.tensor([1.0] * 368 + [0.0] * 32))
    assert (score.accuracy, *score.ci95) == pytest.approx((0.92, 0.8892, 0.9428), abs=1e-4)


def test_the_interval_over_alphabets_covers_the_truth_when_tasks_share_images():
    generator, covered = torch.Generator().manual_seed(0), 0
    tables = [torch.arange(240).view(24, 10)] * 5
    for _ in range(300):
        character = 0.2 * torch.randn(5, 24, 1, 1, generator=generator)
        drawer = 0.05 * torch.randn(5, 1, 10, 1, generator=generator)
        low, high = over_alphabets(list(0.5 + character + drawer + drawer.mT), tables).ci95
        covered += low <= 0.5 <= high
    assert 0.91 < covered / 300 < 0.99
