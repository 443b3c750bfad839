"""The page that `hpo report` writes."""

from collections import Counter
from pathlib import Path

from hpo.learners.base import Learner
from hpo.reporting import charts, findings
from hpo.reporting.export import Export
from hpo.reporting.page import write_page
from hpo.reporting.status import compute
from hpo.storage.study_storage import StudyStorage
from hpo.study.space import Value


def write_study_report(path: Path, storage: StudyStorage, learner: Learner) -> None:
    export, spec = Export(storage, learner), storage.spec
    state, best, default = export.state, export.trial().params, spec.baseline or {}
    shares = findings.importances(spec, state.trials)
    write_page(
        path,
        "study.html",
        name=storage.name,
        spec=spec,
        metric=spec.metric,
        winner=state.winner,
        trials=len(state.finished),
        failures=Counter(t.detail or f"it {t.stop}" for t in state.finished if t.failed),
        compute=compute(state),
        common_step=findings.common_step(spec),
        charts={
            "progress": charts.progress(spec.metric, state),
            "curves": charts.curves(spec, state, storage.curves()),
            "importances": shares and charts.importances(shares),
            "sizes": charts.sizes(learner, state.trials),
        },
        edges=findings.pressed_edges(spec, state.trials),
        config=[
            (key, _short(best.get(key, "not used")), _short(default.get(key, "")), dimension)
            for key, dimension in spec.space.dimensions.items()
        ],
    )


def _short(value: Value) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
