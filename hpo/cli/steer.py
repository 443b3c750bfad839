"""Steering a study without starting again: `hpo enqueue` and `hpo range`."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hpo.cli import options
from hpo.cli.output import next_step

if TYPE_CHECKING:
    from hpo.storage.study_storage import StudyStorage


def enqueue(
    values: Annotated[
        list[str],
        Argument(metavar="KEY=VALUE...", help="Other keys keep the winner's values so far."),
    ],
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
) -> None:
    """Try this config next, to its last step."""
    from hpo.api.studies import learner_of
    from hpo.runtime import steering
    from hpo.study.overrides import parse_overrides

    given = parse_overrides(values, "", "learning_rate=0.01")
    study = options.find_study(storage, runs, name)
    number, params = steering.enqueue(study, learner_of(study.spec), given)
    print(f"Queued as trial {number} of {study.name}: {json.dumps(params, ensure_ascii=False)}")
    where = options.place_flags(study.database, storage, runs, study.name)
    _say_next(study, where, study.state().budget_spent)


def change_range(
    key: Annotated[str, Argument(help="A key of the space, or a pattern such as '*.momentum'.")],
    low: Annotated[float | None, Option(help="Its new low end.")] = None,
    high: Annotated[float | None, Option(help="Its new high end.")] = None,
    name: options.Name = None,
    storage: options.Storage = None,
    runs: options.Runs = options.RUNS,
) -> None:
    """Widen or narrow a range. The study keeps all that it has learnt."""
    from hpo.api.studies import learner_of
    from hpo.runtime.steering import change_ranges

    study = options.find_study(storage, runs, name)
    before = study.spec.space.dimensions
    for each, span in change_ranges(study, learner_of(study.spec), key, low, high).items():
        print(f"{each}: {span} (it was {before[each]})")
    state = study.state()
    where = options.place_flags(study.database, storage, runs, study.name)
    _say_next(study, where, state.budget_spent or state.begun >= state.target)


def _say_next(study: "StudyStorage", where: str, used_up: bool) -> None:
    if used_up:
        limit = "--budget" if study.state().budget_spent else "--trials"
        next_step(f"the same `hpo launch` with a larger {limit}")
    else:
        next_step(f"hpo status{where}" if study.live_workers() else "the same `hpo launch` again")
