import pytest

from hpo.search.agenda import Agenda
from hpo.search.finalists import finalists
from hpo.search.trial import Trial
from hpo.study_file import load_study

STUDY = load_study("demo")  # two finalists and the default, on two seeds
TRIALS = [
    Trial(number=n, ordinal=n, params={}, seed=n, state="COMPLETE", stop="budget", error=error)
    for n, error in enumerate([0.30, 0.10, 0.20, 0.25])
]


def after_reruns(errors):
    reruns = []
    while rerun := Agenda(STUDY, TRIALS, reruns, 4).new_rerun():
        reruns.append(rerun.but(state="COMPLETE", error=errors[rerun.ordinal][rerun.rerun]))
    return Agenda(STUDY, TRIALS, reruns, 4)


def test_fresh_seeds_overturn_a_lucky_trial():
    agenda = after_reruns({0: (0.29, 0.31), 1: (0.27, 0.29), 2: (0.19, 0.21)})
    winner = agenda.winner
    assert (winner.number, winner.confirmed, agenda.done) == (2, True, True)
    # A pooled sd of 0.01√2 over √2 seeds, with Student's t on 3 degrees of freedom.
    assert winner.error.ci95 == pytest.approx((0.2 - 0.03182, 0.2 + 0.03182))
    assert winner.default_error.mean == pytest.approx(0.3)
    assert len({rerun.seed for rerun in agenda.reruns} - {trial.seed for trial in TRIALS}) == 2


@pytest.mark.parametrize(
    ("second", "words"),
    [((0.34, 0.36), "found nothing better"), ((0.28, 0.30), "within the noise")],
)
def test_it_says_when_the_search_bought_nothing(second, words):
    assert words in after_reruns({0: (0.29, 0.31), 1: (0.4, 0.42), 2: second}).winner.sentence()


@pytest.mark.parametrize(("error", "chosen"), [(0.35, [0, 1, 4]), (0.45, [0, 1, 2])])
def test_a_pruned_trial_is_a_finalist_if_it_holds_the_last_rungs_record(error, chosen):
    climbed = [trial.but(rungs=(0.5, 0.4)) for trial in TRIALS]
    late = TRIALS[0].but(ordinal=4, state="PRUNED", stop="pruned", rungs=(0.5, error), error=error)
    assert [trial.ordinal for trial in finalists(STUDY, [*climbed, late])] == chosen


def test_an_interrupted_or_extended_study_has_an_unconfirmed_winner():
    reruns = after_reruns({0: (0.29, 0.31), 1: (0.27, 0.29), 2: (0.19, 0.21)}).reruns
    for agenda in (Agenda(STUDY, TRIALS, reruns[:-1], 4), Agenda(STUDY, TRIALS, reruns, 5)):
        assert (agenda.winner.number, agenda.done) == (1, False)
        assert "Unconfirmed" in agenda.winner.sentence()
