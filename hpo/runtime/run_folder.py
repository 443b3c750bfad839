"""A study's folder under `--runs`: a log for each trial, and the checkpoints still of use.

It names the database that owns it. A copy of that database may read it, and never changes it: when
the copy is launched, it gets a copy of the folder.
"""

import itertools
import json
import os
import re
import shutil
import time
import uuid
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from hpo.errors import InputError, OutageError, StudyError
from hpo.files.atomic import DRAFT, atomic
from hpo.schedulers.choice import scheduler_for
from hpo.storage.database import Database
from hpo.storage.registry import copy_study, study_uids
from hpo.storage.study_storage import StudyStorage
from hpo.storage.url import default_url
from hpo.study.state import StudyState
from hpo.study.trial import Trial, derive_seed

ABANDONED_SECONDS = 3600
OWNER = "owner.json"
LABEL = re.compile(r"config-(\d+)(-rerun-\d+)?")


class RunFolder:
    def __init__(self, runs: Path, storage: StudyStorage) -> None:
        self.storage, self._first = storage, _path(runs, storage.first_name, storage.definition.uid)
        database = storage.database
        # A database that is moved along with its folder still owns it.
        relative = database.url.file and os.path.relpath(database.url.file, runs.resolve())
        self._names = [name for name in (database.identity, relative) if name]
        others = sorted(runs.glob(f"{self._first.name}-copy-*"))
        own = next((path for path in (self._first, *others) if self._owns(path)), None)
        self.path, self.owned = own or self._first, own is not None

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    def claim(self) -> None:
        """Make the folder this database's own, before anything in it is written or deleted."""
        if not self.owned:
            copy = f"{self._first.name}-copy-{derive_seed(self._names[0]):x}"
            self.path, self.owned = self._first.with_name(copy), True
            with suppress(OSError), atomic(self.path) as draft:  # another launcher may be first
                _copy_tree(self._first, draft)
        with suppress(OSError):  # with a full disk, trials that save nothing can still run
            if self._owner(self.path) != self._names:
                with atomic(self.path / OWNER, sync=False) as draft:
                    draft.write_text(json.dumps(self._names), encoding="utf-8")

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

    def prune(self, state: StudyState) -> None:
        """Delete the checkpoints of finished trials that cannot win, and of the least promising
        paused ones."""
        with suppress(OSError):
            if not (files := list(self.checkpoints.iterdir())):
                return
            scheduler = scheduler_for(self.storage.spec)
            search = self.storage.spec.search
            keep, kept = scheduler.contenders(state), search.checkpoints
            if state.paused and sum(map(_size, files)) > (room := search.checkpoint_gb * 1e9):
                taken = itertools.accumulate(
                    _size(self.checkpoint(t)) for t in scheduler.evicted(state, 0)
                )
                kept = min(kept, max(sum(each <= room for each in taken), 1))
            evicted = scheduler.evicted(state, kept)
            in_use = {t.label for t in state.trials.open} - {t.label for t in evicted}
            ended = {t.label for t in state.reruns if t.finished}
            for file in files:
                if file.name.startswith(DRAFT):  # a worker may have been killed while writing it
                    if time.time() - file.stat().st_mtime > ABANDONED_SECONDS:
                        shutil.rmtree(file)
                elif (label := LABEL.match(file.name)) and (config := int(label[1])) not in keep:
                    over = config < state.begun and label[0] not in in_use
                    if label[0] in ended if label[2] else over:
                        (shutil.rmtree if file.is_dir() else Path.unlink)(file)

    def delete(self) -> None:
        if self.owned:
            shutil.rmtree(self.path, ignore_errors=True)

    def _owns(self, path: Path) -> bool:
        if owner := self._owner(path):
            return bool(set(owner) & set(self._names))
        # Before format 3 none was named. Then it is the default database's, if that has the study.
        default = default_url(path.parent)
        if not path.exists() or default.file == self.storage.database.url.file:
            return True
        with closing(Database(default)) as database, suppress(InputError):
            return self.storage.definition.uid not in study_uids(database)
        return True

    def _owner(self, path: Path) -> list[str]:
        with suppress(OSError, ValueError):
            return list(json.loads((path / OWNER).read_bytes()))
        return []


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
        copy = RunFolder(runs, copy_study(source.storage, target, uid))
    except (InputError, StudyError) as error:
        if not isinstance(error, OutageError):  # after which the copy may exist
            shutil.rmtree(path, ignore_errors=True)
        raise
    if path.exists():
        copy.claim()
    return copy


def _copy_tree(source: Path, target: Path) -> None:
    try:
        shutil.copytree(
            source, target, symlinks=True, ignore=shutil.ignore_patterns(f"{DRAFT}*", OWNER)
        )
    except shutil.Error as error:
        for file, _, cause in error.args[0]:
            if Path(file).exists():  # else a running worker has deleted it meanwhile
                raise StudyError(f"Cannot copy {file} ({cause}): put that right.") from None


def _size(path: Path) -> int:
    with suppress(OSError):  # it may be gone
        return (
            sum(map(_size, path.iterdir()))
            if path.is_dir() and not path.is_symlink()
            else path.lstat().st_size
        )
    return 0


def _path(runs: Path, name: str, uid: str) -> Path:
    slug, uid = (re.sub(r"[^\w-]+", "_", each) for each in (name, uid))
    return runs / f"{slug[:40]}-{uid[:8]}"
