import pytest
import torch
from sklearn.metrics import roc_auc_score, roc_curve

from oneshot.errors import InputError
from oneshot.evaluation.baselines import Neighbour
from oneshot.metrics.few_shot import Support
from oneshot.metrics.roc import Roc
from oneshot.metrics.scoring import Embedded
from oneshot.metrics.thresholds import Cohort, pair_threshold, support_threshold

SCORER = Neighbour()


def drawn(classes, each, seed):
    generator = torch.Generator().manual_seed(seed)
    points = torch.randn(classes, 1, 32, generator=generator)
    points = points + 0.4 * torch.randn(classes, each, 32, generator=generator)
    return torch.nn.functional.normalize(points, dim=2)


def cohort(classes):
    table = torch.arange(10 * classes).view(-1, 10)
    return Cohort.of([Embedded([f"v{n}" for n in range(classes)], drawn(classes, 10, 0), table)])


@pytest.mark.parametrize("classes", [10, 100, 1000])
def test_the_rate_holds_however_large_the_support_is(classes):
    examples, others = drawn(classes, 3, 1).split([2, 1], 1)
    support = Support(examples.flatten(0, 1), torch.full((classes,), 2))
    threshold = support_threshold(SCORER, cohort(60), support, list(map(str, range(classes))), 0.01)
    strangers, known = (
        (SCORER.compare(each[:, 0], support.embeddings).amax(1) > threshold).float().mean()
        for each in (drawn(4000, 1, 2), others)
    )
    assert strangers < 0.02 and known > 0.8


def test_the_rate_holds_for_pairs():
    a, b = drawn(20_000, 1, 3)[:, 0].chunk(2)
    assert (
        0.005 < ((a * b).sum(1) > pair_threshold(SCORER, cohort(60), a, 0.01)).float().mean() < 0.02
    )


def test_a_rate_that_the_data_cannot_support_is_refused():
    support = Support(drawn(5, 1, 1)[:, 0], torch.ones(5, dtype=torch.long))
    with pytest.raises(InputError, match="need 1,000 images"):
        support_threshold(SCORER, cohort(12), support, list("abcde"), 0.001)
    with pytest.raises(InputError, match="support has 5 of 5 and the model has 80 of 8: add class"):
        support_threshold(SCORER, cohort(8), support, list("abcde"), 0.1)
    with pytest.raises(InputError, match=r"need 100 pairs of classes.* has 66"):
        pair_threshold(SCORER, cohort(12), support.embeddings, 0.01)


def test_the_roc_agrees_with_scikit_learn_even_with_ties():
    generator = torch.Generator().manual_seed(0)
    same = (torch.rand(900, generator=generator) < 0.3).double()
    scores = (same + torch.randn(900, generator=generator)).round(decimals=1)
    roc, (false, true, _) = Roc.of(scores, same), roc_curve(same, scores, drop_intermediate=False)
    assert roc.auc == pytest.approx(roc_auc_score(same, scores))
    assert true[false <= 0.01].max() <= roc.true_accepts_at(0.01) <= true[false > 0.01].min()
    assert roc.equal_error_rate == pytest.approx(false[abs(false + true - 1).argmin()], abs=0.02)
    assert roc.true_accepts_at(0.001) is None


def test_a_class_gains_nothing_by_having_an_example_twice():
    examples, queries = drawn(2, 1, 0)[:, 0], drawn(5, 1, 1)[:, 0]
    once, twice = (
        Support(examples, torch.tensor([1, 1])),
        Support(examples[[0, 0, 1]], torch.tensor([2, 1])),
    )
    assert torch.allclose(
        *(s.logits(SCORER, queries, 9.0, 0.5)[0] for s in (once, twice)), atol=1e-5
    )
