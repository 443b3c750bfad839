"""Steering a study without starting again: `hpo enqueue` and `hpo range`."""

import json
from typing import Annotated

from typer import Argument, Option

from hpo.cli import options
from hpo.cli.location import Location
from hpo.cli.output import next_step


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
    study = (at := Location(storage, runs, name)).study
    number, params = steering.enqueue(study, learner_of(study.spec), given)
    print(f"Queued as trial {number} of {study.name}: {json.dumps(params, ensure_ascii=False)}")
    _say_next(at, study.state().budget_spent)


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

    study = (at := Location(storage, runs, name)).study
    before = study.spec.space.dimensions
    for each, span in change_ranges(study, learner_of(study.spec), key, low, high).items():
        print(f"{each}: {span} (it was {before[each]})")
    state = study.state()
    _say_next(at, state.budget_spent or state.begun >= state.target)


def _say_next(at: Location, used_up: bool) -> None:
    if used_up:
        limit = "--budget" if at.study.state().budget_spent else "--trials"
        next_step(f"the same `hpo launch` with a larger {limit}")
    else:
        running = at.study.live_workers()
        next_step(f"hpo status{at.flags}" if running else "the same `hpo launch` again")
