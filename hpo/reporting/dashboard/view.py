"""One of our studies, as the document that the dashboard's page draws."""

import html
import json
import math
import shlex
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from optuna.storages import BaseStorage
from optuna_dashboard._custom_plot_data import get_plotly_graph_objects
from optuna_dashboard._note import get_note_from_system_attrs
from optuna_dashboard._serializer import serialize_attrs, serialize_study_detail
from optuna_dashboard._storage import get_study

from hpo.reporting.page import render
from hpo.reporting.summary import Summary
from hpo.samplers.gp.effects import Effect, Effects
from hpo.storage import formats, optuna_tables
from hpo.storage.study_storage import StudyStorage
from hpo.study.distributions import distribution_of
from hpo.study.metric import Metric
from hpo.study.space import Choice, Dimension, Range, index_of
from hpo.study.trial import Trial

FITTING_SHARE = 0.01  # of the time, at most, goes on the effects of a running study
AXIS = {"gridcolor": "rgba(128,128,128,0.2)", "zeroline": False}
ON_ANY_BACKGROUND: dict[str, Any] = {"xaxis": AXIS, "yaxis": AXIS, "font": {"color": "#808890"}}
ON_ANY_BACKGROUND |= dict.fromkeys(("paper_bgcolor", "plot_bgcolor"), "rgba(0,0,0,0)")

Document = dict[str, Any]


class StudyView:
    def __init__(self, storage: StudyStorage, flags: str) -> None:
        self.storage, self.flags = storage, f" --name {shlex.quote(storage.name)}{flags}"
        self._fitted: Summary | None = None
        self._fits, self._next_fit = 0, 0.0

    def summary(self) -> Summary:
        summary, last, now = Summary(self.storage, self.flags), self._fitted, time.monotonic()
        same = last and last.state.trials is summary.state.trials and last.spec is summary.spec
        if last and (same or (summary.phase == "running" and now < self._next_fit)):
            summary.effects = last.effects
        elif summary.effects:
            self._fitted, self._fits = summary, self._fits + 1
            self._next_fit = now + (time.monotonic() - now) / FITTING_SHARE
        return summary

    @staticmethod
    def users(attributes: Sequence[Document]) -> list[Document]:
        """A study's attributes, without the one that the summary says better."""
        return [a for a in attributes if a["key"] != formats.WINNER or "ordinal" not in a["value"]]

    def document(self, optuna: BaseStorage) -> Document:
        summary, study = self.summary(), get_study(optuna, self.storage.study_id)
        spec, winner = summary.spec, summary.state.winner
        rows = self._rows(summary, study.system_attrs)
        best = summary.front if spec.others else [winner] if winner else []
        space = [(key, distribution_of(each)) for key, each in spec.space.dimensions.items()]
        shared = [each for each in space if all(each[0] in t.params for t in summary.state.trials)]
        attributes = {
            a["key"]: _is_number(a["value"]) for r in rows.values() for a in r["user_attrs"]
        }
        curved = any(row["intermediate_values"] for row in rows.values())
        plots = {
            f"effect-{objective}-{index}": json.dumps(_plot(each, metric, spec.space.dimensions))
            for objective, metric in enumerate(spec.metrics)
            for index, each in enumerate(summary.effects[objective].leading)
        }
        plots |= get_plotly_graph_objects(study.system_attrs)
        plots.pop(formats.CARD, None)
        document: Document = serialize_study_detail(
            study, [], [], shared, space, sorted(attributes.items()), curved, plots, []
        )
        return document | {
            "user_attrs": self.users(document["user_attrs"]),
            "objective_names": [each.label for each in spec.metrics],
            "trials": [rows[number] for number in sorted(rows)],
            "best_trials": [rows[each.number] for each in best],
            "hpo": {
                "version": f"{self.storage.definition.uid} {self._fits}",
                "step": spec.metric.step.capitalize(),
                "best": spec.metric.show(winner.value.mean) if winner and not spec.others else None,
                "summary": render("summary.html", summary=summary),
                "details": render("details.html", summary=summary),
            },
        }

    def _rows(self, summary: Summary, notes: Mapping[str, Any]) -> dict[int, Document]:
        storage, state, metrics = self.storage, summary.state, summary.spec.metrics
        times = storage.database.read(lambda c: optuna_tables.times(c, storage.study_id))
        attributes = storage.database.read(
            lambda c: optuna_tables.user_attributes(c, storage.study_id)
        )
        curves = storage.curves()

        def row(number: int, **fields: Any) -> Document:
            trial_id = storage.trials.ids[number]
            return {
                "trial_id": trial_id,
                "study_id": storage.study_id,
                "number": number,
                "user_attrs": serialize_attrs(attributes[number]),
                "note": get_note_from_system_attrs(notes, trial_id),
                "intermediate_values": [
                    {"step": step, "value": _shown(metrics[0], value)}
                    for step, value in curves[number]
                ],
                **{key: [] for key in ("params", "fixed_params", "artifacts", "constraints")},
                **fields,
            }

        def begun(trial: Trial) -> Document:
            name, first = trial.in_optuna(metrics[0])
            start, end = times[trial.number]
            end = start + timedelta(seconds=trial.seconds) if trial.paused else end
            params = _params(trial, summary.spec.space.dimensions)
            fields = {"datetime_start": _moment(start), "datetime_complete": _moment(end)}
            if first is not None and name != "FAIL":
                fields["values"] = list(map(_shown, metrics, (first, *trial.others)))
            return row(
                trial.number,
                state="Paused" if trial.paused else name.capitalize(),
                params=params,
                fixed_params=params if name == "WAITING" else [],
                constraints=[min(max(each, -1e300), 1e300) for each in trial.constraints.values()],
                **fields,
            )

        rows = {trial.number: begun(trial) for trial in state.trials}
        for each in state.queue:
            asked = [{"name": k, "param_external_value": str(v)} for k, v in each.params.items()]
            rows[each.number] = row(each.number, state="Waiting", fixed_params=asked)
        return rows


