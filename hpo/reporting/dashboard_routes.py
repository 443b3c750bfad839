"""The routes of optuna-dashboard that are replaced."""

import json
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from bottle import Bottle, HTTPResponse, request
from optuna.storages import BaseStorage
from optuna.study._multi_objective import _get_pareto_front_trials_by_trials
from optuna_dashboard._serializer import serialize_frozen_trial
from optuna_dashboard._storage import get_trials

from hpo.errors import InputError, StudyError
from hpo.storage.database import Database
from hpo.storage.registry import delete_study, name_and_uid, read_study, rename_study

LOG = logging.getLogger("hpo")
STUDY = "/api/studies/<study_id:int>"
SUB_PATH = (
    "The dashboard cannot run under a sub-path: behind a proxy, give it a host name or a port of "
    "its own."
)


def keep_studies_whole(app: Bottle, database: Database) -> None:
    """Replace renaming and deleting for our studies. optuna-dashboard renames by copying part of
    a study and deleting the rest, and knows nothing of its finalists or its workers."""
    list_studies = _view(app, "GET", "/api/studies")

    def rename(study_id: int, name: str, _: str) -> HTTPResponse:
        new = request.json.get("study_name") if isinstance(request.json, dict) else None
        rename_study(read_study(database, name), new if isinstance(new, str) else "")
        summaries = list_studies()["study_summaries"]
        return _reply(201, next(each for each in summaries if each["study_id"] == study_id))

    def delete(_: int, name: str, uid: str) -> HTTPResponse:
        delete_study(database, name, uid)
        return HTTPResponse(status=204)

    def edit(ours: Callable[..., Any], theirs: Callable[..., Any], study_id: int) -> Any:
        try:
            found = name_and_uid(database, study_id)
            return ours(study_id, *found) if found else theirs(study_id)
        except (InputError, StudyError) as error:
            LOG.warning("Refused: %s", error)  # the page says only that it failed
            return _reply(409, {"reason": str(error)})

    for method, rule, ours in (("POST", f"{STUDY}/rename", rename), ("DELETE", STUDY, delete)):
        app.route(rule, method, partial(edit, ours, _view(app, method, rule)))


def heed_constraints(app: Bottle, storage: BaseStorage) -> None:
    """Serve each trial's constraints, which optuna-dashboard reads only in Optuna's older form,
    and keep infeasible trials off its front."""
    theirs = _view(app, "GET", STUDY)

    def detail(study_id: int) -> Any:
        document = theirs(study_id)
        if "trials" not in document:
            return document
        rows = {row.number: row for row in get_trials(app._inmemory_cache, storage, study_id)}
        if any(row.constraints for row in rows.values()):
            directions = storage.get_study_directions(study_id)
            best = _get_pareto_front_trials_by_trials(list(rows.values()), directions, True)
            attributes = storage.get_study_system_attrs(study_id)
            document["best_trials"] = [
                serialize_frozen_trial(study_id, t, attributes) for t in best
            ]
            for each in (*document["trials"], *document["best_trials"]):
                each["constraints"] = list(rows[each["number"]].constraints.values())
        return document

    app.route(STUDY, "GET", detail)


def explain_proxies(app: Bottle) -> None:
    """Make it work behind a proxy, but for a sub-path: its addresses all start at the root."""
    # Its own redirect names the scheme and host that it was reached by, which are the proxy's view.
    app.route("/", "GET", lambda: HTTPResponse(status=302, Location="dashboard"))
    app.error(404, lambda _: f"There is no such page. {SUB_PATH}")


def _view(app: Bottle, method: str, rule: str) -> Any:
    """The route's callback. This fails if a later optuna-dashboard has moved the route."""
    return {(each.method, each.rule): each.callback for each in app.routes}[method, rule]


def _reply(status: int, document: object) -> HTTPResponse:
    return HTTPResponse(json.dumps(document), status, Content_Type="application/json")
