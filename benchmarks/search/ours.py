"""The product's own sampler and scheduler on the virtual clock, with no database."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

import hpo
from benchmarks.search.clock import Setting
from benchmarks.search.peers.optuna import TPE
from benchmarks.search.task import Config, Parameter
from hpo.learners.custom.study_file import SEARCH
from hpo.samplers.proposer import Feasible
from hpo.schedulers.planner import Planner
from hpo.study.space import Choice, Dimension, Range, Space
from hpo.study.spec import MAX_TRIALS, Search, StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Report, Trial
from hpo.study.trials import Trials

PRIOR_SPREAD, PRIOR_DRAWS = 0.15, 25


class VirtualStudy:
    """What workers and the coordinator do with a planner's decisions."""

    def __init__(
        self, spec: StudySpec, is_feasible: Feasible = lambda _: True, resumes: bool = True
    ) -> None:
        self.saved: set[int] = set()
        self.planner = Planner(spec, is_feasible, lambda trial: trial.config_id in self.saved)
        self.scheduler, self.resumes = self.planner.scheduler, resumes
        self.state = StudyState(Trials(), Trials(), spec.search.trials, budget=spec.search.budget)

    def claim(self) -> Trial | None:
        self.saved -= {
            trial.config_id
            for trial in self.scheduler.evicted(self.state, self.scheduler.spec.search.checkpoints)
        }
        if (job := self.planner.next_job(self.state)) is None:
            return None
        for each in self.scheduler.prunable(self.state):
            if each.config_id != job.config_id:
                self.state = self.state.with_trial(replace(each, state="PRUNED", stop="pruned"))
        rows = self.state.trials if job.rerun is None else self.state.reruns
        job = replace(job, state="RUNNING", number=len(rows) if job.number < 0 else job.number)
        self.state = self.state.with_trial(job)
        return job

    def report(self, trial: Trial, report: Report) -> Trial:
        after = self.scheduler.on_report(self.state, trial, report)
        self.state = self.state.with_trial(after)
        at_rung = after.state == "RUNNING" and after.rungs != trial.rungs
        if at_rung and (stop := self.planner.review(self.state, after, self.resumes)):
            after = replace(after, state="PAUSED" if stop == "paused" else "PRUNED", stop=stop)
            self.saved.add(after.config_id)
            self.state = self.state.with_trial(after)
        for each in [] if after.state == "RUNNING" else self.scheduler.abandoned(self.state):
            self.state = self.state.with_trial(replace(each, state="PRUNED", stop="pruned"))
        return after


def default_spec(setting: Setting, search: Mapping[str, Any] = {}) -> StudySpec:
    task = setting.task
    limits = {"trials": MAX_TRIALS, "budget": setting.budget, "seed": setting.seed}
    conditional = [(each.name, each.when) for each in task.parameters if each.when]
    return StudySpec(
        learner="curves",
        search=Search.model_validate({**SEARCH, **limits, **search}),
        steps=task.steps,
        space=Space(
            dimensions={each.name: _dimension(each) for each in task.parameters},
            conditions={name: {when[0]: list(when[1])} for name, when in conditional},
        ),
    )


class Ours:
    """As `hpo.optimize(objective, steps=..., budget=...)` with nothing else set."""

    resumes = True
    search: ClassVar[dict[str, Any]] = {}

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        spec = default_spec(setting, self.search)
        self.study = VirtualStudy(self.changed(spec), resumes=self.resumes)
        self.running: dict[Hashable, Trial] = {}

    def changed(self, spec: StudySpec) -> StudySpec:
        return spec

    def ask(self) -> tuple[Hashable, Config] | None:
        if (job := self.study.claim()) is None:
            return None
        name = job.config_id, job.redone  # one that has lost its checkpoint starts again
        self.running[name] = job
        return name, job.params

    def tell(self, trial: Hashable, step: int, loss: float) -> bool:
        report = Report(step, loss, stop="budget" if step == self.setting.task.steps else None)
        self.running[trial] = after = self.study.report(self.running[trial], report)
        return after.state == "RUNNING"


class NoResuming(Ours):
    resumes = False


class ByTrials(Ours):
    """As with `trials` alone: the budget's trainings are its trials, and it may spend less."""

    def changed(self, spec: StudySpec) -> StudySpec:
        limits = {"trials": self.setting.budget // self.setting.task.steps, "budget": None}
        return spec.model_copy(update={"search": spec.search.model_copy(update=limits)})


class ByTrialsNoResuming(ByTrials):
    resumes = False


class InOptuna(TPE):
    def sampler(self) -> hpo.Sampler:
        return hpo.Sampler(self.setting.seed)


class PrunedInOptuna(InOptuna):
    def pruner(self) -> hpo.Pruner:
        return hpo.Pruner()


class RandomSampling(Ours):
    search: ClassVar = {"sampler": "random"}


class TimeLimit(Ours):
    """As with `timeout`: the supervisor has turned the time into steps."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.study.state = replace(self.study.state, budget=None, horizon=setting.budget)


class RightPrior(Ours):
    """A prior on every parameter, centred on the best of a few random configs."""

    choose = staticmethod(np.argmin)

    def changed(self, spec: StudySpec) -> StudySpec:
        task, generator = self.setting.task, np.random.default_rng(self.setting.seed)
        drawn = list(map(task.config, generator.random((PRIOR_DRAWS, len(task.parameters)))))
        centre = drawn[self.choose(task.curves(drawn).min(1))]
        dimensions = {
            key: each.model_copy(update={"prior": centre[key], "spread": PRIOR_SPREAD})
            for key, each in spec.space.dimensions.items()
        }
        space = spec.space.model_copy(update={"dimensions": dimensions})
        return spec.model_copy(update={"space": space})


class WrongPrior(RightPrior):
    """Centred on the worst."""

    choose = staticmethod(np.argmax)


def _dimension(each: Parameter) -> Dimension:
    if each.choices:
        return Choice(choices=list(each.choices))
    kind = int if each.whole else float
    return Range(low=kind(each.low), high=kind(each.high), spacing="log" if each.log else "linear")
