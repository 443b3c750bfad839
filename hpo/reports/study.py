"""The page that `hpo report` writes."""

from pathlib import Path

from hpo.exporting import chosen_trial
from hpo.reports import charts, findings
from hpo.reports.page import write_page
from hpo.space import Value
from hpo.status import status_document
from hpo.storage.ledger import Ledger
from hpo.storage.note import describe


def write_study_report(path: Path, ledger: Ledger) -> None:
    agenda, study = ledger.agenda(), ledger.study
    best, default = chosen_trial(ledger, agenda, None).params, study.default_params
    shares = findings.importances(study, agenda.trials)
    write_page(
        path,
        "study.html",
        name=ledger.name,
        winner=agenda.winner,
        trials=len(agenda.finished),
        broken=sum(trial.broken for trial in agenda.finished),
        compute=status_document(ledger, agenda)["compute"],
        common_epoch=findings.common_epoch(study),
        charts={
            "progress": charts.progress(agenda),
            "curves": charts.curves(agenda),
            "importances": shares and charts.importances(shares),
            "cost": charts.cost(study, agenda.trials),
        },
        edges=findings.pressed_edges(study, agenda.trials),
        config=[
            (key, _short(best[key]), _short(default[key]), describe(dimension))
            for key, dimension in study.space.dimensions.items()
        ],
    )


def _short(value: Value) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
