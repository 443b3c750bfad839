"""The spare documents in a study's companion, which make it whole after a rename elsewhere."""

from typing import Any

import sqlalchemy as sql

from hpo.storage import optuna_tables as tables
from hpo.storage.formats import CONTROL, DEFINITION, FINALISTS, FIRST_NAME, SPARE, WINNER
from hpo.storage.optuna_tables import STUDY_SYSTEM, STUDY_USER, study_attribute, study_id


def store_documents(connection: sql.Connection, name: str, documents: dict[str, Any]) -> None:
    spares = {SPARE + key: document for key, document in documents.items()}
    for each, values in ((name, documents), (name + FINALISTS, spares)):
        tables.set_attributes(connection, STUDY_SYSTEM, study_id(connection, each) or 0, values)


def renamed_elsewhere(connection: sql.Connection) -> dict[str, str]:
    """The new names of studies that plain optuna-dashboard has renamed, by their old ones.

    It copies the trials and user attributes to a new study, and deletes the rest but the companion.
    """
    ours, renamed = set(tables.studies_with(connection, DEFINITION)), {}
    for companion in tables.studies_with(connection, SPARE + DEFINITION):
        if (old := companion.removesuffix(FINALISTS)) not in ours:
            uid = study_attribute(connection, companion, SPARE + DEFINITION)["uid"]
            for new in set(tables.studies_with(connection, WINNER, STUDY_USER)) - ours:
                place = STUDY_USER, study_id(connection, new) or 0, WINNER
                free = new == old or study_id(connection, new + FINALISTS) is None
                if free and shown_uid(tables.get_attribute(connection, *place)) == uid:
                    renamed[old] = new
    return renamed


def reattach(old: str, new: str, connection: sql.Connection) -> None:
    if renamed_elsewhere(connection).get(old) == new:
        tables.set_study_name(connection, old + FINALISTS, companion := new + FINALISTS)
        keys = DEFINITION, CONTROL, FIRST_NAME
        documents = {key: study_attribute(connection, companion, SPARE + key) for key in keys}
        store_documents(connection, new, documents | {FIRST_NAME: documents[FIRST_NAME] or old})


def shown_uid(winner: object) -> str | None:
    return winner.get("study") if isinstance(winner, dict) else None
