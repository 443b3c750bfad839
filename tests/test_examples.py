import json
import runpy
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import matplotlib
import optuna
import pytest
from optuna import visualization
from optuna.visualization import matplotlib as static

import hpo as api
from tests.studies import eventually, optuna_trials

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_one_file_runs_under_optuna_and_hpo_and_optunas_plots_work_on_the_result(hpo):
    file = EXAMPLES / "sklearn_model.py"
    theirs = runpy.run_path(str(file), run_name="__main__")["study"]
    result = api.optimize(f"{file}:objective", direction="maximize", trials=30, workers=1)
    assert min(theirs.best_value, result.value) > 0.95

    frame = result.study.trials_dataframe()
    columns = {name for name in theirs.trials_dataframe() if not name.startswith("system_attrs")}
    assert set(frame.columns) >= columns
    assert (len(frame), frame["value"][result.trial]) == (30, result.value)
    assert set(frame["state"]) == {"COMPLETE", "PRUNED"}
    matplotlib.use("agg")
    names = "optimization_history intermediate_values slice param_importances edf timeline rank"
    for name in (*names.split(), "parallel_coordinate", "contour"):
        options = (
            {"params": ["C", "kernel"]}
            if name in ("rank", "contour", "parallel_coordinate")
            else {}
        )
        assert getattr(visualization, f"plot_{name}")(result.study, **options).data, name
    assert static.plot_optimization_history(result.study).has_data()


def test_the_network_learns_and_ends_alike_when_it_is_resumed(hpo, tmp_path):
    file = EXAMPLES / "torch_network.py"
    hpo("launch", f"{file}:objective", "--steps", 20, "--trials", 6, "--workers", 1)
    best = hpo("status", "--json").json["best"]
    assert best["value"] < 0.6  # guessing costs 2.3

    class Interrupted(optuna.trial.FixedTrial):
        seed, checkpoint, step = (
            optuna_trials("torch_network")[best["number"]].user_attrs["seed"],
            None,
            0,
        )

        def report(self, value, step, save):
            if step == 7:
                save(tmp_path)
                Interrupted.checkpoint, Interrupted.step = tmp_path, step
                raise KeyboardInterrupt

    objective = runpy.run_path(str(file))["objective"]
    with pytest.raises(KeyboardInterrupt):
        objective(Interrupted(best["params"]))
    assert objective(Interrupted(best["params"])).item() == pytest.approx(best["value"], rel=1e-4)


def test_the_command_beats_its_baseline_and_one_command_serves_its_dashboard(hpo, tmp_path):
    command = [sys.executable, "-m", "hpo", "launch", EXAMPLES / "command.toml", "--workers", "1"]
    with (log := tmp_path / "log").open("w") as file:
        launcher = subprocess.Popen([*command, "--dashboard", "--port", "0"], stderr=file)
    try:
        eventually(lambda: "stays up" in log.read_text())
        url = log.read_text().partition("Dashboard: ")[2].split()[0]
        with urlopen(url.replace("dashboard/studies", "api/studies")) as response:
            served = json.load(response)
        launcher.send_signal(2)
        assert launcher.wait(30) == 0
    finally:
        launcher.kill()
    best = hpo("status", "--json").json["best"]
    assert best["value"] < best["default_value"] / 10
    assert (len(served["trials"]), served["objective_names"]) == (40, ["loss"])
