"""The page that `hpo report` writes."""

import shlex
from pathlib import Path

from hpo.errors import InputError
from hpo.learners.base import Learner
from hpo.reporting import charts, findings
from hpo.reporting.page import write_page
from hpo.reporting.summary import Summary
from hpo.runtime.steering import checked_range


def write_study_report(path: Path, summary: Summary, learner: Learner) -> None:
    spec, state, winner = summary.spec, summary.state, summary.state.winner
    edges = findings.pressed_edges(spec, state.trials, winner.params) if winner else []
    write_page(
        path,
        "study.html",
        name=summary.storage.name,
        summary=summary,
        charts={
            "progress": charts.progress(spec.metric, state),
            "curves": charts.curves(spec, state, summary.storage.curves()),
            "effects": [
                (metric, found, charts.effects(found, metric, spec.space.dimensions))
                for metric, found in zip(spec.metrics, summary.effects, strict=True)
            ],
            "fronts": charts.fronts(spec, state),
            "sizes": None if spec.others else charts.sizes(learner, state),
        },
        edges=[(edge, _widening(summary, learner, edge)) for edge in edges],
        enough=winner and state.tried >= findings.LEAST_TRIALS,
    )


def _widening(summary: Summary, learner: Learner, edge: findings.Edge) -> str | None:
    """The command that moves the edge, unless nothing beyond it can be trained."""
    if edge.wider == edge.value:
        return None
    low, high = (edge.wider, None) if edge.end == "low" else (None, edge.wider)
    try:
        checked_range(summary.storage, learner, edge.key, low, high)
    except InputError:
        return None
    return f"hpo range {shlex.quote(edge.key)} --{edge.end}={edge.wider}{summary.flags}"
