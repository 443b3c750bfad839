"""One study of the chaos benchmark: its processes, and its audit."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil
from optuna.trial import FrozenTrial

from benchmarks.service.audit import counts, stored_trials, violations
from benchmarks.service.launcher import Launch
from benchmarks.service.postgres import Postgres
from hpo.errors import InputError
from hpo.reporting.export import Export
from hpo.runtime.run_folder import RunFolder
from hpo.schedulers.choice import scheduler_for
from hpo.storage.database import Database
from hpo.storage.registry import read_study, study_names
from hpo.storage.study_storage import StudyStorage
from hpo.storage.url import parse_url

LAUNCHERS = 2


class Storm:
    """A launcher that ends before the study does is started again, as its user would."""

    def __init__(
        self, launch: Launch, folder: Path, server: Postgres | None, small_disk: bool
    ) -> None:
        """`folder` is for what the audit needs, and is not on the disk that gets filled."""
        self.launch, self.folder, self.server, self.small_disk = launch, folder, server, small_disk
        self.log = folder / "launchers.log"
        self.database = Database(parse_url(launch.storage), patience=launch.timing.outage)
        self.launchers = [launch.start(self.log) for _ in range(LAUNCHERS)]
        self.workers, self.children = set[psutil.Process](), set[psutil.Process]()
        self.seen: dict[int, FrozenTrial] = {}
        self.begun = self.filled = self.was_down = False
        self.deleted = set[str]()
        self.tally = Counter[str]()

    @cached_property
    def study(self) -> StudyStorage:
        return read_study(self.database, self.launch.name)

    def is_done(self) -> bool:
        state = self.study.state()
        return scheduler_for(self.study.spec).is_done(state)

    def goes_on(self) -> bool:
        """Look at the study, and say whether it has yet to end."""
        exists = self.begun or self.launch.name in study_names(self.database)
        ends, done = [launcher.poll() for launcher in self.launchers], exists and self.is_done()
        if done and set(ends) == {0}:
            return False
        for index, end in enumerate(ends):
            if end or (end == 0 and not done):
                self.launchers[index] = self.launch.start(self.log)
        for launcher in self.live_launchers():
            with suppress(psutil.NoSuchProcess):
                self.workers.update(launcher.children())
        self.objectives()
        if exists:
            state = self.study.state()
            self.begun = any(trial.value is not None for trial in state.trials)
            if len(state.finished) > len(self.seen):
                finished = filter(counts, stored_trials(self.study))
                self.seen = {trial.number: trial for trial in finished} | self.seen
        return True

    def live_launchers(self) -> list[psutil.Process]:
        return [psutil.Process(each.pid) for each in self.launchers if each.poll() is None]

    def live_workers(self) -> list[psutil.Process]:
        self.workers = set(alive := _alive(self.workers))
        return alive

    def busy_workers(self) -> list[psutil.Process]:
        """Those with a trial in hand."""
        owners = {trial.worker for trial in self.study.state().running()}
        pids = {worker.pid for worker in self.study.workers() if worker.id in owners}
        return [each for each in self.live_workers() if each.pid in pids]

    def objectives(self) -> list[psutil.Process]:
        for worker in self.live_workers() if self.launch.objective else ():
            with suppress(psutil.NoSuchProcess):
                self.children.update(c for c in worker.children() if "-m" in c.cmdline())
        self.children = set(alive := _alive(self.children))
        return alive

    def audit(self) -> list[str]:
        log, state = self.log.read_text(), self.study.state()
        found = list(violations(self.study, self.launch.trials, self.seen.values(), log))
        psutil.wait_procs([*self.live_workers(), *self.objectives()], timeout=10)
        left = [*self.live_workers(), *self.objectives()]
        found += [f"process {each.pid} outlived the study" for each in left]
        found += [f"a process crashed:\n{log}"] if "Traceback" in log else []
        errors = [line for line in log.splitlines() if line.startswith("Error:")]
        # A launcher that starts while the database is down says so at once.
        expected = ["is full"] * self.filled + ["Cannot use the database"] * self.was_down
        found += [line for line in errors if not any(each in line for each in expected)]
        # No config is bad, so a failure would be a machine's fault that cost a trial.
        found += [f"trial {t.number} failed: {t.detail}" for t in state.rows if t.failed]
        found += self._check_weights()
        logs = RunFolder(self.launch.runs, self.study).path.glob("logs/*")
        text = "".join(file.read_text() for file in logs)
        self.tally.update(
            {
                "studies of an objective" if self.launch.objective else "studies of a learner": 1,
                "trials": len(state.finished),
                "attempts lost and tried again": sum(t.state == "LOST" for t in state.rows),
                "hangs ended": sum(t.cause == "hang" for t in state.rows),
                "pauses": text.count(" paused\n"),
                "resumptions from a checkpoint": text.count(" resumed at step "),
            }
        )
        return found

    def close(self) -> None:
        for launcher in self.launchers:
            launcher.kill()
            launcher.wait()
        for worker in self.live_workers():
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        self.database.close()

    def _check_weights(self) -> Iterator[str]:
        """The winner has its weights, or the export gives a reason that is true."""
        export = Export(self.study, self.launch.learner())
        if export.state.winner is None:
            yield "there is no winner"
        elif export.learner.saves_models:
            winner = export.trial()
            try:
                export.model(winner, self.launch.runs, self.folder / "model")
            except InputError as error:
                self.tally["winners without weights"] += 1
                names = {t.checkpoint for t in export.state.rows if t.config_id == winner.config_id}
                true = self.filled if "be written" in str(error) else names & self.deleted
                if not true:
                    yield f"the export did not say why the winner has no weights ({error})"
            else:
                self.tally["winners with weights"] += 1
                if int((self.folder / "model" / "weights").read_text()) != self.study.spec.steps:
                    yield "the winner's weights are not of its last step"


def _alive(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    alive = []
    for process in sorted(processes, key=lambda each: each.pid):
        with suppress(psutil.NoSuchProcess):
            alive += [process] if process.is_running() and process.status() != "zombie" else []
    return alive
