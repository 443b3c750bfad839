"""`hpo.Sampler` and `hpo.Pruner`: the service's own planner, shown a plain Optuna study."""

import bisect
import secrets
import threading
from dataclasses import replace
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from hpo.learners.custom.objective.suggestions import Suggestions
from hpo.learners.custom.study_file import SEARCH, TRIALS
from hpo.schedulers.planner import Planner
from hpo.storage.adoption import adopted, open_spec
from hpo.storage.objects import stored_forms
from hpo.study.space import Params, index_of
from hpo.study.spec import MAX_OBJECTIVES, InferredSpec, Search
from hpo.study.state import StudyState
from hpo.study.trial import Trial, derive_seed
from hpo.study.trials import Trials


class _Mirror:
    """One study as the planner sees it. A finished trial is read once."""

    def __init__(self, study: Study, seed: int) -> None:
        self.source = _source(study)
        self.first = open_spec(study.directions, Search.model_validate(SEARCH | {"seed": seed}))
        self.inferred, self.finished, self._read = InferredSpec(), Trials(), set[int]()
        self.planner = self._planner()
        self.proposals: dict[int, Params] = {}
        """Of the trials that are running, by number."""

    def state(self, study: Study, but: int) -> StudyState:
        """Without the trial whose number is `but`."""
        inferred, news, running = self.inferred, list[Trial](), list[Trial]()
        for row in study._storage.get_all_trials(study._study_id, deepcopy=False):
            if row.number in self._read or row.number == but or row.state == TrialState.WAITING:
                continue
            trial, distributions = self.trial(row)
            inferred = inferred.after(self.first, trial, distributions)
            (running if trial.open else news).append(trial)
        for trial in news:
            self._read.add(trial.number)
            self.proposals.pop(trial.number, None)
        self.finished = self.finished.with_rows(news)
        if inferred is not self.inferred:
            self.inferred = inferred
            self.planner = self._planner()
        trials = self.finished.with_rows(running)
        return StudyState(trials, Trials(), max(TRIALS, trials.begun))

    def trial(self, row: FrozenTrial) -> tuple[Trial, dict[str, BaseDistribution]]:
        params, distributions = dict(row.params), dict(row.distributions)
        for name, each in row.distributions.items():
            if isinstance(each, CategoricalDistribution) and (named := _named(each)) is not each:
                params[name] = named.choices[index_of(each.choices, params[name]) or 0]
                distributions[name] = named
        trial = replace(adopted(self.planner.spec, row, row.number), params=params)
        if row.state == TrialState.RUNNING:
            proposal = self.proposals.get(row.number, {})
            trial = replace(trial, state="RUNNING", stop=None, proposal=proposal)
        elif row.state == TrialState.FAIL:  # what `catch` lets by is the config's own failure
            trial = replace(trial, stop="error")
        return trial, distributions

    def _planner(self) -> Planner:
        return Planner(self.first.with_inferred(self.inferred), lambda _: True, lambda _: False)


class _Plugin:
    def __init__(self, seed: int | None = None) -> None:
        self.seed = secrets.randbits(31) if seed is None else int(seed)
        self._mirror: _Mirror | None = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.seed,)

    def _mirror_of(self, study: Study) -> _Mirror:
        if len(study.directions) > MAX_OBJECTIVES:
            raise ValueError(f"hpo.Sampler takes {MAX_OBJECTIVES} objectives at most.")
        if self._mirror is None or self._mirror.source != _source(study):
            self._mirror = _Mirror(study, self.seed)
        return self._mirror


class Sampler(_Plugin, BaseSampler):
    """The fitted sampler. Draws follow from `seed` and the trial's number, in any process."""

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Nothing: the whole config is proposed at once, and each call takes what fits it."""
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        self._mirror_of(study)
        return {k: self.sample_independent(study, trial, k, d) for k, d in search_space.items()}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        seed, asked = derive_seed(self.seed, "trial", trial.number), param_distribution
        with self._lock:
            mirror = self._mirror_of(study)
            if (proposal := mirror.proposals.get(trial.number)) is None:
                state = mirror.state(study, but=trial.number)
                proposal = mirror.proposals[trial.number] = mirror.planner.params(state, seed)
        suggestions = Suggestions(mirror.first.space, {}, proposal, seed, {}, {})
        if not isinstance(asked, CategoricalDistribution):
            return suggestions.sample_independent(study, trial, param_name, asked)
        form = suggestions.sample_independent(study, trial, param_name, named := _named(asked))
        return asked.choices[index_of(named.choices, form) or 0]


class Pruner(_Plugin, BasePruner):
    """At each rung, it prunes a trial to which the model gives little chance of winning.

    Optuna cannot pause, so this is what the service does with code that saves no checkpoint.
    """

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        owner = study.sampler if isinstance(study.sampler, Sampler) else self  # one model for both
        with owner._lock:
            mirror = owner._mirror_of(study)
            *_, before, last = [-1, -1, *sorted(trial.intermediate_values)]
            rungs = mirror.first.all_rungs
            if bisect.bisect(rungs, before) == bisect.bisect(rungs, last):
                return False
            state = mirror.state(study, but=trial.number)
            return mirror.planner.review(state, mirror.trial(trial)[0], False) == "pruned"


def _source(study: Study) -> tuple[object, ...]:
    return study._storage, study._study_id, study.study_name, study.directions


def _named(distribution: CategoricalDistribution) -> CategoricalDistribution:
    names = stored_forms(distribution.choices, by_name=True)
    plain = all(name is choice for name, choice in zip(names, distribution.choices, strict=True))
    return distribution if plain else CategoricalDistribution(names)
