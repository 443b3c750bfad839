import functools
import math
import statistics

import numpy as np
import pytest

from benchmarks.service.fake_learner import fake_spec
from hpo.learners.siamese.configs import TrialConfigs
from hpo.learners.siamese.study_file import load_study
from hpo.samplers.prior import Prior
from hpo.samplers.proposer import Proposer
from hpo.schedulers.halving import HalvingScheduler
from hpo.study.ranking import ranked
from hpo.study.space import Choice, Range, Space
from hpo.study.spec import Search, StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Report, Trial
from hpo.study.trials import Trials
from oneshot.config.schema import CONVOLUTIONS, LAYERS
from oneshot.config.shapes import macs_per_image


def proposer(spec, starts=()):
    feasible = TrialConfigs(spec).is_feasible if spec.learner == "siamese" else lambda _: True
    return Proposer(spec, feasible, starts)


def search(spec, value_of, trials, seed=0):
    """`value_of` gives a config's value, or None where it diverges."""
    spec = spec.model_copy(update={"search": spec.search.model_copy(update={"pruner": "halving"})})
    sampler, scheduler, done = proposer(spec), HalvingScheduler(spec), []
    for number in range(trials):
        trial = Trial(
            config_id=number, params=sampler.propose(done, number, 1000 * seed + number), seed=0
        )
        value = value_of(trial.params) or math.nan
        for step in (*spec.rungs, spec.steps):
            if trial.open:
                report = Report(
                    step, value + 0.1 / step, stop="budget" * (step == spec.steps) or None
                )
                trial = scheduler.on_report(
                    StudyState(Trials([*done, trial]), Trials(), trials), trial, report
                )
        done.append(trial)
    return done


def log_rate(params):
    return statistics.fmean(math.log10(params[f"{layer}.learning_rate"]) for layer in LAYERS)


def test_the_papers_space_gives_only_buildable_networks_and_reaches_large_filters():
    study = load_study("paper", {"search.sampler": "random"})
    sampler = proposer(study)
    sizes = [
        [params[f"{layer}.size"] for layer in CONVOLUTIONS]
        for params in (sampler.propose([], 1, seed) for seed in range(1000))
    ]
    for a, b, c, d in sizes:
        assert (((105 - a + 1) // 2 - b + 1) // 2 - c + 1) // 2 - d + 1 >= 1
    largest = map(max, zip(*sizes, strict=True))
    assert all(found >= least for found, least in zip(largest, (18, 18, 15, 9), strict=True))


@pytest.mark.parametrize("sampler", ["fitted", "tpe", "random"])
def test_proposals_start_from_the_default_never_repeat_and_fit_the_cap(sampler):
    study = load_study("omniglot", {"search.sampler": sampler, "search.max_macs": 10e6})
    trials = search(study, lambda params: 0.5 - params["conv3.filters"] / 1000, 30)
    assert trials[0].params == study.baseline
    assert len({str(trial.params) for trial in trials}) == 30
    assert all(macs_per_image(TrialConfigs(study).trial(t.params, 0)) <= 10e6 for t in trials)


@functools.cache
def late_divergences(sampler):
    study = load_study("demo", {"search.sampler": sampler})
    trials = search(study, lambda p: None if p["fc.learning_rate"] > 0.04 else 0.3, 80)
    return sum(trial.stop == "diverged" for trial in trials[40:])


@pytest.mark.parametrize("sampler", ["fitted", "tpe"])
def test_diverged_trials_teach_the_sampler_to_stay_away(sampler):
    assert late_divergences(sampler) < late_divergences("random") / 2


@pytest.mark.parametrize("sampler", ["fitted", "tpe"])
def test_a_search_leaves_a_prior_that_is_wrong(sampler):
    study = load_study("demo", {"search.sampler": sampler})  # which believes in 10 ** -1.3
    trials = search(study, lambda params: 0.1 + 0.1 * abs(log_rate(params) + 3), 120)
    assert log_rate(ranked(study, trials)[0].params) < -2.5


def test_the_configs_that_an_older_format_carried_over_are_tried_first():
    study = load_study("demo")
    starts = [study.baseline | {"fc.width": 128}]
    assert proposer(study, starts).propose([], 1, 0) == study.baseline | {"fc.width": 128}


def test_the_priors_own_values_are_the_second_trial():
    study = load_study("demo", {"space.fc.width.prior": 96, "space.fc.width.spread": 0.2})
    assert proposer(study).propose([], 1, 0) == study.baseline | {"fc.width": 96}


def test_draws_from_a_prior_at_a_ranges_end_do_not_pile_up_there():
    span = Range(low=0.0, high=1.0, prior=0.0, spread=0.3)
    spec = StudySpec(learner="", space=Space(dimensions={"x": span}))
    draws = Prior(spec).draw(1000, np.random.default_rng(0))
    assert (draws == 0).sum() == 0 and 0.1 < np.median(draws) < 0.25


def test_a_rounded_point_is_where_its_trial_will_lie():
    prior = Prior(load_study("omniglot", {"space.fc.width.high": 256}))
    points = np.random.default_rng(0).random((50, len(prior.centre)))
    for point, rounded in zip(points, prior.rounded(points), strict=True):
        assert prior.point(prior.params(rounded)) == pytest.approx(rounded)
        assert prior.params(rounded)["image.size"] == prior.params(point)["image.size"]


@pytest.mark.parametrize("sampler", ["fitted", "tpe"])
def test_a_sampler_climbs_a_large_negative_value(sampler):
    def late_distance(name):
        spec = fake_spec(dimensions=4, sampler=name)
        runs = (search(spec, lambda p: -1e6 * gap(p) - 1e3, 60, seed) for seed in range(5))
        return statistics.median(gap(trial.params) for trials in runs for trial in trials[30:])

    def gap(params):
        return abs(params["x0"] - 0.8) + abs(params["x1"] - 0.3)

    assert late_distance(sampler) < late_distance("random") / 2


@pytest.mark.parametrize("sampler", ["fitted", "tpe"])
def test_a_sampler_finds_a_choice_that_is_unlike_its_neighbours_and_tunes_what_it_switches_on(
    sampler,
):
    space = Space(
        dimensions={"kind": Choice(choices=list(range(7))), "x": Range(low=0.0, high=1.0)},
        conditions={"x": {"kind": [4]}},
    )

    def loss(params):
        return 0.1 + (abs(params["x"] - 0.7) if "x" in params else 1 + (params["kind"] in (3, 5)))

    spec = StudySpec(learner="", space=space, steps=1, search=Search(sampler=sampler))
    late = search(spec, loss, 60)[40:]
    assert statistics.median(loss(trial.params) for trial in late) < 0.2  # by chance, 1.1 or 0.35


@pytest.mark.parametrize("sampler", ["fitted", "tpe"])
def test_a_sampler_goes_on_learning_after_its_first_proposal(sampler):
    spec = fake_spec(dimensions=4, sampler=sampler)
    trials = search(spec, lambda params: -1 - abs(params["x0"] - 0.8), 40)
    long_lived = proposer(spec)
    long_lived.propose(trials[:20], 20, 0)
    assert long_lived.propose(trials, 40, 0) == proposer(spec).propose(trials, 40, 0)
