from dataclasses import replace

import pytest

from hpo.errors import InputError
from hpo.schedulers.planner import Planner
from hpo.study.space import Choice, Range, Space
from hpo.study.spec import Search, StudySpec
from hpo.study.stages import read_stages
from hpo.study.state import StudyState
from hpo.study.trial import Queued, Report
from hpo.study.trials import Trials

SPACE = Space(
    dimensions={
        "body": Choice(choices=["a", "b", "c"]),
        "size": Range(low=1, high=3),
        "rate": Range(low=0.0, high=1.0),
    },
    conditions={"size": {"body": ["a", "b"]}},
)
STAGES = [
    {"grid": {"body": ["a", "b", "c"]}},
    {"grid": {"size": [2, 3]}},
    {"vary": ["r*"], "trials": 12, "must_lead": True},
]


def error(params):
    size = params.get("size", 1)
    return {"a": 5, "b": 4, "c": 3.5}[params["body"]] - size / 2 + (params["rate"] - 0.7) ** 2


def started():
    space = SPACE.model_copy(update={"stages": read_stages(STAGES, SPACE, {})})
    search, baseline = (
        Search(pruner="none", rungs=[1], finalists=0),
        {"body": "a", "size": 1, "rate": 0.2},
    )
    spec = StudySpec(learner="test", space=space, search=search, steps=2, baseline=baseline)
    return Planner(spec, lambda _: True, lambda _: True), StudyState(Trials(), Trials(), 18)


def run(planner, state, count):
    for _ in range(count):
        trial = replace(planner.next_job(state), number=len(state.trials))
        for step, stop in ((1, None), (2, "budget")):
            if trial.state == "RUNNING":
                report = Report(step, error(trial.params), stop=stop)
                trial = planner.scheduler.on_report(state.with_trial(trial), trial, report)
        state = state.with_trial(trial)
    return state


def test_each_stage_builds_on_the_best_config_that_uses_its_keys():
    trials = run(*started(), 18).trials
    firsts = [(t.params["body"], t.params.get("size")) for t in trials[:6]]
    assert firsts == [("a", 1), ("a", 1), ("b", 1), ("c", None), ("b", 2), ("b", 3)]
    best = error(trials[5].params)
    for trial in trials[6:]:
        assert (trial.params["body"], trial.params["size"]) == ("b", 3)
        assert trial.state == ("COMPLETE" if error(trial.params) < best else "PRUNED")
        best = min(best, error(trial.params))
    assert best < 2.5 + 0.01


def test_the_priors_centre_takes_no_place_in_a_stage():
    planner, state = started()
    size = SPACE.dimensions["size"].model_copy(update={"prior": 3, "spread": 0.2})
    space = planner.spec.space.model_copy(update={"dimensions": SPACE.dimensions | {"size": size}})
    planner = Planner(planner.spec.model_copy(update={"space": space}), bool, bool)
    firsts = [(t.params["body"], t.params.get("size")) for t in run(planner, state, 5).trials]
    assert firsts == [("a", 1), ("a", 3), ("a", 1), ("b", 1), ("c", None)]


def test_a_stage_waits_for_the_one_before_and_a_queued_trial_takes_no_place_in_it():
    planner, state = started()
    state = run(planner, state, 2)
    state = run(
        planner, replace(state, queue=[Queued(2, {"body": "a", "size": 1, "rate": 0.0})]), 2
    )
    assert state.trials[2].queued and state.trials[3].params["body"] == "b"
    last = replace(planner.next_job(state), number=4)
    assert last.params["body"] == "c" and planner.next_job(state.with_trial(last)) is None


def test_a_fixed_key_leaves_the_grids_and_a_bad_stage_is_refused():
    stages = read_stages([*STAGES, {"grid": {"body": ["c"], "size": [1]}}], SPACE, {"body": "b"})
    assert [(stage.grid, stage.trials) for stage in stages] == [({"size": [2, 3]}, 2), ({}, 12)]
    for table, message in [
        ({"grid": {"size": [7]}}, "has 7"),
        ({"grid": {"depth": [1]}}, "needs a range"),
        ({"vary": ["x*"]}, "no range"),
        ({"trails": 3}, "did you mean"),
    ]:
        with pytest.raises(InputError, match=message):
            read_stages([table], SPACE, {})
