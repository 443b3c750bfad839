import csv
import io

from tests.studies import finish, new_study, stored


def test_an_empty_study_exports_nothing(hpo, storage, tmp_path):
    new_study(storage)
    for command in ("export -o out", "export --csv out", "export --model out"):
        assert "has no trial" in hpo(*command.split(), "--storage", storage, status=2).err
    assert not (tmp_path / "out").exists()
    hpo("report", "--storage", storage)
    assert "Not begun; maximising" in (tmp_path / "report.html").read_text()
    assert hpo("status", "--storage", storage, "--json").json["best"] is None


def test_the_csv_has_every_trial_and_no_formula(hpo, storage, tmp_path):
    state = finish(new_study(storage, name="=cmd()")).state()
    hpo("export", "--storage", storage, "--csv", "trials.csv")
    with (tmp_path / "trials.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["value"]) for row in rows] == [trial.value for trial in state.rows]
    assert {row["study"] for row in rows} == {"'=cmd()"}


def test_several_studies_are_listed_and_one_is_deleted_only_after_a_yes(hpo, storage, monkeypatch):
    for name in ("one", "two"):
        finish(new_study(storage, name=name))
    place = "--storage", storage
    asked = hpo("status", *place, status=2).err
    assert "one" in asked and "two" in asked
    for answer, status, left in (("n", 1, ["one", "two"]), ("y", 0, ["two"])):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer + "\n"))
        hpo("delete", "--name", "one", *place, status=status)
        assert [each["name"] for each in hpo("status", "--all", *place, "--json").json] == left
    assert stored(storage, "two").state().winner.confirmed
