"""A study's state, as the document that `hpo status --json` prints."""

from typing import Any

from hpo.errors import InputError
from hpo.reporting.summary import Summary
from hpo.storage.database import Database
from hpo.storage.registry import read_study, study_names
from hpo.storage.study_storage import StudyStorage
from hpo.study.front import nearest_to_feasible


def readable_studies(database: Database) -> tuple[list[StudyStorage], list[str]]:
    """The database's studies, and what is wrong with each that cannot be read."""
    studies, problems = [], []
    for name in study_names(database):
        try:
            studies.append(read_study(database, name))
        except InputError as error:
            problems.append(str(error))
    return studies, problems


def status_document(summary: Summary, effects: bool = True) -> dict[str, Any]:
    spec, state, metric, counts = summary.spec, summary.state, summary.spec.metric, summary.counts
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
            "why": summary.why,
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
        for worker, age in summary.workers.items()
        for trial in [running.get(worker.id)]
    ]
    document = {
        "name": summary.storage.name,
        "metric": metric.name,
        "direction": metric.direction,
        "trials": {
            "target": state.target,
            **counts,
            "failed": counts["failed"] + counts["lost"],
            "finished": len(state.finished),
        },
        "steps": {"taken": state.spent, "budget": state.budget},
        "done": summary.phase == "finished",
        "phase": summary.phase,
        "seconds_left": summary.seconds_left,
        "best": best,
        "compute": summary.compute,
        "workers": workers,
    }
    if effects:
        document["importances"] = summary.effects[0].shares
    if spec.others:
        document["objectives"] = [{"name": m.short, "direction": m.direction} for m in spec.metrics]
        document["front"] = [
            {"number": each.number, "values": each.values, "params": each.params}
            for each in summary.front
        ]
    if not state.winner and (nearest := nearest_to_feasible(state.trials)):
        document["nearest"] = {"number": nearest.number, "constraints": nearest.constraints}
    return document | ({"earlier": summary.earlier_findings} if spec.earlier else {})
