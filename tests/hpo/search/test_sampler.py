import math
import statistics

import numpy as np
import pytest

from hpo.search import ladder
from hpo.search.prior import Prior
from hpo.search.sampler import Sampler, starts_from
from hpo.search.trial import Trial
from hpo.study_file import load_study
from oneshot.config import CONVOLUTIONS, LAYERS
from oneshot.shapes import macs_per_image
from oneshot.stopping import diverged, judge


def search(study, error_of, trials):
    """`error_of` gives a config's error, or None where it diverges."""
    sampler, done = Sampler(study), []
    for ordinal in range(trials):
        trial = Trial(ordinal=ordinal, params=sampler.propose(done, ordinal, ordinal), seed=0)
        rule, error, last = (
            study.trial_config(trial.params, 0).training,
            error_of(trial.params),
            None,
        )
        for epoch in (*study.rungs, study.trial_epochs):
            if trial.open:
                last = judge(rule, last, epoch, error + 0.1 / epoch, 0) if error else None
                trial = ladder.advance(study, trial, last or diverged(None, 1, 0), done)
        done.append(trial)
    return done


def log_rate(params):
    return statistics.fmean(math.log10(params[f"{layer}.learning_rate"]) for layer in LAYERS)


def test_the_papers_space_gives_only_buildable_networks_and_reaches_large_filters():
    study = load_study("paper", {"search.sampler": "random"})
    sampler = Sampler(study)
    sizes = [
        [params[f"{layer}.size"] for layer in CONVOLUTIONS]
        for params in (sampler.propose([], 1, seed) for seed in range(1000))
    ]
    for a, b, c, d in sizes:
        assert (((105 - a + 1) // 2 - b + 1) // 2 - c + 1) // 2 - d + 1 >= 1
    largest = map(max, zip(*sizes, strict=True))
    assert all(found >= least for found, least in zip(largest, (18, 18, 15, 9), strict=True))


@pytest.mark.parametrize("sampler", ["gp", "tpe", "random"])
def test_proposals_start_from_the_default_never_repeat_and_fit_the_cap(sampler):
    study = load_study("omniglot", {"search.sampler": sampler, "search.max_macs": 10e6})
    trials = search(study, lambda params: 0.5 - params["conv3.filters"] / 1000, 30)
    assert trials[0].params == study.default_params
    assert len({str(trial.params) for trial in trials}) == 30
    assert all(macs_per_image(study.trial_config(t.params, 0)) <= 10e6 for t in trials)


@pytest.mark.parametrize("sampler", ["gp", "tpe"])
def test_diverged_trials_teach_the_sampler_to_stay_away(sampler):
    def late_divergences(name):
        study = load_study("demo", {"search.sampler": name})
        trials = search(study, lambda p: None if p["fc.learning_rate"] > 0.04 else 0.3, 80)
        return sum(trial.stop == "diverged" for trial in trials[40:])

    assert late_divergences(sampler) < late_divergences("random") / 2


@pytest.mark.parametrize("sampler", ["gp", "tpe"])
def test_a_search_leaves_a_prior_that_is_wrong(sampler):
    study = load_study("demo", {"search.sampler": sampler})  # which believes in 10 ** -1.3
    trials = search(study, lambda params: 0.1 + 0.1 * abs(log_rate(params) + 3), 120)
    assert log_rate(ladder.ranked(study, trials)[0].params) < -2.5


def test_earlier_configs_are_moved_inside_the_space_and_tried_first():
    study = load_study("demo")
    starts = starts_from(study, [study.config.replace({"fc.width": 4096}).flat()])
    assert Sampler(study, starts).propose([], 1, 0) == study.default_params | {"fc.width": 128}


def test_the_priors_own_values_are_the_second_trial():
    study = load_study("demo", {"space.fc.width.prior": 96, "space.fc.width.spread": 0.2})
    assert Sampler(study).propose([], 1, 0) == study.default_params | {"fc.width": 96}


def test_a_rounded_point_is_where_its_trial_will_lie():
    prior = Prior(load_study("omniglot", {"space.fc.width.high": 256}))
    points = np.random.default_rng(0).random((50, len(prior.centre)))
    for point, rounded in zip(points, prior.rounded(points), strict=True):
        assert prior.point(prior.params(rounded)) == pytest.approx(rounded)
        assert prior.params(rounded)["batch.classes"] == prior.params(point)["batch.classes"]
