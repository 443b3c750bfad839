"""The page that `hpo report` writes."""

import shlex
from collections import Counter
from pathlib import Path

from hpo.errors import InputError
from hpo.learners.base import Learner
from hpo.reporting import charts, findings
from hpo.reporting.earlier import earlier_summary
from hpo.reporting.export import Export
from hpo.reporting.page import write_page
from hpo.reporting.status import compute
from hpo.runtime.steering import checked_range
from hpo.storage.study_storage import StudyStorage
from hpo.study.explanation import why
from hpo.study.space import Value


def write_study_report(
    path: Path, storage: StudyStorage, learner: Learner, place: str = ""
) -> None:
    """`place` holds the flags that take a command to this study."""
    export, spec = Export(storage, learner), storage.spec
    state, best = export.state, export.trial().params
    default = spec.starts[state.winner.baseline_id] if spec.known and state.winner else {}
    shares = findings.importances(spec, state.trials)
    write_page(
        path,
        "study.html",
        name=storage.name,
        spec=spec,
        metric=spec.metric,
        winner=state.winner,
        why=why(spec, state),
        earlier=earlier_summary(spec, state),
        front=export.front if spec.others else [],
        description=spec.description.replace("`", ""),
        trials=state.tried,
        failures=Counter(t.detail or f"it {t.stop}" for t in state.finished if t.failed),
        compute=compute(state),
        common_step=findings.common_step(spec),
        charts={
            "progress": charts.progress(spec.metric, state),
            "curves": charts.curves(spec, state, storage.curves()),
            "importances": shares and charts.importances(shares),
            "fronts": charts.fronts(spec, state),
            "sizes": None if spec.others else charts.sizes(learner, state),
        },
        edges=[
            (edge, f"{command}{place}")
            for edge in findings.pressed_edges(spec, state.trials, best)
            if (command := _widening(storage, learner, edge))
        ],
        config=[
            (key, _short(best.get(key, "not used")), _short(default.get(key, "")), dimension)
            for key, dimension in spec.space.dimensions.items()
        ],
    )


def _widening(storage: StudyStorage, learner: Learner, edge: findings.Edge) -> str | None:
    """The command that moves the edge, unless nothing beyond it can be trained."""
    low, high = (edge.wider, None) if edge.end == "low" else (None, edge.wider)
    try:
        checked_range(storage, learner, edge.key, low, high)
    except InputError:
        return None
    return f"hpo range {shlex.quote(edge.key)} --{edge.end}={edge.wider}"


def _short(value: Value) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
