"""A study's folder under `--runs`: a log for each trial, and the checkpoints still of use."""

import re
import shutil
import time
import uuid
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from hpo.errors import InputError, OutageError, StudyError
from hpo.files.atomic import DRAFT, atomic
from hpo.schedulers.choice import scheduler_for
from hpo.storage.database import Database
from hpo.storage.registry import copy_study
from hpo.storage.study_storage import StudyStorage
from hpo.study.state import StudyState
from hpo.study.trial import Trial

ABANDONED_SECONDS = 3600


class RunFolder:
    def __init__(self, runs: Path, storage: StudyStorage) -> None:
        self.path = _path(runs, storage.first_name, storage.definition.uid)
        self.storage, self.checkpoints = storage, self.path / "checkpoints"

    def checkpoint(self, trial: Trial) -> Path:
        if trial.checkpoint:
            return self.checkpoints / Path(trial.checkpoint).name
        # Format 1 stored no name. It was the label and then a digest of the config.
        found = list(self.checkpoints.glob(f"{trial.label}.{'?' * 16}.safetensors"))
        return found[0] if len(found) == 1 else self.checkpoints / f"{trial.label}.safetensors"

    def log_file(self, trial: Trial) -> Path:
        kind = "trial" if trial.rerun is None else "finalist"
        return self.path / "logs" / f"{kind}-{trial.number}.log"

    def log(self, trial: Trial, message: str) -> None:
        """Append to the trial's log, if it can be written. The results are in the database."""
        file = self.log_file(trial)
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("a", encoding="utf-8", errors="replace") as log:
                log.write(f"{datetime.now():%F %T} {message}\n")

    def prune(self, state: StudyState, keep_contenders: bool) -> None:
        """Delete the checkpoints of finished trials, and of the least promising paused ones.

        With `keep_contenders`, not those that hold a model which may win.
        """
        scheduler = scheduler_for(self.storage.spec)
        keep = scheduler.contenders(state) if keep_contenders else ()
        spent = [*(trial for trial in state.rows if trial.finished), *scheduler.evicted(state)]
        names = {trial.checkpoint or trial.label for trial in spent if trial.config_id not in keep}
        with suppress(OSError):
            for file in list(self.checkpoints.iterdir()):
                if file.name.startswith(DRAFT):  # a worker may have been killed while writing it
                    if time.time() - file.stat().st_mtime > ABANDONED_SECONDS:
                        shutil.rmtree(file)
                elif names & {file.name, file.name.partition(".")[0]}:
                    (shutil.rmtree if file.is_dir() else Path.unlink)(file)

    def delete(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def copy_with_files(source: RunFolder, target: Database) -> RunFolder:
    """Copy a study to another database, and its folder to one that is the copy's own.

    The files go first: a checkpoint that is older than its trial's row costs only some steps.
    """
    runs, uid = source.path.parent, uuid.uuid4().hex
    path = _path(runs, source.storage.first_name, uid)
    target.create_schema()  # a wrong URL is told before the wait for the files
    if source.path.exists():
        with atomic(path) as draft:
            _copy_tree(source.path, draft)
    try:
        return RunFolder(runs, copy_study(source.storage, target, uid))
    except (InputError, StudyError) as error:
        if not isinstance(error, OutageError):  # after which the copy may exist
            shutil.rmtree(path, ignore_errors=True)
        raise


def _copy_tree(source: Path, target: Path) -> None:
    try:
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(f"{DRAFT}*"))
    except shutil.Error as error:
        for file, _, cause in error.args[0]:
            if Path(file).exists():  # else a running worker has deleted it meanwhile
                raise StudyError(f"Cannot copy {file} ({cause}): put that right.") from None


def _path(runs: Path, name: str, uid: str) -> Path:
    slug, uid = (re.sub(r"[^\w-]+", "_", each) for each in (name, uid))
    return runs / f"{slug[:40]}-{uid[:8]}"
