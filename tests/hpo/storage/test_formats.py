import json

import pytest
import sqlalchemy as sql

from hpo.learners.siamese.study_file import built_in_studies, load_study
from hpo.storage import formats
from hpo.storage.optuna_tables import STUDY_SYSTEM, get_attribute, set_attributes
from tests.studies import claim, finish, new_study


@pytest.mark.parametrize("name", built_in_studies())
def test_a_definition_reads_back_exactly(name):
    definition = formats.StudyDefinition("uid", load_study(name), "data", 1, [{"a": 1}], {})
    stored = json.loads(json.dumps(formats.encode_definition(definition)))
    assert formats.decode_definition(name, stored) == definition


def test_a_study_of_a_newer_format_is_refused(hpo, storage):
    study = new_study(storage)

    def raise_format(connection):
        place = connection, STUDY_SYSTEM, study.study_id
        newer = {"format": formats.FORMAT + 1, "versions": {"hpo": "9.0"}}
        stored = get_attribute(*place, formats.DEFINITION)
        set_attributes(*place, {formats.DEFINITION: stored | newer})

    study.database.write(study.name, raise_format)
    assert "upgrade to hpo 9.0" in hpo("worker", "--storage", storage, status=2).err


def test_another_revision_of_optunas_tables_is_refused(hpo, storage):
    change = sql.text("UPDATE alembic_version SET version_num = 'v9.0.0.a'")
    new_study(storage).database.write("", lambda connection: connection.execute(change))
    for command in (["status"], ["launch", "demo"]):
        assert "revision v9.0.0.a" in hpo(*command, "--storage", storage, status=2).err


@pytest.mark.parametrize(
    ("table", "key", "text", "cause"),
    [
        ("study", formats.CONTROL, '{"format": 4}', "has format 4"),
        ("trial", formats.TRIAL, '{"format": 4}', "has format 4"),
        ("study", formats.DEFINITION, '{"format": "two"}', "damaged"),
        ("study", formats.DEFINITION, "{}", "damaged"),
        ("study", formats.CONTROL, "[1]", "damaged"),
        ("trial", formats.TRIAL, '{"format": 2, "sta', "damaged"),
        ("trial", formats.TRIAL, "[" * 5000, "damaged"),
    ],
    ids=lambda each: each[:20],
)
def test_a_document_that_cannot_be_read_is_named_and_hides_no_other_study(
    hpo, tmp_path, table, key, text, cause
):
    study = new_study(storage := f"sqlite:///{tmp_path}/studies.db")
    claim(study)
    change = sql.text(f"UPDATE {table}_system_attributes SET value_json = :text WHERE key = :key")
    study.database.write("", lambda c: c.execute(change, {"text": text, "key": key}))
    new_study(storage, name="sound")
    assert cause in hpo("status", "--name", "fake", "--storage", storage, status=2).err
    listed = hpo("status", "--all", "--json", "--storage", storage)
    assert [each["name"] for each in listed.json] == ["sound"] and cause in listed.err


def test_the_winner_is_stored_and_not_chosen_again(hpo, storage, monkeypatch):
    winner = finish(new_study(storage)).state().winner
    monkeypatch.setattr("hpo.schedulers.base.Scheduler.winner", lambda *_: None)
    assert new_study(storage).state().winner == winner
    assert hpo("status", "--storage", storage, "--json").json["best"]["number"] == winner.number


def test_the_stored_keys_are_those_of_the_format(tmp_path):
    """They follow the classes' fields. A change here needs an alias, or a migration."""
    study = finish(new_study(f"sqlite:///{tmp_path}/studies.db", 2))
    state, definition = study.state(), formats.encode_definition(study.definition)
    control, spec = formats.encode_control(state, study.inferred, "uid"), definition["spec"]
    dimensions = spec["space"]["dimensions"]
    for document, keys in [
        (definition, "format uid spec fingerprint revision starts versions call paths"),
        (
            spec,
            "learner settings request description metric others search steps space baseline "
            "isolated earlier",
        ),
        (spec["metric"], "name key direction bounds percent whole step cost task"),
        (
            spec["search"],
            "trials budget trial_timeout seed sampler pruner rungs keep checkpoints finalists "
            "checkpoint_gb reruns min_delta",
        ),
        (
            spec["space"],
            "dimensions ties families structural conditions fixed open priors stages changed",
        ),
        (dimensions["x0"], "low high step spacing knee prior spread"),
        (dimensions["kind"], "choices prior spread"),
        (
            control,
            "format study uid target closed stops budget trial_timeout winner horizon learnt",
        ),
        (control["learnt"], "steps dimensions ranges unchanged"),
        (
            control["winner"],
            "number ordinal params confirmed value default_value gain step baseline_id",
        ),
        (control["winner"]["value"], "mean ci95"),
        (
            formats.encode_trial(state.trials[0]),
            "format number state ordinal rerun params proposal seed attempt worker checkpoint "
            "queued first_step step rungs begun_then begun_at_end redone value best constraints "
            "stop cause detail traceback cost seconds conditions others others_at_rungs",
        ),
    ]:
        assert set(document) == set(keys.split())


@pytest.mark.parametrize(
    ("detail", "cause"),
    [
        ("its worker was silent for 30 s", "silence"),
        ("it hung, with", "hang"),
        ("it raised", "fault"),
    ],
)
def test_an_attempt_that_format_2_lost_keeps_its_cause(detail, cause):
    lost = {"format": 2, "ordinal": 0, "params": {}, "seed": 0, "rungs": [], "state": "LOST"}
    assert formats.decode_trial(lost | {"detail": detail}).cause == cause
