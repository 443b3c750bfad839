"""A study's state, as the document that `hpo status --json` prints."""

from collections import Counter
from typing import Any

from hpo.search.agenda import Agenda
from hpo.storage.ledger import Ledger


def status_document(ledger: Ledger, agenda: Agenda) -> dict[str, Any]:
    states = Counter(trial.state for trial in agenda.trials)
    rows = [*agenda.trials, *agenda.reruns]
    running = {trial.worker: trial for trial in rows if trial.state == "RUNNING"}
    best = None
    if winner := agenda.winner:
        best = {
            "number": winner.number,
            "validation_error": winner.error.mean,
            "ci95": winner.error.ci95,
            "default_error": winner.default_error and winner.default_error.mean,
            "confirmed": winner.confirmed,
            "params": winner.params,
        }
    workers = []
    for badge, silence in ledger.workers().items():
        trial = running.get(badge.id)
        workers.append(
            {
                "host": badge.host,
                "pid": badge.pid,
                "device": badge.device,
                "trial": trial.number if trial else None,
                "finalist": trial is not None and trial.rerun is not None,
                "last_seen_seconds": round(silence, 1),
            }
        )
    return {
        "name": ledger.name,
        "trials": {
            "target": agenda.target,
            "complete": states["COMPLETE"],
            "pruned": states["PRUNED"],
            "failed": states["FAIL"],
            "running": states["RUNNING"],
            "waiting": states["WAITING"],
        },
        "done": agenda.done and not agenda.closed,
        "best": best,
        "compute": {
            "cost": sum(trial.cost for trial in rows if trial.state != "FAIL"),
            "seconds": round(sum(trial.seconds for trial in rows if trial.state != "FAIL"), 1),
        },
        "workers": workers,
    }
