"""The default search, on the benchmark's study with no database."""

import math
import random
import statistics
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.search.ours import VirtualStudy
from hpo.study.metric import Metric
from hpo.study.space import Range, Space
from hpo.study.spec import MAX_TRIALS, Search, StudySpec
from hpo.study.trial import Report

UNIT = Range(low=0.0, high=1.0)


def spec_of(steps=32, keys="xy", baseline=None, direction="minimize", **search):
    search = {"rungs": None, "keep": 0.5, "finalists": 0, "trials": MAX_TRIALS} | search
    return StudySpec(
        learner="",
        steps=steps,
        space=Space(dimensions=dict.fromkeys(keys, UNIT)),
        search=Search(**search),
        metric=Metric(direction=direction),
        baseline=baseline,
    )


def run(study, value, workers=1, watch=lambda _: None):
    """`value(trial, step)` gives the curves. Workers take a step each in turn."""
    running, last = [], study.planner.spec.steps
    while True:
        while len(running) < workers and (job := study.claim()):
            running.append(job)
            watch(study)
        if not running:
            assert study.scheduler.is_done(study.state)
            return study.state
        for trial in running[:]:
            step = trial.step + 1
            report = Report(step, value(trial, step), stop="budget" if step == last else None)
            running.remove(trial)
            running += [each for each in [study.report(trial, report)] if each.state == "RUNNING"]


def bowl(trial, step):
    return (trial.params["x"] - 0.3) ** 2 + (trial.params["y"] - 0.8) ** 2 + 1 / step


def complete(state):
    return [trial for trial in state.trials if trial.state == "COMPLETE"]


@pytest.mark.parametrize(("centre", "name"), [(0.3, "priors' centre"), (1.0, "default config")])
def test_both_known_configs_are_finished_and_the_better_is_the_baseline(centre, name):
    spec = spec_of(trials=20, finalists=1, baseline={"x": 0.7, "y": 0.8})
    believed = UNIT.model_copy(update={"prior": centre, "spread": 0.2})
    spec = spec.model_copy(update={"space": Space(dimensions={"x": believed, "y": UNIT})})

    def value(trial, step):  # the centre starts slowly
        return bowl(trial, step) + 9 * (trial.config_id == 1 and step < 20)

    state = run(study := VirtualStudy(spec), value)
    winner, better = study.scheduler.winner(state), state.trials[int(centre == 0.3)]
    assert [trial.state for trial in state.trials[:2]] == ["COMPLETE"] * 2
    assert winner.confirmed and winner.baseline.mean == pytest.approx(bowl(better, 32))
    assert name in winner.sentence(spec)
    assert ("found nothing better" in winner.sentence(spec)) == (centre == 0.3)


def test_late_records_are_finished_whatever_came_before():
    errors = [0.30, 0.29, 0.05, 0.04]
    state = run(VirtualStudy(spec_of(trials=4)), lambda t, step: errors[t.config_id] + 1 / step)
    assert 3 in [trial.config_id for trial in complete(state)]


