"""Choices and attributes that are any Python object, as Optuna allows for a study in memory.

The database gets a form of each that JSON can hold. The objects stay in the process that made them,
and are put back as it reads the study.
"""

import copy
import json
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution
from optuna.storages import RDBStorage, _CachedStorage
from optuna.trial import FrozenTrial, TrialState

from hpo.study.space import index_of

PLAIN = bool, int, float, str, type(None)


@dataclass
class Objects:
    choices: dict[tuple[str, str], list[Any]] = field(default_factory=dict)
    """By the parameter's name and the `repr` of the stored forms."""
    attributes: dict[int | None, dict[str, Any]] = field(default_factory=dict)
    """By Optuna's id of the trial, or None for the study."""

    def keep(self, owner: int | None, key: str, value: Any) -> Any:
        """The form in which to store an attribute."""
        kept = self.attributes.setdefault(owner, {})
        try:
            json.dumps(value)
            kept.pop(key, None)
        except (TypeError, ValueError):
            kept[key] = value
        return json.loads(json.dumps(value, default=_as_json, skipkeys=True))

    def update(self, other: "Objects") -> None:
        self.choices |= other.choices
        for owner, attributes in other.attributes.items():
            self.attributes.setdefault(owner, {}).update(attributes)

    def chosen(self, name: str, forms: Sequence[Any], form: Any) -> Any:
        """The choice that is stored as `form`."""
        choices = self.choices.get((name, repr(list(forms))))
        return form if choices is None else choices[index_of(forms, form) or 0]

    def restored(self, trial: FrozenTrial, with_choices: bool) -> FrozenTrial:
        attributes = self.attributes.get(trial._trial_id)
        if not (attributes or (with_choices and self.choices)):
            return trial
        trial = copy.copy(trial)
        trial.user_attrs = trial.user_attrs | (attributes or {})
        trial.params, trial.distributions = dict(trial.params), dict(trial.distributions)
        for name, stored in trial.distributions.items() if with_choices else ():
            if isinstance(stored, CategoricalDistribution):
                trial.params[name] = self.chosen(name, stored.choices, trial.params[name])
                trial.distributions[name] = real = copy.copy(stored)
                real.choices = tuple(self.chosen(name, stored.choices, c) for c in stored.choices)
        return trial


class ObjectStorage(_CachedStorage):
    with_choices = True

    def __init__(self, backend: RDBStorage, objects: Objects) -> None:
        super().__init__(backend)
        self.objects = objects

    def get_trial(self, trial_id: int) -> FrozenTrial:
        return self.objects.restored(super().get_trial(trial_id), self.with_choices)

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        trials = super().get_all_trials(study_id, deepcopy, states)
        return [self.objects.restored(trial, self.with_choices) for trial in trials]

    def set_trial_user_attr(self, trial_id: int, key: str, value: Any) -> None:
        super().set_trial_user_attr(trial_id, key, self.objects.keep(trial_id, key, value))

    def set_study_user_attr(self, study_id: int, key: str, value: Any) -> None:
        super().set_study_user_attr(study_id, key, self.objects.keep(None, key, value))

    def get_study_user_attrs(self, study_id: int) -> dict[str, Any]:
        return super().get_study_user_attrs(study_id) | self.objects.attributes.get(None, {})


def stored_forms(choices: Sequence[Any], by_name: bool = False) -> list[Any]:
    """Each choice as JSON holds it, or else by its name. Those that look alike are numbered."""
    forms = [_form(each, by_name) for each in choices]
    if len(set(map(repr, forms))) < len(forms) and not all(type(c) in PLAIN for c in choices):
        return [f"{index}: {form}" for index, form in enumerate(forms)]
    return forms


class _Listed(list[Any]):
    """A tuple's stored form, which a sampler such as a grid may still give as the tuple."""

    def __eq__(self, other: object) -> bool:
        return json.dumps(self) == json.dumps(other, default=repr)


def _form(choice: Any, by_name: bool) -> Any:
    choice = choice.item() if isinstance(choice, np.generic) else choice
    if type(choice) in PLAIN:
        return choice
    try:
        form = json.loads(json.dumps(choice))
    except (TypeError, ValueError):
        by_name = True
    if by_name:
        text = getattr(choice, "__name__", None) or str(choice)
        return type(choice).__name__ if " at 0x" in text else text
    return _Listed(form) if isinstance(form, list) else form


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
