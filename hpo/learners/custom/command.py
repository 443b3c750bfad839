"""A command as a learner. It gets `--KEY VALUE` arguments, and reports by printing a line."""

import json
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from shlex import join
from typing import NamedTuple

import numpy as np

from hpo.errors import InputError
from hpo.learners.base import Job, Resources, TrialError
from hpo.learners.custom.base import CustomLearner, digest, environment
from hpo.learners.custom.checkpoints import FILES
from hpo.learners.custom.process import POLL_SECONDS, ProcessGroup, program
from hpo.learners.custom.resuming import ResumingRun
from hpo.study.space import Value
from hpo.study.spec import StudySpec
from hpo.study.trial import CONSTRAINT, MAX_STEP, Annotation, Report

PREFIX = "hpo:"
REPORT = re.compile(r"(?:^\s*hpo:|hpo:(?=\s*\{)).*?(?=hpo:\s*\{|$)")
"""A report may follow a line that was left unended, such as a progress bar."""
_JSON = json.JSONDecoder(parse_int=float)
EXAMPLE = 'hpo: {"step": 3, "value": 0.41}'
MARKER = "report"
MAX_SCRIPT_BYTES = 10**6  # a larger file among the arguments is data, and not part of the code


class Line(NamedTuple):
    report: Report
    constraints: dict[str, float]


class CommandLearner(CustomLearner):
    def __init__(self, spec: StudySpec, command: Sequence[str], file: Path) -> None:
        """The command runs in the folder of its study `file`."""
        super().__init__(spec, join(command))
        self.call, self.file, self.folder = command, file.resolve(), file.parent.resolve()
        self._run: CommandRun | None = None

    def fingerprint(self, resources: Resources | None) -> str:
        program = self.call[0]
        if not shutil.which(self.folder / program if "/" in program else program):
            raise InputError(
                f"The command's program {program!r} is not on PATH or is not executable: "
                "check `command` in the study file."
            )
        scripts = []
        for argument in self.call:
            with suppress(OSError):
                file = self.folder / argument
                if file.is_file() and file.stat().st_size <= MAX_SCRIPT_BYTES:
                    scripts.append(file)
        return digest([self.label.encode(), *scripts])

    def has_checkpoint(self, checkpoint: Path) -> bool:
        return (checkpoint / MARKER).exists()

    def start(self, job: Job) -> "CommandRun":
        pairs = ((f"--{key}", _argument(value)) for key, value in self.values(job.params).items())
        arguments = [*self.call, *(part for pair in pairs for part in pair)]
        self._run = CommandRun(arguments, self.folder, job, self.spec)
        return self._run

    def cleanup(self) -> None:
        if self._run:
            self._run.abandon()
        self._run = None


