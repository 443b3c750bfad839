"""An objective that is named by its file, and one that is a function of the caller's."""

import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import cloudpickle

from hpo.errors import InputError, StudyError
from hpo.learners.base import Job, Resources
from hpo.learners.custom import checkpoints
from hpo.learners.custom.base import CustomLearner, environment
from hpo.learners.custom.objective.caller import Caller, CallerHost, wait_for
from hpo.learners.custom.objective.forks import Template
from hpo.learners.custom.objective.host import Call, Host, ProcessHost
from hpo.learners.custom.objective.run import ObjectiveRun
from hpo.learners.custom.objective.runner import Ending, Options
from hpo.learners.custom.objective.source import Objective, Source
from hpo.learners.custom.process import program
from hpo.learners.interpreter import python_path
from hpo.study.spec import StudySpec

MAIN = "from hpo.learners.custom.objective.runner import main; main()"


class ObjectiveLearner(CustomLearner):
    """Each worker has a copy, with a host of its own."""

    stops_itself = True

    def __init__(self, spec: StudySpec, label: str) -> None:
        super().__init__(spec, label)
        self.options = Options()
        self.caller: Caller | None = None
        self.reseed = False
        """Whether a new host's sampler would otherwise repeat another's draws."""
        self._greeting: object = None
        """The answer to any other call before a trial has begun."""
        self._host: Host | None = None
        self._run: ObjectiveRun | None = None
        self._uncaught: BaseException | None = None

    def attach(self, caller: Caller, options: Options) -> None:
        self.caller, self.options = caller, options
        self.has_sampler, self.has_pruner = bool(options.sampler), bool(options.pruner)
        self.expects_failures = options.catch is not None

    def has_checkpoint(self, checkpoint: Path) -> bool:
        return checkpoints.latest(checkpoint)[0] is not None

    def start(self, job: Job) -> ObjectiveRun:
        self._run = ObjectiveRun(self, job)
        return self._run

    def next_call(self, job: Job) -> tuple[Host, Call]:
        """The host, once it has loaded the objective, and its call for a trial."""
        self._uncaught = None
        changed = self._host and self._host.job.resources.threads != job.resources.threads
        if changed and not self.has_sampler:
            self.close()  # libraries read their thread count once
        if self._host is None:
            self._host, self.reseed = self._new_host(job), True
        self._host.begin(job)
        while call := self._host.receive():
            if call.message[0] == "next":
                break
            if call.message[0] == "refuse":
                raise InputError(call.message[1])
            call.answer(self._greeting)
        assert call
        return self._host, call

    def ended(self, ending: Ending) -> None:
        host = self._host
        assert host
        if isinstance(host, ProcessHost):
            host.group.drain()
        # A new process is the cure for whatever a failure has left, but a sampler would forget.
        is_clean = not (ending.detail or ending.has_children)
        host.idle = is_clean or self.has_sampler or isinstance(host, CallerHost)
        if self.caller:
            with suppress(Exception):  # then their stored forms must do
                self.caller.objects.update(pickle.loads(ending.objects))
        if ending.uncaught is not None:
            self._uncaught = StudyError(f"A trial failed, as {ending.detail}")
            with suppress(Exception):
                self._uncaught = pickle.loads(ending.uncaught)
            self._uncaught.add_note(ending.traceback)
            if isinstance(host, CallerHost):
                self._uncaught = host.runner.uncaught

    def cleanup(self) -> None:
        if self._host and not self._host.idle:
            self.close()
        elif self._run:
            self._run.answer()

    def after_trial(self, launch: str) -> bool:
        if self.caller is None:
            return True
        callbacks = self.caller.on_trial and partial(self.caller.on_trial, launch)
        if task := partial(_raise, self._uncaught) if self._uncaught else callbacks:
            done = self.caller.submit(task)
            if isinstance(self._host, CallerHost):
                self._host.serve_during(done)
            wait_for(done)
        return not self.caller.interrupt.is_set()

    def close(self) -> None:
        if self._host:
            self._host.close()
        self._host = None

    def _new_host(self, job: Job) -> Host:
        raise NotImplementedError


class FileLearner(ObjectiveLearner):
    """Its file is imported by a new interpreter."""

    def __init__(self, spec: StudySpec, source: Source, file: Path | None = None) -> None:
        """`file` is a study file that names the source."""
        super().__init__(spec, source.label)
        self.source, self.folder, self.digest = source, Path.cwd(), source.digest()
        self.call, self.file = (source.function, *source.arguments), file or source.file

    def fingerprint(self, resources: Resources | None) -> str:
        return self.digest

    def _new_host(self, job: Job) -> Host:
        if self.source.digest() != self.digest:
            raise InputError(
                f"{self.source.file} has changed since this launch began, and would be read again: "
                "change it back, or launch anew."
            )
        self._greeting = self.source, cloudpickle.dumps(self.options), self.reseed
        variables = environment(job.resources) | python_path()
        folder = self.folder if self.folder.is_dir() else None  # as it may not be, on a cluster
        command = sys.executable, "-P", "-c", MAIN
        return ProcessHost(job, lambda address: program([*command, address], variables, folder))


class FunctionLearner(ObjectiveLearner):
    """It runs in its caller's thread, unless there are `templates` to fork it from."""

    def __init__(self, spec: StudySpec, objective: Objective, label: str) -> None:
        super().__init__(spec, label)
        self.objective = objective
        self.templates: Sequence[Template] = ()

    def _new_host(self, job: Job) -> Host:
        assert self.caller
        if not self.templates:
            return CallerHost(job, self.caller, self.objective, self.options)
        template, variables = self.templates[job.worker], environment(job.resources)
        return ProcessHost(job, partial(template.starter, variables=variables, reseed=self.reseed))


def _raise(error: BaseException) -> None:
    raise error
