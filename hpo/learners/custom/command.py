"""A command as a learner. It gets `--KEY VALUE` arguments, and reports by printing a line."""

import json
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from shlex import join

import numpy as np

from hpo.errors import InputError
from hpo.learners.base import Job, Resources, TrialError
from hpo.learners.custom.base import CustomLearner, digest, environment
from hpo.learners.custom.process import POLL_SECONDS, ProcessGroup
from hpo.study.space import Value
from hpo.study.spec import StudySpec
from hpo.study.trial import MAX_STEP, Environment, Report

PREFIX = "hpo:"
EXAMPLE = 'hpo: {"step": 3, "value": 0.41}'
MARKER = "report"
MAX_SCRIPT_BYTES = 10**6  # a larger file among the arguments is data, and not part of the code


class CommandLearner(CustomLearner):
    def __init__(self, spec: StudySpec, command: Sequence[str], folder: Path) -> None:
        """The command runs in `folder`."""
        super().__init__(spec, join(command))
        self.command, self.folder = command, folder.resolve()
        self._run: CommandRun | None = None

    def fingerprint(self, resources: Resources | None) -> str:
        program = self.command[0]
        if not shutil.which(self.folder / program if "/" in program else program):
            raise InputError(
                f"The command's program {program!r} is not on PATH or is not executable: "
                "check `command` in the study file."
            )
        scripts = []
        for argument in self.command:
            with suppress(OSError):
                file = self.folder / argument
                if file.is_file() and file.stat().st_size <= MAX_SCRIPT_BYTES:
                    scripts.append(file)
        return digest([self.label.encode(), *scripts])

    def has_checkpoint(self, checkpoint: Path) -> bool:
        return (checkpoint / MARKER).exists()

    def start(self, job: Job) -> "CommandRun":
        pairs = ((f"--{key}", _argument(value)) for key, value in self.values(job.params).items())
        arguments = [*self.command, *(part for pair in pairs for part in pair)]
        self._run = CommandRun(arguments, self.folder, job, self.spec.steps)
        return self._run

    def cleanup(self) -> None:
        if self._run:
            self._run.group.stop()
        self._run = None


class CommandRun:
    """The checkpoint is a folder that the command fills, and beside it the last line reported."""

    can_save = False

    def __init__(self, arguments: Sequence[str], folder: Path, job: Job, steps: int | None) -> None:
        self.arguments, self.folder, self.job, self.steps = arguments, folder, job, steps
        self.files, self.marker = job.checkpoint / "files", job.checkpoint / MARKER
        self.environment: Environment = {"device": job.resources.device}
        self.environment["threads"] = job.resources.threads
        self.last: Report | None = None
        with suppress(OSError, TrialError):
            self.last = parse_report(self.marker.read_text(encoding="utf-8"))
            job.log(f"resumed at step {self.last.step}")
        self._start()

    @property
    def can_resume(self) -> bool:
        return self.marker.exists()

    def _start(self) -> None:
        arguments, folder, job = self.arguments, self.folder, self.job
        if self.last is None:
            shutil.rmtree(job.checkpoint, ignore_errors=True)
        with suppress(OSError):  # with a full disk, a command that saves nothing can still run
            self.files.mkdir(parents=True, exist_ok=True)
        variables = environment(job.resources) | {
            "HPO_SEED": str(job.seed),
            "HPO_CHECKPOINT": str(self.files),
            "HPO_STEP": str(self.last.step if self.last else 0),
            "HPO_TRIAL": str(job.number),
        }
        try:
            self.group = ProcessGroup(arguments, variables, folder, job.log)
        except OSError as error:
            raise InputError(
                f"The command {arguments[0]!r} cannot be started ({error.strerror}): a script "
                "needs a #! line, or its interpreter before it in `command`."
            ) from None

    def reports(self, pause: Callable[[], bool]) -> Iterator[Report]:
        yield from filter(None, [resumed := self.last])
        try:
            yield from self._attempt(pause)
        except TrialError as error:
            if resumed is None or self.last is not resumed or error.stop != "error":
                raise
            # The checkpoint may be at fault and not the config, so it costs only a retraining.
            self.job.log(f"it starts again, since on resuming {error}\n{error.traceback}")
            self.group.stop()
            self.last = None
            self._start()
            yield from self._attempt(pause)

    def _attempt(self, pause: Callable[[], bool]) -> Iterator[Report]:
        final, ended, resumed = None, False, self.last
        while not ended:
            if pause():
                return
            ended = self.group.process.poll() is not None
            for line in self.group.drain() if ended else self.group.read(POLL_SECONDS):
                if not (line := line.strip()).startswith(PREFIX):
                    continue
                if (report := parse_report(line)).step is None:
                    final = report.value
                else:
                    self._mark(line)
                    yield report
                    self.last = report
        if self.group.process.returncode:
            raise self.group.failure("the command")
        silent = final is None and self.last is resumed
        if silent and resumed and (resumed.step or 0) < (self.steps or 0):
            raise TrialError("error", "the command printed nothing more")
        if final is None and self.last is None:
            detail = f"the command printed no value: have it print a line such as {EXAMPLE}"
            raise TrialError("error", detail, "\n".join(self.group.tail))
        if final is None:  # it may have left early, on a signal that is also on its way to us
            time.sleep(POLL_SECONDS)
            if pause():
                return
        yield Report(None, final, stop="budget")

    def save(self) -> None:
        """The command saves when it likes."""

    def _mark(self, line: str) -> None:
        """Record that whatever the command has saved so far belongs to this line's step."""
        with suppress(OSError):
            if any(self.files.iterdir()):
                (draft := self.marker.with_suffix(".draft")).write_text(line, encoding="utf-8")
                draft.replace(self.marker)


def parse_report(line: str) -> Report:
    def refuse(cause: str) -> TrialError:
        return TrialError("error", f"the command printed {line[:200]!r}, {cause}, as in {EXAMPLE}")

    try:
        fields = json.loads(line.removeprefix(PREFIX), parse_int=float)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise refuse("which needs a JSON object")
    step, value = fields.pop("step", None), fields.pop("value", None)
    if fields:
        raise refuse(f"where {next(iter(fields))!r} should be step or value")
    if type(value) is not float:
        raise refuse("whose value must be one number")
    if step is not None and not (type(step) is float and 0 <= step <= MAX_STEP and step % 1 == 0):
        raise refuse("whose step must be a whole number from 0")
    return Report(None if step is None else int(step), value)


def _argument(value: Value) -> str:
    """The value as an argument. A float has no exponent, since -1e-05 looks like an option."""
    if isinstance(value, float):
        return np.format_float_positional(value, trim="0")
    return value if isinstance(value, str) else json.dumps(value)
