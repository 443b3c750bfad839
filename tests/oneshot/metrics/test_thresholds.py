import pytest
import torch
from sklearn.metrics import roc_auc_score, roc_curve
from torch.nn.functional import normalize

from oneshot.errors import InputError
from oneshot.evaluation.baselines import Neighbour
from oneshot.inference.judge import Judge
from oneshot.inference.pretrained import CALIBRATION
from oneshot.metrics.cohort import Cohort
from oneshot.metrics.few_shot import Support
from oneshot.metrics.heads import EXTRAS, OwnHead
from oneshot.metrics.roc import Roc
from oneshot.metrics.scoring import Embedded
from oneshot.metrics.teaching import Lesson, teach

SCORER = Neighbour()


def drawn(classes, each, seed):
    generator = torch.Generator().manual_seed(seed)
    points = torch.randn(classes, 1, 32, generator=generator)
    points = points + 0.4 * torch.randn(classes, each, 32, generator=generator)
    return normalize(points, dim=2)


def cohort(classes):
    table = torch.arange(10 * classes).view(-1, 10)
    return Cohort.of([Embedded([f"v{n}" for n in range(classes)], drawn(classes, 10, 0), table)])


def described(points):
    return torch.nn.functional.pad(points.flatten(0, 1), (0, EXTRAS))


def judge_of(points, cohort=None):
    own = OwnHead(SCORER, CALIBRATION, torch.device("cpu"))
    support = Support(described(points), torch.full((len(points),), points.shape[1]))
    lesson = Lesson.from_bytes(teach(own, support).to_bytes())
    return Judge(own, support, lesson, bool(cohort), cohort)


def accepted(judge, points, threshold):
    return (judge.scores(*judge.match(described(points))) >= threshold).float().mean().item()


@pytest.mark.parametrize(
    ("classes", "shots", "rate"), [(3, 2, 0.02), (20, 1, 0.05), (20, 5, 0.1), (300, 2, 0.01)]
)
def test_the_rate_holds_for_a_support_of_any_size_and_leaves_known_queries(classes, shots, rate):
    shares = []
    for seed in range(1, 13):
        examples, known = drawn(classes, shots + 1, seed).split([shots, 1], 1)
        threshold = (judge := judge_of(examples, cohort(60))).threshold(rate)
        shares.append([accepted(judge, x, threshold) for x in (drawn(2000, 1, 99), known)])
    strangers, known = torch.tensor(shares).mean(0)
    assert 0 < strangers < 1.2 * rate and known > 0.9


def test_the_rate_holds_for_pairs_and_their_probabilities_are_true():
    judge, (a, b) = judge_of(drawn(60, 5, 1)), map(described, drawn(300, 2, 3).chunk(2, 1))
    scores, same = judge.head.pairs(a, b), torch.eye(300, dtype=torch.bool)
    assert 0.002 < (scores[~same] >= judge.pair_threshold(0.01)).float().mean() < 0.012
    probabilities = (judge.line[0] * scores + judge.line[1]).sigmoid()
    assert probabilities[same].mean() > 0.9 and probabilities[~same].mean() < 0.1


def test_a_burst_is_no_more_evidence_than_one_image():
    once = drawn(12, 1, 1)
    judge = judge_of(
        once + 0.01 * torch.randn(12, 10, 32, generator=torch.Generator().manual_seed(0))
    )
    assert (len(judge.lesson.shots), judge.line, judge.sharpness) == (12, None, None)
    with pytest.raises(InputError, match=r"need 99 classes.* are 12: allow 7\.7%"):
        judge.threshold(0.01)
    assert judge.threshold(0.077) == pytest.approx(judge_of(once).threshold(0.077), abs=0.05)
    given = Support(described(drawn(99, 1, 2)), torch.ones(99, dtype=torch.long))
    assert accepted(judge, drawn(2000, 1, 3), judge.threshold(0.01, given)) < 0.04


def test_a_misfiled_example_is_found_and_sets_no_threshold():
    examples, known = drawn(20, 5, 1).split([4, 1], 1)
    assert not len(judge_of(examples).lesson.suspects)
    examples[7, 2] = examples[6, 0]
    judge = judge_of(examples)
    assert judge.lesson.suspects.tolist() == [[30, 6]]
    assert accepted(judge, known, judge.threshold(0.05)) >= 0.9


def test_a_support_teaches_what_to_ignore():
    points = drawn(20, 10, 1)
    points[:, :, :2] += 2 * torch.randn(20, 10, 2, generator=torch.Generator().manual_seed(0))
    own, taught = accuracies(*points.chunk(2, 1))
    assert own < 0.6 and taught > 0.9


def accuracies(examples, queries):
    """By the plain cosine, and as the examples teach."""
    judge, answers = judge_of(examples), torch.arange(len(queries))[:, None]
    chosen = (m(described(queries))[0] for m in (judge.own.against(judge.support), judge.match))
    return [(each.argmax(1).view(len(queries), -1) == answers).float().mean() for each in chosen]


def noisy(shots, noise, nuisance):
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(20, 1, 1000, generator=generator)
    points = points + noise * torch.randn(20, shots + 30, 1000, generator=generator)
    points[:, :, :4] += nuisance * torch.randn(20, shots + 30, 4, generator=generator)
    return normalize(points, dim=2).split([shots, 30], 1)


@pytest.mark.parametrize(("shots", "noise"), [(1, 3), (3, 5)])
def test_one_example_a_class_teaches_and_so_does_a_job_that_is_mostly_failed(shots, noise):
    plain, taught = accuracies(*noisy(shots, noise, 25))
    assert plain < 0.4 and taught > plain + 0.05


def test_the_other_frames_of_a_burst_do_no_harm():
    once, queries = noisy(1, 3, 0)
    jitter = torch.randn(20, 3, 1000, generator=torch.Generator().manual_seed(1))
    frames = torch.cat([once, normalize(once + 0.3 * normalize(jitter, dim=2), dim=2)], 1)
    assert len(judge_of(frames).lesson.shots) == 20
    assert accuracies(frames, queries)[1] > accuracies(once, queries)[1] - 0.04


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
