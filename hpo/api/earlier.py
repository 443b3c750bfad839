"""Reading the studies that a new one learns from."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna

from hpo.errors import InputError
from hpo.learners.base import Learners
from hpo.storage.database import Database, connect
from hpo.storage.objects import stored_forms
from hpo.storage.registry import optuna_rows, read_study, stored_directions, study_names
from hpo.study.earlier import MOST_STUDIES, check_keys, earlier_study
from hpo.study.space import Params
from hpo.study.spec import Earlier, StudySpec

Source = optuna.Study | str


@dataclass(frozen=True)
class Sources:
    studies: Sequence[Source] = ()
    storage: str | None = None
    """Where those that are named are, if not beside the new study."""

    def __post_init__(self) -> None:
        if not all(isinstance(each, Source) for each in self.studies):
            raise InputError("learn_from is not a list of Optuna studies or their names: give one.")
        if len(self.studies) > MOST_STUDIES:
            raise InputError(f"There are over {MOST_STUDIES} earlier studies: give the most alike.")
        if self.storage and not self.studies:
            raise InputError("--from-storage needs --from, with the name of a study there.")

    @classmethod
    def of(
        cls, learn_from: Source | Sequence[Source] | None, storage: str | None = None
    ) -> "Sources":
        given: Any = [] if learn_from is None else learn_from
        return cls(list(given) if isinstance(given, list | tuple) else [given], storage)

    @property
    def names(self) -> list[str]:
        return [each if isinstance(each, str) else each.study_name for each in self.studies]

    def added_to(
        self, spec: StudySpec, database: Database, runs: Path, learner_of: Learners
    ) -> StudySpec:
        if spec.search.sampler != "fitted":
            raise InputError("Only the fitted sampler learns from earlier studies: leave one out.")
        with ExitStack() as stack:
            if self.storage:
                database = stack.enter_context(closing(connect(self.storage, runs)))
            found = [_read(each, database, learner_of) for each in self.studies]
        if not spec.space.open:
            check_keys(found, keys := spec.space.dimensions)
            for each in found:
                each.params[:] = [{k: v for k, v in p.items() if k in keys} for p in each.params]
        return spec.model_copy(update={"earlier": found})


def _read(source: Source, database: Database, learner_of: Learners) -> Earlier:
    if isinstance(source, optuna.Study):
        rows, direction = source.get_trials(deepcopy=False), source.directions[0].name.lower()
        return earlier_study(source.study_name, rows, direction, _plain)
    if not (directions := stored_directions(database, source)):
        raise InputError(f"{database.url} has no study {source!r} to learn from: check its name.")
    ours = source in study_names(database)
    whole = learner_of(read_study(database, source).spec).values if ours else _plain
    return earlier_study(source, optuna_rows(database, source), directions[0], whole)


def _plain(params: Params) -> Params:
    return {key: stored_forms([value])[0] for key, value in params.items()}
