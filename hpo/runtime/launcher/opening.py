"""Creating a study, or making sure that a stored one is the same search, and setting its limits."""

import logging
import os
import socket
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any

import psutil

from hpo.errors import InputError
from hpo.files.toml import checked
from hpo.runtime.coordinator import Coordinator
from hpo.runtime.launcher.pool import WorkerPool
from hpo.runtime.worker.loop import check_same_problem
from hpo.storage.database import Database
from hpo.storage.formats import StudyDefinition
from hpo.storage.registry import check_name, create_study, read_study, show_metrics
from hpo.storage.study_storage import StudyStorage, Transaction
from hpo.study.spec import LIMITS, MAX_TRIALS, InferredSpec, Search, StudySpec
from hpo.study.trial import VOID

LOG = logging.getLogger("hpo")


@dataclass(frozen=True)
class Request:
    limits: Mapping[str, Any] = field(default_factory=dict)
    more_trials: int | None = None
    """Beyond those that the study has, as Optuna's `n_trials`."""
    named: bool = False
    """Its user has given the study's name, and so vouches that this is that study."""


def versions(packages: Sequence[str]) -> dict[str, str]:
    return {name: metadata.version(name) for name in ("hpo", *packages, "optuna")}


def open_for_launch(
    database: Database, name: str, pool: WorkerPool, request: Request
) -> StudyStorage:
    """A limit that neither the request nor a change to the study file names stays as it was."""
    check_name(name)
    learner, spec = pool.learner, pool.learner.spec
    given = checked(Search, dict(request.limits), "search.").model_dump(exclude_unset=True)
    paths = [str(learner.file)] if learner.file else []
    if paths and database.url.file:  # so that a project's folder can be moved
        paths.append(os.path.relpath(paths[0], database.url.file.parent))
    wanted = StudyDefinition(
        uid=uuid.uuid4().hex,
        spec=spec,
        fingerprint=pool.fingerprint(),
        revision=learner.revision,
        starts=[],
        versions=versions(learner.packages),
        call=list(learner.call),
        paths=paths,
    )
    database.patience = pool.timing.outage  # a first contact that fails is still told at once
    storage = create_study(database, name, wanted, adopt=request.named and spec.runs_user_code)
    _bury_local_workers(storage)
    before, now = (each.search.model_dump(include=set(LIMITS)) for each in (storage.spec, spec))
    changes = {key: now[key] for key in LIMITS if now[key] != before[key]} | given
    if storage.write(lambda transaction: _begin_again(transaction, wanted)):
        LOG.warning(f"No trial of study {name!r} had a value, so it begins again.")
        storage = read_study(database, name)
    stored = storage.definition
    _check_same_search(storage, spec)
    check_same_problem(storage, learner, wanted.fingerprint)
    check_same_code(storage, wanted.call, wanted.fingerprint, paths, request.named)
    if spec.earlier and spec.earlier != stored.spec.earlier:
        raise InputError(
            f"--from is for a new study, and {name!r} began without those: give another --name, "
            "or try a config with `hpo enqueue`."
        )
    kept = stored.spec.model_copy(update={"search": stored.spec.search.model_copy(update=now)})
    latest = replace(stored, spec=kept)
    if paths:
        latest = replace(latest, call=wanted.call, paths=paths, fingerprint=wanted.fingerprint)
    launch = uuid.uuid4().hex

    def reopen(transaction: Transaction) -> None:
        if (shared := transaction.note_launch(launch)) is None:
            return
        if latest != stored:
            transaction.redefine(latest)
        state = transaction.state
        state = replace(
            state,
            target=max(changes.get("trials", state.target), state.begun),
            budget=changes.get("budget", state.budget),
            trial_timeout=changes.get("trial_timeout", state.trial_timeout),
            closed=False,
            horizon=None,
        ).with_room_for_queue()
        if request.more_trials:  # launches that overlap add up, as Optuna's do
            had = transaction.state.target if shared else state.begun
            state = replace(state, target=min(had + request.more_trials, MAX_TRIALS))
        transaction.set_control(state)

    Coordinator(storage).change(reopen)
    return storage if latest == stored else read_study(database, name)


