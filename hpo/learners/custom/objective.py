"""A Python objective as a learner. It runs in a process of its own, which serves many trials."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from hpo.errors import InputError
from hpo.learners.base import Job, LostError, Resources, TrialError
from hpo.learners.custom import checkpoints
from hpo.learners.custom.base import CustomLearner, environment
from hpo.learners.custom.process import POLL_SECONDS, ProcessGroup
from hpo.learners.custom.source import Source
from hpo.learners.custom.suggestions import suggestion
from hpo.learners.interpreter import python_path
from hpo.study.spec import StudySpec
from hpo.study.trial import Annotation, Environment, Report

PAUSE_SECONDS = 2.0  # how long a trial that can be saved is given to reach its next report
SEVERAL = "hpo optimises one objective at a time: combine them into one value."


class ObjectiveLearner(CustomLearner):
    stops_itself = True

    def __init__(self, spec: StudySpec, source: Source) -> None:
        super().__init__(spec, source.label)
        self.source, self.folder = source, Path.cwd()
        self._process: ObjectiveProcess | None = None

    def fingerprint(self, resources: Resources | None) -> str:
        return self.source.digest()

    def has_checkpoint(self, checkpoint: Path) -> bool:
        return checkpoints.latest(checkpoint)[0] is not None

    def start(self, job: Job) -> "ObjectiveRun":
        return ObjectiveRun(self, job)

    def process(self, job: Job) -> "ObjectiveProcess":
        if self._process and self._process.threads != job.resources.threads:
            self.close()  # libraries read their thread count once
        if self._process is None:
            self._process = ObjectiveProcess(self.source, self.folder, job)
            self._process.wait_until_loaded()
        self._process.group.log = job.log
        self._process.group.tail.clear()
        return self._process

    def cleanup(self) -> None:
        """After anything but a clean end, the next trial gets a new process."""
        if self._process and not self._process.idle:
            self.close()

    def close(self) -> None:
        if self._process:
            self._process.group.stop()
            self._process.connection.close()
        self._process = None


class ObjectiveProcess:
    def __init__(self, source: Source, folder: Path, job: Job) -> None:
        self.source, self.code, self.idle = source, source.digest(), False
        self.threads = job.resources.threads
        self.connection, theirs = Pipe()
        module = "hpo.learners.custom.objective_process"
        with theirs:
            self.group = ProcessGroup(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                environment(job.resources) | python_path(),
                folder if folder.is_dir() else None,  # as it may not be, on a cluster
                job.log,
                [theirs.fileno()],
            )
        self.send(source)

    def wait_until_loaded(self) -> None:
        match self.receive():
            case ("raised", line, trace):
                raise InputError(f"Loading {self.source.label} raised {line}\n{trace}")
            case ("loaded", False):
                raise InputError(f"{self.source.label} is not a function: name one that is.")

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # the next `receive` says why
            self.connection.send(message)

    def receive(self, give_up: Callable[[], bool] = lambda: False) -> Any:
        """The next message, or None once `give_up()` is true."""
        while not give_up():
            self.group.read(POLL_SECONDS, self.connection.fileno())
            # A child that the objective forked may hold the connection open after its death.
            ended = self.group.process.poll() is not None
            try:
                if self.connection.poll():
                    if (message := self.connection.recv()) == ("terminated",):
                        raise LostError("the objective's process was sent SIGTERM")
                    return message
            except (EOFError, ConnectionError):
                ended = True
            if ended:
                self.group.stop()
                raise self.group.failure("the objective's process")
        return None


class ObjectiveRun:
    def __init__(self, learner: ObjectiveLearner, job: Job) -> None:
        self.learner, self.job, self.process = learner, job, learner.process(job)
        self.environment: Environment = {
            "device": job.resources.device,
            "threads": job.resources.threads,
            "code": self.process.code,
        }
        self.reported, self.resumable = False, job.checkpoint.exists()
        self.saveable: int | None = None
        """The step of a report that is waiting for its answer, and that came with `save=`."""
        self.pending: Any = None
        self.pause: Callable[[], bool] = lambda: False

    @property
    def can_save(self) -> bool:
        return self.saveable is not None

    @property
    def can_resume(self) -> bool:
        return self.resumable

    def reports(self, pause: Callable[[], bool]) -> Iterator[Report | Annotation]:
        self.pause = pause
        resumed = checkpoints.latest(self.job.checkpoint)[0]
        try:
            yield from self._attempt(pause)
        except TrialError as error:
            if not resumed or self.reported or error.stop != "error":
                raise
            # The checkpoint may be at fault and not the config, so it costs only a retraining.
            self.job.log(f"it starts again, since on resuming {error}\n{error.traceback}")
            shutil.rmtree(self.job.checkpoint, ignore_errors=True)
            self.learner.close()
            self.process = self.learner.process(self.job)
            yield from self._attempt(pause)

    def save(self) -> None:
        step, self.saveable = self.saveable, None
        if step is None or step <= checkpoints.latest(self.job.checkpoint)[1]:
            return
        with suppress(InterruptedError), checkpoints.saving(self.job.checkpoint, step) as folder:
            self.process.send(folder)
            while (message := self.process.receive(self._never))[0] == "attribute":
                self.process.send(None)
            if message[0] != "saved":  # `save` raised, and the objective has gone on from there
                self.pending = message
                raise InterruptedError
            if message[1]:
                raise message[1]

    def _never(self) -> bool:
        """A pause waits for a checkpoint to be written, but asking enforces the time limit."""
        self.pause()
        return False

    def _attempt(self, pause: Callable[[], bool]) -> Iterator[Report | Annotation]:
        job, process, paused = self.job, self.process, None

        def give_up() -> bool:
            nonlocal paused
            paused = paused or (time.monotonic() if pause() else None)
            grace = PAUSE_SECONDS if self.resumable else 0
            return paused is not None and time.monotonic() - paused >= grace

        folder, step = checkpoints.latest(job.checkpoint)
        if folder:
            job.log(f"resumed at step {step}")
        process.idle = False
        process.send((job.number, job.seed, folder, step))
        while message := self.pending or process.receive(give_up):
            self.pending = None
            match message:
                case ("suggest", name, distribution):
                    value, distribution = suggestion(self.learner.spec, job, name, distribution)
                    process.send(value)
                    yield Annotation(params={name: (value, distribution)})
                case ("attribute", key, value):
                    process.send(None)
                    yield Annotation(attributes={key: value})
                case ("study",):
                    study = job.study()
                    process.send((study.study_name, study.direction, study.trials))
                case ("stop",):
                    job.stop_study()
                    process.send(None)
                case ("report", step, value, has_save):
                    self.reported, self.resumable = True, self.resumable or has_save
                    # An objective that resumed at its last step would have nothing to return.
                    self.saveable = step if has_save and step != self.learner.spec.steps else None
                    yield Report(step, value)
                    if pause():
                        return  # with the objective still waiting, so that it can be saved
                    self.saveable = None
                    if self.pending is None:
                        process.send(job.should_stop())
                case _:
                    process.group.drain()
                    yield self._end(message)
                    return

    def _end(self, message: tuple[Any, ...]) -> Report:
        match message:
            case ("returned", value):
                self.process.idle = True
                return Report(None, value, stop="budget")
            case ("pruned", has_children):
                self.process.idle = not has_children
                return Report(None, None, stop="pruned")
            case ("several", count):
                raise InputError(f"The objective returned {count} values, and {SEVERAL}")
            case ("no number", shown):
                raise TrialError("error", f"the objective returned {shown}, which is not a number")
        _, line, trace = message
        raise TrialError("error", f"the objective raised {line}", trace)
