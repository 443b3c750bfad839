"""A study as it is stored: three kinds of JSON document, in attributes of an Optuna study.

hpo:definition  on the study: its spec, and what it was made with
hpo:control     on the study: its limits and winner, what it has learnt, and orders to workers
hpo:trial       on each trial: all that is read back. Optuna's own columns mirror it.

Each document names its format, and one that does not is of format 1. An older document is migrated
as it is read. To change what is stored, raise `FORMAT` and add a migration from the last one.
"""

import html
import json
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import TypeAdapter

from hpo.errors import InputError
from hpo.storage import migrations
from hpo.study.metric import Metric
from hpo.study.space import Params
from hpo.study.spec import InferredSpec, StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Queued, Trial
from hpo.study.trials import Trials
from hpo.study.winner import Winner

FORMAT = 3
DEFINITION, CONTROL, TRIAL = "hpo:definition", "hpo:control", "hpo:trial"
FIRST_NAME = "hpo:first_name"
"""The system attribute of a study that has been renamed. Its files keep that name."""
WINNER = "winner"
"""The user attribute that shows the winner in Optuna and the dashboard."""
QUEUED = "fixed_params"
"""The system attribute in which Optuna's `enqueue_trial` leaves a waiting trial's parameters."""
PREFERRED = "hpo:preferred"
"""Beside it, values that `hpo enqueue` has taken from the winner."""
LAUNCHED = "hpo:launched"
"""A study's system attribute: the last launch's time, the rows by then, and its id."""
SPARE = "hpo:spare"
"""Starts the keys under which a study's companion keeps a copy of its two documents."""
PAUSED = "paused"
"""The user attribute of a paused trial, which Optuna shows as running."""
ETA = "hpo:eta"
"""A study's system attribute: when its launcher expects it to end, by the database's clock."""
CARD = "hpo-winner"
"""The id of the custom plot that names the winner in a plain optuna-dashboard."""
FINALISTS = ".finalists"
"""Ends the name of the Optuna study that holds the finalists' re-runs."""

Document = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class StudyDefinition:
    """Only a launch changes it. With the learner and its data, all that a worker needs."""

    uid: str
    spec: StudySpec
    fingerprint: str
    revision: int
    """The learner's, which changes when the same config would train differently."""
    starts: list[Params]
    """The configs that a study of format 1 or 2 took from an earlier one, and tries first."""
    versions: dict[str, str]
    call: list[str] = field(default_factory=list)
    """A user's command, or their function's name and its script's arguments. It is never run."""
    paths: list[str] = field(default_factory=list)
    """Of the file that named that code: in full, and from a SQLite database's folder."""


_DEFINITION, _INFERRED = TypeAdapter(StudyDefinition), TypeAdapter(InferredSpec)
_STATE, _TRIAL, _WINNER = TypeAdapter(StudyState), TypeAdapter(Trial), TypeAdapter(Winner)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name a failure to decode a study's documents, which a disk or a hand may have changed."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"What is stored of study {name!r} is damaged ({type(error).__name__}): "
            "restore the database from a backup, or launch under another --name."
        ) from error


def format_of(stored: Mapping[str, Any]) -> int:
    if type(version := stored.get("format", 1)) is not int or version < 1:
        raise ValueError(f"{version!r} is no format")
    return version


def refuse_newer(what: str, stored: Document) -> None:
    if format_of(stored) > FORMAT:
        needed = stored.get("versions", {}).get("hpo")
        raise InputError(
            f"{what} has format {format_of(stored)} and this version reads up to {FORMAT}: "
            f"upgrade {f'to hpo {needed}' if needed else 'hpo'}."
        )


def with_uid(definition: Document, control: Document, uid: str) -> dict[str, Document]:
    """The two documents of a copy, by their keys, each in the format that it had."""
    key = "uid" if control["uid"] else "study"
    return {DEFINITION: definition | {"uid": uid}, CONTROL: control | {key: uid}}


def encode_definition(definition: StudyDefinition) -> Document:
    return {"format": FORMAT, **_DEFINITION.dump_python(definition, by_alias=True)}


def decode_definition(name: str, stored: Document) -> StudyDefinition:
    refuse_newer(f"Study {name!r}", stored)
    return _decoded(_DEFINITION, migrations.definition(stored, format_of(stored)))


def encode_control(state: StudyState, inferred: InferredSpec, uid: str) -> Document:
    control = _STATE.dump_python(state, by_alias=True, exclude={"trials", "reruns", "queue"})
    # A worker of format 1 leaves when `uid` is not its study's, so none goes on after an upgrade.
    return {"format": FORMAT, "study": uid, "uid": None, **control, "learnt": inferred.model_dump()}


def decode_control(
    stored: Document, trials: Trials, reruns: Trials, queue: list[Queued]
) -> StudyState:
    return replace(_decoded(_STATE, stored | {"trials": trials, "reruns": reruns}), queue=queue)


def decode_inferred(stored: Document) -> InferredSpec:
    return _decoded(_INFERRED, stored)


def encode_trial(trial: Trial) -> Document:
    return {"format": FORMAT, **_TRIAL.dump_python(trial, by_alias=True)}


def decode_trial(stored: Document) -> Trial:
    refuse_newer("A trial of the study", stored)
    return _decoded(_TRIAL, migrations.trial(stored, format_of(stored)))


def winner_attribute(winner: Winner, key: str, uid: str) -> Document:
    """The winner as Optuna and the dashboard show it, with `key` as the name of its value."""
    names = {"value": key, "default_value": f"default_{key}"}
    fields = _WINNER.dump_python(winner, by_alias=True) | {"study": uid}
    return {names.get(name, name): value for name, value in fields.items()}


def card_attribute(text: str) -> Document:
    """The system attribute that holds `CARD`. The dashboard reads a plot in pieces, from 0 up."""
    lines = "<br>".join(html.escape(line, False) for line in textwrap.wrap(text[:1000], 60))
    hidden, note = {"visible": False}, {"text": lines, "showarrow": False, "align": "left"}
    plot = {"data": [], "layout": {"xaxis": hidden, "yaxis": hidden, "annotations": [note]}}
    return {f"dashboard:plot_data:{CARD}:0": json.dumps(plot)}


def user_attributes(trial: Trial, metric: Metric) -> Document:
    """What Optuna and the dashboard show beside a trial that has ended."""
    facts = {"stop": trial.stop, f"{metric.step}s": trial.step, "cost": trial.cost}
    facts |= {"seed": trial.seed, "seconds": round(trial.seconds, 2), "config": trial.config_id}
    failure = {"detail": trial.detail, "traceback": trial.traceback}
    return facts | trial.environment | {key: text for key, text in failure.items() if text}


def _decoded(adapter: TypeAdapter[T], stored: Document) -> T:
    return adapter.validate_python(stored, strict=False, extra="ignore")
