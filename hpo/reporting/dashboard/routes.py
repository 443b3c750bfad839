"""The routes of optuna-dashboard that are replaced."""

import json
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from bottle import Bottle, HTTPResponse, request
from optuna.storages import BaseStorage
from optuna.study._multi_objective import _get_pareto_front_trials_by_trials
from optuna_dashboard._serializer import serialize_frozen_trial

from hpo.errors import InputError, StudyError
from hpo.files.csv import csv_bytes
from hpo.learners.base import Learners
from hpo.reporting.dashboard.view import StudyView, importances
from hpo.reporting.export import Export
from hpo.samplers.gp.effects import effects
from hpo.storage.adoption import plain_study
from hpo.storage.database import Database
from hpo.storage.formats import FINALISTS
from hpo.storage.registry import (
    delete_study,
    name_and_uid,
    open_study,
    read_study,
    rename_study,
    study_names,
)

LOG = logging.getLogger("hpo")
STUDY = "/api/studies/<study_id:int>"

Route = Callable[..., Any]


class Routes:
    """Each method takes the route that it replaces, which still serves plain Optuna's studies."""

    def __init__(
        self,
        app: Bottle,
        database: Database,
        storage: BaseStorage,
        learner_of: Learners,
        flags: str,
    ) -> None:
        self.app, self.database, self.storage = app, database, storage
        self.learner_of, self.flags = learner_of, flags
        self._views, self._lock = dict[int, StudyView](), threading.Lock()
        replaced: dict[tuple[str, str], Route] = {
            ("GET", "/api/meta"): self.meta,
            ("GET", "/api/studies"): self.studies,
            ("GET", STUDY): self.detail,
            ("GET", f"{STUDY}/param_importances"): self.importances,
            ("GET", "/csv/<study_id:int>"): self.csv,
            ("POST", f"{STUDY}/rename"): self.rename,
            ("DELETE", STUDY): self.delete,
        }
        self._theirs = {(each.method, each.rule): each.callback for each in app.routes}
        for (method, rule), ours in replaced.items():
            app.route(rule, method, partial(self._answer, ours, self._theirs[method, rule]))

    def prefetch(self, name: str | None) -> None:
        """Read and fit a study, by default the last launched, while its user turns to a browser."""
        with suppress(InputError, StudyError), self._lock:
            study = open_study(self.database, name, newest=True)
            view = self._views.setdefault(study.study_id, StudyView(study, self.flags))
            view.document(self.storage)

    def meta(self, theirs: Route) -> Any:
        return theirs() | {"plotlypy_is_available": False}  # those plots read the bare rows

    def studies(self, theirs: Route) -> Any:
        hidden = {name + FINALISTS for name in study_names(self.database)}
        listed = theirs()["study_summaries"]
        ours = {name.removesuffix(FINALISTS) for name in hidden}
        for each in (each for each in listed if each["study_name"] in ours):
            each["user_attrs"] = StudyView.users(each["user_attrs"])
        return {"study_summaries": [each for each in listed if each["study_name"] not in hidden]}

    def detail(self, theirs: Route, study_id: int) -> Any:
        if view := self._view(study_id):
            return _reply(200, view.document(self.storage))
        self.app._inmemory_cache.clear()  # which goes by the id, and a later study may reuse that
        document = theirs(study_id)
        if "trials" not in document:
            return document
        rows = {row.number: row for row in self.storage.get_all_trials(study_id, deepcopy=False)}
        if any(row.constraints for row in rows.values()):  # it reads only Optuna's older form
            directions = self.storage.get_study_directions(study_id)
            best = _get_pareto_front_trials_by_trials(list(rows.values()), directions, True)
            notes = self.storage.get_study_system_attrs(study_id)
            document["best_trials"] = [serialize_frozen_trial(study_id, t, notes) for t in best]
            for each in (*document["trials"], *document["best_trials"]):
                each["constraints"] = list(rows[each["number"]].constraints.values())
        ended = sum(row.state.is_finished() for row in rows.values())
        return document | {"hpo": {"version": f"{document['name']} {ended}"}}

    def importances(self, theirs: Route, study_id: int) -> Any:
        if view := self._view(study_id):
            return importances(view.summary().effects)
        if all(each._study_id != study_id for each in self.storage.get_all_studies()):
            return theirs(study_id)
        directions = self.storage.get_study_directions(study_id)
        spec, trials = plain_study(directions, self.storage.get_all_trials(study_id, False))
        return importances([effects(spec, trials, index) for index in range(len(directions))])

    def csv(self, theirs: Route, study_id: int) -> Any:
        if not (view := self._view(study_id)):
            return theirs(study_id)
        study, chosen = view.storage, request.query.get("trial_ids", "").split(",")
        export = Export(study, self.learner_of(study.spec))
        rows = [t for t in export.state.trials if str(t.number) in chosen] or export.state.rows
        name = f"attachment; filename*=UTF-8''{quote(study.name, safe='')}.csv"
        table = csv_bytes(*export.table(rows))
        return HTTPResponse(table, Content_Type="text/csv; charset=utf-8", Content_Disposition=name)

    def rename(self, theirs: Route, study_id: int) -> Any:
        """In place. Its own copies part of a study, and knows nothing of finalists or workers."""
        if not (view := self._view(study_id)):
            return theirs(study_id)
        new = request.json.get("study_name") if isinstance(request.json, dict) else None
        rename_study(view.storage, new if isinstance(new, str) else "")
        listed = self.studies(self._theirs["GET", "/api/studies"])["study_summaries"]
        return _reply(201, next(each for each in listed if each["study_id"] == study_id))

    def delete(self, theirs: Route, study_id: int) -> Any:
        if not (found := name_and_uid(self.database, study_id)):
            return theirs(study_id)
        delete_study(self.database, *found)
        return HTTPResponse(status=204)

    def _answer(self, ours: Route, theirs: Route, **arguments: int) -> Any:
        try:
            with self._lock:  # the views read incrementally
                return ours(theirs, **arguments)
        except (InputError, StudyError) as error:
            LOG.warning("Refused: %s", error)
            return _reply(409, {"reason": str(error)})

    def _view(self, study_id: int) -> StudyView | None:
        if not (found := name_and_uid(self.database, study_id)):
            return None
        view = self._views.get(study_id)
        if not view or (view.storage.name, view.storage.definition.uid) != found:
            view = self._views[study_id] = StudyView(
                read_study(self.database, found[0]), self.flags
            )
        return view


def _reply(status: int, document: object) -> HTTPResponse:
    text = json.dumps(document, separators=(",", ":"), check_circular=False)
    return HTTPResponse(text, status, Content_Type="application/json")