@pytest.mark.parametrize("resumes", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_where_curves_keep_their_order_the_best_config_is_finished(seed, resumes):
    generator = random.Random(seed)
    levels = [generator.random() - number / 40 for number in range(30)]
    study = VirtualStudy(spec_of(trials=30, seed=seed), resumes=resumes)
    state = run(study, lambda trial, step: levels[trial.config_id] + 1 / step)
    assert study.scheduler.winner(state).config_id == levels.index(min(levels))
    assert state.spent < 30 * 32 / 2


@settings(max_examples=25)
@given(
    limits=st.sampled_from([{"trials": 1}, {"trials": 9}, {"budget": 3}, {"budget": 70}]),
    steps=st.sampled_from([1, 2, 3, 12]),
    workers=st.sampled_from([1, 3]),
    resumes=st.booleans(),
    checkpoints=st.sampled_from([0, 40]),
    baseline=st.sampled_from([None, {"x": 0.5, "y": 0.5}]),
    values=st.lists(st.sampled_from([0.0, 1.0, -1e300, 1e-300, math.nan]), min_size=1, max_size=7),
)
def test_any_study_ends_at_its_limit_with_nothing_left_open(
    limits, steps, workers, resumes, checkpoints, baseline, values
):
    spec = spec_of(steps, baseline=baseline, checkpoints=checkpoints, **limits)
    study = VirtualStudy(spec, resumes=resumes)
    state = run(study, lambda t, step: values[(3 * t.config_id + step) % len(values)], workers)
    assert all(trial.finished for trial in state.trials)
    if "trials" in limits:
        assert len(state.trials) == limits["trials"]
    else:
        assert limits["budget"] <= state.spent <= limits["budget"] + workers + steps


@pytest.mark.parametrize("workers", [1, 4])
def test_a_budget_ends_with_the_best_trials_finished(workers):
    state = run(VirtualStudy(spec_of(budget=300)), bowl, workers)
    best = min(state.trials, key=lambda trial: bowl(trial, 32))
    assert min(trial.value for trial in complete(state)) < bowl(best, 32) + 0.01 < 0.06
    assert len(state.trials) > 40  # where nine could have run in full


def test_the_default_config_waits_its_turn_and_is_finished():
    state = run(VirtualStudy(spec_of(trials=20, baseline={"x": 1.0, "y": 0.0})), bowl)
    assert state.trials[0].state == "COMPLETE" and state.trials[0].configs_at_rung[1] > 1


def test_it_learns_that_the_first_steps_mislead():
    def value(trial, step):
        x = trial.params["x"]
        return (
            x * (1 - 2 * math.log(step / 2, 16)) + 2 / step
        )  # x is a cost at first, and then a gain

    state = run(VirtualStudy(spec_of(budget=400)), value)
    assert min(complete(state), key=lambda trial: trial.value).params["x"] > 0.9


def test_checkpoints_are_bounded_and_a_lost_one_costs_only_its_steps():
    kept, study = [], VirtualStudy(spec_of(trials=30, checkpoints=3))
    run(
        study,
        bowl,
        watch=lambda s: kept.append(len(s.saved & {t.config_id for t in s.state.paused})),
    )
    assert max(kept) == 3
    state = run(VirtualStudy(spec_of(trials=30, checkpoints=0)), bowl)
    assert all(trial.redone >= 2 for trial in complete(state) if trial.configs_at_rung[0] < 30)
    assert state.spent == sum(trial.step + trial.redone for trial in state.trials)


def test_decisions_do_not_depend_on_the_direction_or_scale_of_the_value():
    def course(direction, turned):
        study = VirtualStudy(spec_of(budget=120, direction=direction))
        return [(t.step, t.params) for t in run(study, lambda *at: turned(bowl(*at))).trials]

    assert course("minimize", float) == course("maximize", lambda value: -(2.0**70) * value)


def test_a_worker_that_joins_late_decides_as_one_that_was_there_all_along():
    spec = spec_of(budget=150)

    def forget(study):
        fresh = VirtualStudy(spec)
        fresh.saved = study.saved
        study.planner, study.scheduler = fresh.planner, fresh.scheduler

    assert run(VirtualStudy(spec), bowl) == run(VirtualStudy(spec), bowl, watch=forget)


def test_under_a_time_limit_it_favours_the_cheaper_of_equal_configs():
    def usual_cost(horizon):
        study = VirtualStudy(spec_of(steps=1, trials=60))
        study.state = replace(study.state, horizon=horizon)
        while job := study.claim():
            job = replace(job, seconds=100 ** job.params["y"])
            study.report(job, Report(1, (job.params["x"] - 0.3) ** 2, stop="budget"))
        return statistics.fmean(trial.params["y"] for trial in study.state.trials[20:])

    assert usual_cost(59) < usual_cost(None) - 0.15