def check_same_code(
    storage: StudyStorage,
    call: Sequence[str],
    fingerprint: str,
    paths: Sequence[str] = (),
    named: bool = False,
) -> None:
    """Refuse a user's code that is not the study's, as far as that can be seen."""
    stored, name = storage.definition, storage.name
    if not (stored.spec.runs_user_code and stored.fingerprint and fingerprint):
        return  # a function is known only by its study's name
    if stored.call and stored.call != list(call):
        raise InputError(
            f"Study {name!r} runs {stored.call}, and this is {list(call)}: "
            "use the same to resume it, or another --name."
        )
    moved = stored.paths and paths and not set(stored.paths) & set(paths)
    if moved or stored.fingerprint != fingerprint:
        cause = (
            f"began with {stored.paths[0]}, not {paths[0]}" if moved else "began with other code"
        )
        if not named:
            raise InputError(
                f"Study {name!r} {cause}: launch under another --name, or if their values still "
                f"compare, go on by launching with --name {name}."
            )
        LOG.warning(f"Study {name!r} {cause}, and goes on with this because it was named.")


def _check_same_search(storage: StudyStorage, spec: StudySpec) -> None:
    """Refuse other settings. A range may be as it began, or as `hpo range` has left it."""
    first, now = (each.differences(spec) for each in (storage.definition.spec, storage.spec))
    changed = tuple(f"space.{key}." for key in storage.spec.space.changed)
    keys = [key for key in first if key in now or not key.startswith(changed)]
    if listed := [f"{key} is {first[key][0]!r} there, {first[key][1]!r} here" for key in keys]:
        more = f", and {len(listed) - 3} more" if len(listed) > 3 else ""
        ends = any(key.startswith("space.") and key.endswith((".low", ".high")) for key in keys)
        raise InputError(
            f"Study {storage.name!r} already exists with other settings "
            f"({'; '.join(listed[:3])}{more}): use the same ones to resume it, or another --name."
            + (" `hpo range` changes a range in place." if ends else "")
        )


def _bury_local_workers(storage: StudyStorage) -> None:
    """On the one machine that a SQLite file serves, a dead worker need not be waited for."""
    for worker in storage.workers() if storage.database.url.file else ():
        if worker.host == socket.gethostname() and not psutil.pid_exists(worker.pid):
            Coordinator(storage).mark_dead(worker.id, "its process ended")


def _begin_again(transaction: Transaction, wanted: StudyDefinition) -> bool:
    """Let a study of a user's code that has not one value take `wanted` as its definition.

    That is what a mistake in the code or the space leaves. Its trials stop counting, and all else
    stays: their rows and logs, the queue, the total, and the ranges of keys that have not changed.
    """
    storage, state = transaction.storage, transaction.state
    stored, rows = storage.definition, [trial for trial in state.trials if trial.config_id != VOID]
    changed = set(stored.spec.differences(wanted.spec))
    same = not changed and (stored.call, stored.fingerprint) == (wanted.call, wanted.fingerprint)
    same &= stored.spec.earlier == wanted.spec.earlier
    empty = all(t.failed or (t.first_step is None and not t.finished) for t in rows)
    ours = stored.spec.runs_user_code and wanted.spec.runs_user_code
    if not (ours and empty) or (same and not state.trials.finished) or transaction.has_workers():
        return False
    for trial in rows:
        transaction.update(replace(trial, state="LOST", stop="lost", config_id=VOID))
        if trial.queued and trial.state != "LOST" and trial.stop != "refused":
            transaction.enqueue(*transaction.asked_for(trial))
    known = transaction.inferred
    kept = {key for key in known.ranges if not any(c.startswith(f"space.{key}") for c in changed)}
    ranges, unchanged = (
        {k: each[k] for k in kept & each.keys()} for each in (known.ranges, known.unchanged)
    )
    transaction.set_inferred(InferredSpec(ranges=ranges, unchanged=unchanged))
    transaction.set_control(replace(transaction.state, winner=None))
    transaction.redefine(replace(wanted, uid=stored.uid))
    show_metrics(transaction.connection, storage.name, wanted.spec.metrics)
    return True
