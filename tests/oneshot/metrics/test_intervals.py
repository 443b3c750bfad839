import pytest
import torch

from oneshot.metrics.intervals import over_alphabets, over_classes
from oneshot.metrics.tasks import by_character, expected_accuracy

RUNS = 300


@pytest.mark.parametrize("classes", [3, 10, 100])
@pytest.mark.parametrize("noise", [0.35, 0.8])
def test_the_interval_covers_the_accuracy_on_all_such_classes(classes, noise):
    """Classes are points, of which some are much more spread out than others."""
    generator, table = torch.Generator().manual_seed(classes), torch.arange(4 * classes).view(-1, 4)
    scores = []
    for _ in range(RUNS):
        spread = noise * (0.5 * torch.randn(classes, 1, 1, generator=generator)).exp()
        points = torch.randn(classes, 1, 8, generator=generator)
        points = (points + spread * torch.randn(classes, 4, 8, generator=generator)).flatten(0, 1)
        credits = expected_accuracy(-torch.cdist(points, points).view(classes, 4, classes, 4))
        scores.append(over_alphabets([credits], [table]))
        assert scores[-1].accuracy == pytest.approx(by_character(credits, table).mean().item())
    truth = sum(each.accuracy for each in scores) / RUNS
    assert sum(each.ci95[0] <= truth <= each.ci95[1] for each in scores) >= 0.93 * RUNS
    if classes == 100:  # and not by being wide
        assert max(each.ci95[1] - each.ci95[0] for each in scores) < 0.2


def test_no_mistake_on_three_classes_is_far_from_certainty():
    score = over_classes([torch.ones(3, dtype=torch.float64)], 12)
    assert score.accuracy == score.ci95[1] == 1 and score.ci95[0] < 0.6
