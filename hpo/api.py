"""Launching a study and reading its winner from Python."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpo import exporting, launching
from hpo.storage.address import default_address, parse_address
from hpo.storage.catalogue import open_study
from hpo.storage.database import Database
from hpo.storage.ledger import Ledger
from hpo.study_file import load_study
from oneshot.files import refuse_occupied

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Winner:
    trial: int
    params: dict[str, bool | int | float | str]
    validation_error: float
    ci95: tuple[float, float] | None
    default_error: float | None
    confirmed: bool
    """Whether the finalists have been re-run on fresh seeds."""
    config: str
    """The TOML that `hpo export` writes."""


def launch(
    study: PathLike | None = None,
    *,
    trials: int | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    devices: Sequence[str] = (),
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    images: PathLike | None = None,
    name: str | None = None,
    storage: str | None = None,
    runs: PathLike = "hpo-runs",
    data: PathLike | None = None,
    model: PathLike | None = None,
) -> Winner:
    """Run or resume a study as `hpo launch` does. `model` is a new folder for the weights."""
    if model:
        refuse_occupied(Path(model), "model")
    own = Path(images) if images else None
    source = Path(study or ("images" if own else launching.default_study(devices)[0]))
    flags = {"search.trials": trials, "search.seed": seed}
    overrides = dict(settings or {}) | {key: v for key, v in flags.items() if v is not None}
    definition = load_study(source, overrides, own)
    where = launching.data_path(definition.config, Path(data) if data else None, own)
    crew = launching.local_crew(definition, where, Path(runs), workers, devices)
    with _database(storage, runs) as database:
        ledger = launching.open_for_launch(database, name or source.stem, definition, crew, trials)
        launching.run_crew(ledger, crew, timeout)
        if model:
            agenda = ledger.agenda()
            best = exporting.chosen_trial(ledger, agenda, None)
            exporting.export_model(ledger, agenda, best, Path(runs), where, Path(model))
        return _winner(ledger)


def winner(
    name: str | None = None, *, storage: str | None = None, runs: PathLike = "hpo-runs"
) -> Winner:
    """A stored study's winner so far."""
    with _database(storage, runs) as database:
        return _winner(open_study(database, name, newest=not storage))


def _database(storage: str | None, runs: PathLike) -> closing[Database]:
    address = parse_address(storage) if storage else default_address(Path(runs))
    return closing(Database(address, patience=10.0))


def _winner(ledger: Ledger) -> Winner:
    agenda = ledger.agenda()
    trial, best = exporting.chosen_trial(ledger, agenda, None), agenda.winner
    assert best is not None
    return Winner(
        trial=best.number,
        params=best.params,
        validation_error=best.error.mean,
        ci95=best.error.ci95,
        default_error=best.default_error.mean if best.default_error else None,
        confirmed=best.confirmed,
        config=exporting.exported_config(ledger, agenda, trial),
    )
