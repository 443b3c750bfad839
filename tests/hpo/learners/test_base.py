"""The seam: a learner that knows nothing of the network gets the whole service."""

import csv
import json
import os
import subprocess
import sys
import tomllib

import optuna
import pytest

from benchmarks.service.launcher import Launch


@pytest.fixture
def without_the_network(tmp_path, monkeypatch):
    """In every process that is started, importing `oneshot` or torch is an error."""
    (folder := tmp_path / "blocked").mkdir()
    for name in ("oneshot", "torch"):
        (folder / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    assert subprocess.run([sys.executable, "-c", "import oneshot"]).returncode == 1


def test_a_negative_metric_is_maximised_through_launch_status_export_and_report(
    without_the_network, page, tmp_path
):
    def hpo(*arguments):
        command = [sys.executable, "-m", "hpo", *arguments, "--storage", storage]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    storage, log = f"sqlite:///{tmp_path}/studies.db", tmp_path / "log"
    launch = Launch(storage, tmp_path, 60, settings={"dimensions": 4})
    assert launch.start(log).wait(120) == 0, log.read_text()

    best = json.loads(hpo("status", "--json"))["best"]
    assert best["confirmed"] and best["default_value"] + 5 < best["value"] < -10
    assert best["params"]["x0"] == pytest.approx(0.8, abs=0.08)
    assert tomllib.loads(hpo("export")) == best["params"]

    hpo("export", "--csv", "trials.csv")
    with (tmp_path / "trials.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["state"] == "COMPLETE"]
    highest = max(float(row["value"]) for row in rows if not row["rerun"])
    assert highest == optuna.load_study(study_name="fake", storage=storage).best_value

    hpo("report")
    page.goto((tmp_path / "report.html").as_uri())
    text = page.inner_text("body")
    assert f"Winner: trial {best['number']}, log likelihood {best['value']:.6g}" in text
    assert page.locator("section img.chart").count() == 2
    assert not [word for word in ("epoch", "error", "MACs") if word in text]