class CommandRun(ResumingRun):
    """The checkpoint is a folder that the command fills, and beside it the last line reported."""

    can_save = False

    def __init__(self, arguments: Sequence[str], folder: Path, job: Job, spec: StudySpec) -> None:
        super().__init__(job)
        self.arguments, self.folder, self.spec = arguments, folder, spec
        self.files, self.marker = job.checkpoint / FILES, job.checkpoint / MARKER
        self.group: ProcessGroup | None = None

    @property
    def can_resume(self) -> bool:
        return self.marker.exists()

    def _saved(self) -> Line | None:
        with suppress(OSError, ValueError, TrialError):
            return parse_report(self.marker.read_text(encoding="utf-8"))
        return None

    def _saved_step(self) -> int | None:
        return saved.report.step if (saved := self._saved()) else None

    def abandon(self) -> None:
        if self.group:
            self.group.stop()
        self.group = None

    def _start(self, saved: Report | None) -> ProcessGroup:
        job = self.job
        if saved is None:
            shutil.rmtree(job.checkpoint, ignore_errors=True)
        with suppress(OSError):  # with a full disk, a command that saves nothing can still run
            self.files.mkdir(parents=True, exist_ok=True)
        variables = environment(job.resources) | {
            "HPO_SEED": str(job.seed),
            "HPO_CHECKPOINT": str(self.files),
            "HPO_STEP": str(saved.step if saved else 0),
            "HPO_TRIAL": str(job.number),
        }
        try:
            return ProcessGroup(program(self.arguments, variables, self.folder), job.log)
        except OSError as error:
            raise InputError(
                f"The command {self.arguments[0]!r} cannot be started ({error.strerror}): a script "
                "needs a #! line, or its interpreter before it in `command`."
            ) from None

    def _attempt(self, pause: Callable[[], bool]) -> Iterator[Report | Annotation]:
        last, constraints = self._saved() or (None, {})
        self.group = group = self._start(last)
        yield from filter(None, [last])
        final, ended = None, False
        while not ended:
            if pause():
                return
            ended = group.process.poll() is not None
            lines = group.drain() if ended else group.read(POLL_SECONDS)
            for text in (found for line in lines for found in REPORT.findall(line)):
                report, given = parse_report(text)
                if report.others:
                    self.spec.check_count(1 + len(report.others), "The command printed")
                # One that still changes from step to step may be met by the end.
                if steady := {k: v for k, v in given.items() if constraints.get(k) == v}:
                    yield _constrained(steady)
                constraints = constraints | given
                if report.step is None:
                    final = report
                    continue
                if last is None or (last.step or 0) < report.step:
                    self._mark(text, report.step)
                yield (last := report)
        if group.process.returncode:
            raise group.failure("the command")
        if (ending := final or last) is None:
            detail = f"the command printed no value: have it print a line such as {EXAMPLE}"
            raise TrialError("error", detail, "\n".join(group.tail))
        if final is None:  # it may have left early, on a signal that is also on its way to us
            time.sleep(POLL_SECONDS)
            if pause():
                return
        self.spec.check_count(1 + len(ending.others), "The command's last report has")
        yield _constrained(constraints)
        yield Report(None, ending.value, stop="budget", others=ending.others)

    def save(self) -> None:
        """The command saves when it likes."""

    def _mark(self, line: str, step: int) -> None:
        """Record that whatever the command has saved so far belongs to this line's step."""
        with suppress(OSError):
            # From the last step there would be nothing to go on to.
            if step != self.spec.steps and any(self.files.iterdir()):
                (draft := self.marker.with_suffix(".draft")).write_text(line, encoding="utf-8")
                draft.replace(self.marker)


def _constrained(constraints: dict[str, float]) -> Annotation:
    return Annotation(system_attributes={CONSTRAINT + k: v for k, v in constraints.items()})


def parse_report(line: str) -> Line:
    def refuse(cause: str) -> TrialError:
        return TrialError("error", f"the command printed {line[:200]!r}, {cause}, as in {EXAMPLE}")

    try:
        fields = _JSON.raw_decode(line.partition(PREFIX)[2].lstrip())[0]
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise refuse("which needs a JSON object")
    step, constraints = fields.pop("step", None), fields.pop("constraints", {})
    values = fields.pop("values") if "values" in fields else [fields.pop("value", None)]
    if fields:
        raise refuse(
            f"where {next(iter(fields))!r} should be step, constraints, and value or values"
        )
    if not (type(values) is list and {type(each) for each in values} == {float}):
        raise refuse("whose value must be one number, or its values a list of them")
    if not (
        type(constraints) is dict and all(type(v) is float and v == v for v in constraints.values())
    ):
        raise refuse("whose constraints must give a number for each name")
    if step is not None and not (type(step) is float and 0 <= step <= MAX_STEP and step % 1 == 0):
        raise refuse("whose step must be a whole number from 0")
    report = Report(None if step is None else int(step), values[0], others=tuple(values[1:]))
    return Line(report, constraints)


def _argument(value: Value) -> str:
    """The value as an argument. A float has no exponent, since -1e-05 looks like an option."""
    if isinstance(value, float):
        return np.format_float_positional(value, trim="0")
    return value if isinstance(value, str) else json.dumps(value)
