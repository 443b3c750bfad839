"""Whether this machine, the database and the folder for checkpoints will serve a study."""

import os
from collections.abc import Iterator
from pathlib import Path

from hpo.errors import InputError, StudyError
from hpo.files.disk import free_bytes, nearest_folder
from hpo.learners.diagnostics import Finding
from hpo.runtime.machine.placement import usable_memory
from hpo.runtime.machine.threads import allowed_cpus, usable_cores
from hpo.storage.database import Database
from hpo.storage.registry import study_names

LEAST_DISK = 2 * 10**9


def machine_finding() -> Finding:
    cores, allowed, (total, unused) = usable_cores(), len(allowed_cpus()), usable_memory()
    quota = f" (a CPU quota; {allowed} without it)" if cores < allowed else ""
    free = f"{unused / 1e9:.1f} of {total / 1e9:.1f} GB free"
    return Finding("machine", "ok", f"usable cores: {cores}{quota}; memory: {free}")


def storage_findings(database: Database, runs: Path) -> Iterator[Finding]:
    try:
        text = f"{database.url}; studies: {len(study_names(database))}"
        alone = "; for workers on other machines, use PostgreSQL" if database.url.file else ""
        yield Finding("database", "ok", text + alone)
    except (InputError, StudyError) as error:
        yield Finding("database", "wrong", str(error))
    folder, free = nearest_folder(runs), free_bytes(runs)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        yield Finding("runs", "wrong", f"cannot write in {folder}: give --runs another folder")
    elif free < LEAST_DISK:
        text = f"{runs} has {free / 1e9:.1f} GB free: make room, or give --runs another folder"
        yield Finding("runs", "note", text)
    else:
        yield Finding("runs", "ok", f"{runs}, with {free / 1e9:.0f} GB free")
