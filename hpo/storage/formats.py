"""A study as it is stored: three kinds of JSON document, in attributes of an Optuna study.

hpo:definition  on the study: its spec, and what it was made with
hpo:control     on the study: its limits and winner, what it has learnt, and orders to workers
hpo:trial       on each trial: all that is read back. Optuna's own columns mirror it.

Each document names its format, and one that does not is of format 1. An older document is migrated
as it is read. To change what is stored, raise `FORMAT` and add a migration from the last one.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from hpo.errors import InputError
from hpo.storage import format1
from hpo.study.metric import Metric
from hpo.study.space import Belief, Choice, Dimension, Params, Range, Space, Stage
from hpo.study.spec import Learnt, Search, StudySpec
from hpo.study.state import StudyState
from hpo.study.trial import Queued, Trial
from hpo.study.winner import Estimate, Winner
from hpo.tables import Layout

FORMAT = 2
DEFINITION, CONTROL, TRIAL = "hpo:definition", "hpo:control", "hpo:trial"
FIRST_NAME = "hpo:first_name"
"""The system attribute of a study that has been renamed. Its files keep that name."""
WINNER = "winner"
"""The user attribute that shows the winner in Optuna and the dashboard."""
QUEUED = "fixed_params"
"""The system attribute in which Optuna's `enqueue_trial` leaves a waiting trial's parameters."""
PAUSED = "paused"
"""The user attribute of a paused trial, which Optuna shows as waiting."""
FINALISTS = ".finalists"
"""Ends the name of the Optuna study that holds the finalists' re-runs."""

Document = dict[str, Any]


@dataclass(frozen=True)
class StudyDefinition:
    """Fixed when the study is created. With the learner and its data, all that a worker needs."""

    uid: str
    spec: StudySpec
    fingerprint: str
    revision: int
    """The learner's, which changes when the same config would train differently."""
    starts: list[Params]
    versions: dict[str, str]


_DEFINITION = Layout(StudyDefinition, "uid fingerprint revision starts versions")
_SPEC = Layout(StudySpec, "learner settings request description steps baseline isolated rules")
_METRIC = Layout(Metric, "name key direction bounds percent step cost task")
_SEARCH = Layout(
    Search,
    "trials budget trial_timeout seed sampler pruner rungs keep checkpoints finalists reruns",
)
_SPACE = Layout(Space, "ties families structural conditions fixed open")
_STAGE = Layout(Stage, "grid vary trials must_lead")
_BELIEF = Layout(Belief, "value spread")
_LEARNT = Layout(Learnt, "steps")
_RANGE = Layout(Range, "low high step spacing knee prior spread")
_CHOICE = Layout(Choice, "choices prior spread")
_CONTROL = Layout(StudyState, "target closed stops budget trial_timeout")
_WINNER = Layout(Winner, "number params confirmed step", ordinal="config_id")
_ESTIMATE = Layout(Estimate, "mean ci95")
_TRIAL = Layout(
    Trial,
    "number state rerun params proposal seed attempt worker checkpoint first_step step rungs value "
    "stop detail traceback cost seconds queued begun_then begun_at_end redone best",
    ordinal="config_id",
    conditions="environment",
)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Around the decoding of a study's documents, which a disk or a hand may have changed."""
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
    key = "uid" if format_of(control) == 1 else "study"
    return {DEFINITION: definition | {"uid": uid}, CONTROL: control | {key: uid}}


def encode_definition(definition: StudyDefinition) -> Document:
    spec = definition.spec
    priors = {key: _BELIEF.write(each) for key, each in spec.space.priors.items()}
    parts = {
        "metric": _METRIC.write(spec.metric),
        "search": _SEARCH.write(spec.search),
        "space": _SPACE.write(spec.space)
        | _encode_dimensions(spec.space.dimensions)
        | {"priors": priors, "stages": list(map(_STAGE.write, spec.space.stages))},
    }
    return {"format": FORMAT, **_DEFINITION.write(definition), "spec": _SPEC.write(spec) | parts}