def importances(effects: Sequence[Effects]) -> Document:
    shares = [[{"name": k, "importance": v} for k, v in each.shares.items()] for each in effects]
    return {"param_importances": shares}


def _params(trial: Trial, dimensions: Mapping[str, Dimension]) -> list[Document]:
    return [
        {
            "name": key,
            "param_internal_value": index_of(each.choices, value)
            if isinstance(each := dimensions.get(key), Choice)
            else value,
            "param_external_value": str(value),
        }
        for key, value in trial.params.items()
    ]


def _plot(effect: Effect, metric: Metric, dimensions: Mapping[str, Dimension]) -> Document:
    ordered = isinstance(each := dimensions[effect.key], Range)
    x = effect.values if ordered else [html.escape(str(value), False) for value in effect.values]
    y, margins = ([_shown(metric, v) for v in part] for part in (effect.means, effect.margins))
    log = isinstance(each, Range) and each.spacing == "log" and each.low > 0
    key, label = html.escape(effect.key, False), html.escape(metric.label, False)
    bars = {"type": "data", "array": margins, "thickness": 1}
    return {
        "data": [
            {"x": x, "y": y, "error_y": bars, "mode": "lines+markers" if ordered else "markers"}
        ],
        "layout": {
            "title": f"Effect of {key}<br><sup>Fitted, with 95% intervals</sup>",
            "xaxis": {"title": key, "type": "log" if log else "linear" if ordered else "category"},
            "yaxis": {"title": label, "automargin": True},
            "margin": {"l": 50, "r": 10},
            "template": {"layout": ON_ANY_BACKGROUND},
        },
    }


def _shown(metric: Metric, value: float) -> float | str:
    if not math.isfinite(value):
        return str(value)
    return float(f"{100 * value:.12g}") if metric.percent else value


def _is_number(text: str) -> bool:
    return text.lstrip("-")[:1].isdigit() and not text.strip("0123456789.e+-")


def _moment(moment: datetime | None) -> Any:
    return moment and moment.replace(tzinfo=UTC).isoformat()
