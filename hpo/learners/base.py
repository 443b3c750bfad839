"""The seam between the search and what it tunes: parameters go in, and reports come out."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import tomlkit

from hpo.errors import InputError
from hpo.gpus import Gpu
from hpo.study.space import Params, Range
from hpo.study.spec import InferredSpec, StudySpec
from hpo.study.trial import Annotation, Environment, Report, Stop, Trial

CALLER = "caller"
"""The device of a worker whose objective runs in the process that launched it."""


@dataclass(frozen=True)
class Resources:
    """What one worker trains with."""

    device: str = "cpu"
    threads: int = 1
    flexible: bool = False
    """If so, `threads` is the most, and it takes fewer while other programs use the cores."""


@dataclass(frozen=True)
class Job:
    params: Params
    seed: int
    checkpoint: Path
    """Where to save. If something is there already, the trial goes on from it."""
    resources: Resources = Resources()
    log: Callable[[str], None] = lambda _: None
    number: int = 0
    config_id: int = 0
    worker: int = 0
    """Which of its launcher's workers runs it."""
    row: "Row | None" = None
    """For a learner whose code talks to Optuna."""


@dataclass(frozen=True)
class Row:
    """A trial's place in its Optuna study, and the ways to reach both."""

    study: str
    trial_id: int
    is_trial: bool
    """Else it is a finalist's run, in the study's companion."""
    is_blank: bool
    """Nothing has been stored in it yet."""
    params: Params
    """Those that it has been given already."""
    inferred: InferredSpec
    call: Callable[..., Any]
    """Runs the method of Optuna's storage that it is given the name of."""
    stop: Callable[[], Stop | None]
    """Whether the trial has been "pruned" or "paused"."""
    stop_study: Callable[[], None]
    """Let the trials that have begun be the last."""


class TrialError(Exception):
    """The config has failed, and would fail again. After any other error it is tried again."""

    def __init__(self, stop: Stop, detail: str, traceback: str = "") -> None:
        super().__init__(detail)
        self.stop: Stop = stop
        self.traceback = traceback


class LostError(Exception):
    """Something outside the trial has ended it, such as a signal."""


class Run(Protocol):
    environment: Environment
    """What else its result depends on, such as the device."""

    @property
    def can_save(self) -> bool:
        """Whether `save` would do anything now."""

    @property
    def can_resume(self) -> bool:
        """Whether it could go on from a checkpoint, were it paused now."""

    def reports(self, pause: Callable[[], bool]) -> Iterator[Report | Annotation]:
        """Train, until a report with a `stop`, or until `pause()` is true.

        A run that was resumed gives its checkpoint's last report again, in case that was lost.
        """

    def save(self) -> None:
        """Write the checkpoint, atomically."""


class Learner:
    """Only `start` must be overridden. A learner is pickled for each worker before it has run.

    As it stands it trains nothing, and serves to look at a study whose learner is not at hand.
    """

    revision = 1
    """Raised whenever a config would train differently, so that no study mixes the two ways."""
    stops_itself = False
    """A pruned trial is not dropped, but told through `Row.stop`, and may go on."""
    has_sampler = has_pruner = expects_failures = False
    """What its user has brought along from Optuna: `sampler`, `pruner` and `catch`."""
    call: Sequence[str] = ()
    """How a user's code is run, which tells one study of it from another."""
    file: Path | None = None
    """What named that code."""
    checkpoint_suffix = ""
    saves_models = False
    """Whether a checkpoint holds a model that `hpo` can use."""
    size_label = "Size"
    packages: Sequence[str] = ()
    """Those whose versions are stored with a study."""
    worker_bytes = 100 * 10**6
    """The host's memory that a worker takes before it trains anything."""

    def __init__(self, spec: StudySpec) -> None:
        self.spec = spec

    def start(self, job: Job) -> Run:
        raise InputError(
            f"The study's learner is {self.spec.learner!r}, which this command cannot run: "
            "start its workers as it was launched."
        )

    def cleanup(self) -> None:
        """Give back what the last run held."""

    def after_trial(self, launch: str) -> bool:
        """Whether the worker may go on. The ids of its launch's workers start with `launch`."""
        return True

    def close(self) -> None:
        """The worker is leaving."""
        self.cleanup()

    def fingerprint(self, resources: Resources | None) -> str:
        """Load the data, refuse what cannot be trained with `resources`, and identify the data.

        There are no resources where the training is done by another machine, or is over.
        """
        return ""

    def has_checkpoint(self, checkpoint: Path) -> bool:
        return checkpoint.exists()

    def check_range(self, key: str, span: Range) -> None:
        """Refuse a range whose ends cannot be trained."""

    def is_feasible(self, params: Params) -> bool:
        return True

    def size(self, params: Params) -> float | None:
        """What it costs to use the trained model."""
        return None

    def costs(self, params: Params) -> dict[str, float]:
        """What a config costs to use, by the key of any objective that this spares learning."""
        return {}

    def measures(self, params: Params) -> dict[str, float]:
        """Columns for the CSV, such as the model's size."""
        return {}

    def devices(self, wanted: Sequence[str]) -> dict[str, Gpu | None]:
        """The devices to train on, by name, with None for the CPU."""
        if unknown := set(wanted) - {"cpu"}:
            raise InputError(f"There is no device {unknown.pop()!r} for this learner: use cpu.")
        return {"cpu": None}

    def training_bytes(self, params: Params) -> int | None:
        """The memory that a training takes on its device. With none, a GPU gets one worker."""
        return None

    def values(self, params: Params) -> Params:
        """The whole config that `params` stand for."""
        space = self.spec.space
        values = space.with_ties(params, space.fixed)
        return values | {key: value for key, value in space.fixed.items() if key not in values}

    def config_text(self, trial: Trial, header: Sequence[str], origin: Mapping[str, Any]) -> str:
        """The TOML that `hpo export` writes, under the comment lines of `header`."""
        values = self.values(trial.params)
        lacking = {k: v for k, v in values.items() if "null" in json.dumps(v) and v != str(v)}
        unset = [f"{key!r} is {value}, which TOML lacks." for key, value in lacking.items()]
        table = tomlkit.dumps({key: value for key, value in values.items() if key not in lacking})
        header = header or [f"Exported by hpo: trial {trial.number}."]
        return "".join(f"# {line}\n" for line in (*header, *unset)) + table

    def core_hours(self) -> float:
        """About how long a whole trial takes on one CPU core, or 0 if that is not known."""
        return 0

    def save_model(self, trial: Trial, checkpoint: Path, folder: Path, device: str | None) -> bool:
        """Save what the trial trained, or say that the checkpoint is not of its end."""
        return False

    def train_model(self, trial: Trial, folder: Path, device: str | None) -> None:
        """Train a complete trial again and save it. A learner that `saves_models` can."""
        raise NotImplementedError


Learners = Callable[[StudySpec], Learner]