def decode_definition(name: str, stored: Document) -> StudyDefinition:
    refuse_newer(f"Study {name!r}", stored)
    stored = format1.definition(stored) if format_of(stored) == 1 else stored
    spec, metric = stored["spec"], stored["spec"]["metric"]
    dimensions = _decode_dimensions(spec["space"])
    priors = {key: _BELIEF.read(each) for key, each in spec["space"]["priors"].items()}
    stages = list(map(_STAGE.read, spec["space"].get("stages", [])))
    parts = {
        "metric": _METRIC.read(metric, bounds=_pair(metric["bounds"])),
        "search": _SEARCH.read(spec["search"]),
        "space": _SPACE.read(spec["space"], dimensions=dimensions, priors=priors, stages=stages),
    }
    return _DEFINITION.read(stored, spec=_SPEC.read(spec, **parts))


def encode_control(state: StudyState, learnt: Learnt, uid: str, version: int) -> Document:
    """A study that is still in format 1 can be told to stop without being upgraded."""
    if version == 1:
        return _CONTROL.write(state) | {"uid": uid}
    winner = state.winner and encode_winner(state.winner, "value")
    found = _LEARNT.write(learnt) | _encode_dimensions(learnt.dimensions)
    found["ranges"] = {key: _RANGE.write(each) for key, each in learnt.ranges.items()}
    # A worker of format 1 leaves when `uid` is not its study's, so none goes on after an upgrade.
    identity = {"format": FORMAT, "study": uid, "uid": None}
    return (
        identity
        | _CONTROL.write(state)
        | {"horizon": state.horizon, "winner": winner, "learnt": found}
    )


def decode_learnt(stored: Document) -> Learnt:
    """`stored` is the control document's `learnt`."""
    ranges = {key: _RANGE.read(each) for key, each in stored.get("ranges", {}).items()}
    return _LEARNT.read(stored, dimensions=_decode_dimensions(stored), ranges=ranges)


def control_uid(stored: Document) -> str:
    return str(stored["uid"] or stored["study"])


def decode_control(
    stored: Document, trials: list[Trial], reruns: list[Trial], queue: list[Queued]
) -> StudyState:
    winner = stored["winner"] and _decode_winner(stored["winner"])
    rows = {"trials": trials, "reruns": reruns, "queue": queue}
    return _CONTROL.read(stored, winner=winner, horizon=stored.get("horizon"), **rows)


def encode_winner(winner: Winner, key: str) -> Document:
    """`key` is what the value is called."""
    estimates = {key: winner.value, f"default_{key}": winner.baseline, "gain": winner.gain}
    return _WINNER.write(winner) | {k: e and _ESTIMATE.write(e) for k, e in estimates.items()}


def encode_trial(trial: Trial) -> Document:
    return {"format": FORMAT, **_TRIAL.write(trial)}


def decode_trial(stored: Document) -> Trial:
    refuse_newer("A trial of the study", stored)
    stored = format1.trial(stored) if format_of(stored) == 1 else stored
    tuples = {key: tuple(stored.get(key, ())) for key in ("rungs", "begun_then")}
    return _TRIAL.read(stored, **tuples)


def user_attributes(trial: Trial, metric: Metric) -> Document:
    """What Optuna and the dashboard show beside a trial that has ended."""
    facts = {"stop": trial.stop, f"{metric.step}s": trial.step, "cost": trial.cost}
    facts |= {"seed": trial.seed, "seconds": round(trial.seconds, 2), "config": trial.config_id}
    failure = {"detail": trial.detail, "traceback": trial.traceback}
    return facts | trial.environment | {key: text for key, text in failure.items() if text}


def _encode_dimensions(dimensions: Mapping[str, Dimension]) -> Document:
    return {
        "dimensions": {
            key: _CHOICE.write(each) if isinstance(each, Choice) else _RANGE.write(each)
            for key, each in dimensions.items()
        }
    }


def _decode_dimensions(stored: Document) -> dict[str, Dimension]:
    return {
        key: _CHOICE.read(each) if "choices" in each else _RANGE.read(each)
        for key, each in stored["dimensions"].items()
    }


def _decode_winner(stored: Document) -> Winner:
    value, baseline, gain = (
        each and _ESTIMATE.read(each, ci95=_pair(each["ci95"]))
        for each in (stored["value"], stored["default_value"], stored["gain"])
    )
    return _WINNER.read(stored, value=value, baseline=baseline, gain=gain)


def _pair(stored: list[float] | None) -> tuple[float, float] | None:
    return (stored[0], stored[1]) if stored else None
