"""A study's state, as the document that `hpo status --json` prints."""

from collections import Counter
from typing import Any

from hpo.errors import InputError
from hpo.reporting.earlier import earlier_findings
from hpo.schedulers.choice import scheduler_for
from hpo.storage.database import Database
from hpo.storage.registry import read_study, study_names
from hpo.storage.study_storage import StudyStorage
from hpo.study.explanation import why
from hpo.study.front import front, nearest_to_feasible
from hpo.study.spec import StudySpec
from hpo.study.state import StudyState


def readable_studies(database: Database) -> tuple[list[StudyStorage], list[str]]:
    """The database's studies, and what is wrong with each that cannot be read."""
    studies, problems = [], []
    for name in study_names(database):
        try:
            studies.append(read_study(database, name))
        except InputError as error:
            problems.append(str(error))
    return studies, problems


def status_document(storage: StudyStorage, state: StudyState) -> dict[str, Any]:
    metric = storage.spec.metric
    states = Counter(trial.in_optuna(metric)[0] for trial in state.trials)
    running = {trial.worker: trial for trial in state.running()}
    best = None
    if winner := state.winner:
        value, baseline = winner.value.mean, winner.baseline and winner.baseline.mean
        best = {
            "number": winner.number,
            "value": value,
            "ci95": winner.value.ci95,
            "default_value": baseline,
            "confirmed": winner.confirmed,
            "params": winner.params,
            "why": why(storage.spec, state),
        }
        if metric.key != "value":
            best |= {metric.name.replace(" ", "_"): value, f"default_{metric.key}": baseline}
    workers = [
        {
            "host": worker.host,
            "pid": worker.pid,
            "device": worker.device,
            "trial": trial.number if trial else None,
            "finalist": trial is not None and trial.rerun is not None,
            "last_seen_seconds": round(age, 1),
        }
        for worker, age in storage.workers().items()
        for trial in [running.get(worker.id)]
    ]
    return {
        "name": storage.name,
        "metric": metric.name,
        "direction": metric.direction,
        "trials": {
            "target": state.target,
            "complete": states["COMPLETE"],
            "pruned": states["PRUNED"],
            "failed": states["FAIL"],
            "running": states["RUNNING"],
            "waiting": states["WAITING"] - len(state.paused) + len(state.queue),
            "paused": len(state.paused),
            "lost": sum(trial.state == "LOST" for trial in state.trials),
            "finished": len(state.finished),
        },
        "steps": {"taken": state.spent, "budget": state.budget},
        "done": scheduler_for(storage.spec).is_done(state) and not state.closed,
        "best": best,
        "compute": compute(state),
        "workers": workers,
        **_beyond_one_objective(storage.spec, state),
    }


def _beyond_one_objective(spec: StudySpec, state: StudyState) -> dict[str, Any]:
    document: dict[str, Any] = {}
    if spec.others:
        document["objectives"] = [{"name": m.short, "direction": m.direction} for m in spec.metrics]
        document["front"] = [
            {"number": each.number, "values": each.values, "params": each.params}
            for each in front(spec, state.trials)
        ]
    if not state.winner and (nearest := nearest_to_feasible(state.trials)):
        document["nearest"] = {"number": nearest.number, "constraints": nearest.constraints}
    return document | ({"earlier": earlier_findings(spec, state)} if spec.earlier else {})


def compute(state: StudyState) -> dict[str, float]:
    kept = [trial for trial in state.rows if trial.state != "LOST"]
    return {"cost": sum(t.cost for t in kept), "seconds": round(sum(t.seconds for t in kept), 1)}
