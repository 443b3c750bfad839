"""The trial that an objective is given: Optuna's, with `seed`, `checkpoint`, `step` and `save=`."""

import json
from collections.abc import Sequence, Sized
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from hpo.learners.custom.objective.storage import Remote, Save, TrialStorage
from hpo.learners.custom.objective.suggestions import Suggestions
from hpo.storage.objects import stored_forms
from hpo.study.space import Params, index_of
from hpo.study.trial import Annotation


@dataclass(frozen=True)
class Start:
    """What a worker says of the next trial."""

    study: str
    row: optuna.trial.FrozenTrial
    number: int
    given: Params
    """What an earlier attempt was given."""
    suggestions: Suggestions
    checkpoint: Path | None
    step: int


def listed(value: Any) -> list[Any]:
    """What an objective gave, as a list of its values."""
    with suppress(TypeError):  # an array with no dimensions has no length
        if isinstance(value, Sized) and not isinstance(value, str | dict) and len(value):
            return list(cast(Any, value))
    return [value]


class Trial(optuna.Trial):
    def __init__(self, study: optuna.Study, start: Start) -> None:
        self.seed = start.suggestions.seed
        """The same for every attempt at this trial."""
        self.checkpoint = start.checkpoint
        """The folder that `save` last filled, or None on a first start."""
        self.step = start.step
        """The checkpoint's step, or 0."""
        storage = cast(TrialStorage, study._storage)
        self._remote, self._suggestions = cast(Remote, storage._backend), start.suggestions
        self._number, self._chosen = start.number, dict[str, Any]()
        super().__init__(study, start.row._trial_id)
        self._cached_frozen_trial = start.row
        self._fixed_params = start.suggestions.insisted | self._fixed_params | start.given

    def __deepcopy__(self, memo: object) -> "Trial":
        """A copy of a callback, such as scikit-learn's `clone` makes, reports to this trial."""
        return self

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        choices = list(choices)
        forms = stored_forms(choices)
        if any(form is not choice for form, choice in zip(forms, choices, strict=True)):
            names = stored_forms(choices, by_name=True)  # as a study of format 2 has them
            forms = names if names == self._suggestions.choices.get(name) else forms
            cast(TrialStorage, self.storage).objects.choices[name, repr(forms)] = choices
        form = self._suggest(name, CategoricalDistribution(forms))
        return self._chosen.setdefault(name, choices[index_of(forms, form) or 0])

    def report(self, value: float | Sequence[float], step: int, save: Save | None = None) -> None:
        """`value` is the first objective's, or a list with every one's.

        `save` is called with an empty folder, and only when a checkpoint is wanted.
        """
        first, *others = listed(value)
        self._remote.save, self._remote.others = save, tuple(map(float, others))
        optuna.Trial.report(self._of_first if self._several else self, first, step)

    def should_prune(self) -> bool:
        return self._remote.stop is not None or (not self._several and super().should_prune())

    @property
    def _several(self) -> bool:
        return len(self.study.directions) > 1

    @property
    def _of_first(self) -> optuna.Trial:
        """Itself in a study of the first objective alone, where Optuna keeps a curve."""
        trial, study = copy(self), copy(self.study)
        trial.study, study._directions = study, study.directions[:1]
        return trial

    @property
    def params(self) -> dict[str, Any]:
        return super().params | self._chosen

    @property
    def number(self) -> int:
        return self._number

    def _suggest(self, name: str, distribution: BaseDistribution) -> Any:
        row = self._cached_frozen_trial
        distribution = self._suggestions.distribution(name, distribution)
        is_new, value = name not in row.params, super()._suggest(name, distribution)
        if isinstance(distribution, CategoricalDistribution):
            value = distribution.choices[index_of(distribution.choices, value) or 0]
        else:
            value = float(value) if isinstance(distribution, FloatDistribution) else int(value)
        if is_new:
            row.params[name], stored = value, json.loads(json.dumps(value))
            self._remote.ask("note", Annotation(params={str(name): (stored, distribution)}))
        return value

    def _check_distribution(self, name: str, distribution: BaseDistribution) -> None:
        super()._check_distribution(name, self._suggestions.distribution(name, distribution))
