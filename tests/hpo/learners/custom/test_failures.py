"""Trials that fail, and machines that do, with real processes and signals."""

import os
import random
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.studies import LOCAL, eventually, is_gone, optuna_trials, stored

RESUMING = """
    import os, subprocess, time
    import optuna

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        child = subprocess.Popen(["sleep", "600"])
        with open("pids", "a") as file:
            print(os.getpid(), child.pid, file=file)
        total = float((trial.checkpoint / "total").read_text()) if trial.checkpoint else 0.0

        def note(what, step):
            with open("journal", "a") as file:
                print(trial.seed, what, step, file=file)

        def save(folder):
            (folder / "total").write_text(str(total))
            note("saving", step)

        note("start", trial.step)
        for step in range(trial.step + 1, STEPS + 1):
            time.sleep(0.05)
            total += x
            trial.report(total / step, step, save=save)
            note("reported", step)
        child.kill()
        return total
    """


def start(*arguments):
    command = [sys.executable, "-m", "hpo", "launch", "train.py:objective", *map(str, arguments)]
    with Path("launch.log").open("a") as log:
        return subprocess.Popen(command, stdout=log, stderr=log)


def all_gone():
    return all(map(is_gone, Path("pids").read_text().split()))


@pytest.mark.processes
def test_each_kind_of_failure_ends_its_trial_with_its_cause_and_the_study_goes_on(
    hpo, launch, write
):
    write(
        "train.py",
        """
        import ctypes, os, signal, subprocess, sys, time
        import optuna

        def objective(trial):
            trial.suggest_float("x", 0, 1)
            print("about to try", trial.number)
            child = subprocess.Popen(["sleep", "600"], start_new_session=trial.number == 7)
            with open("pids", "a") as file:
                print(child.pid, file=file)
            match trial.number:
                case 1: raise KeyError("no such layer")
                case 2: return float("nan")
                case 3: trial.report(1, -1)
                case 4: os._exit(3)
                case 5: ctypes.string_at(0)
                case 6: return None
                case 7:
                    signal.signal(signal.SIGTERM, signal.SIG_IGN)
                    time.sleep(600)
                case 8: sys.exit("no data")
                case 9: raise optuna.TrialPruned()
                case 10: os.kill(os.getpid(), signal.SIGKILL)
            return trial.number
        """,
    )
    launch("train.py:objective", "--trials", 12, "--trial-timeout", "2s")
    trials = optuna_trials("train")
    causes = [
        "KeyError: 'no such layer'",
        "is nan",
        "non-negative",
        "status 3",
        "Segmentation fault",
    ]
    causes += ["returned None", "time limit of 2 s", "SystemExit: no data"]
    for trial, cause in zip(trials[1:], causes, strict=False):
        assert (trial.state.name, trial.value, len(trial.params)) == ("FAIL", None, 1)
        assert cause in trial.user_attrs["detail"]
        log = next(Path().rglob(f"trial-{trial.number}.log")).read_text()
        assert f"about to try {trial.number}" in log
    assert 'train.py", line' in trials[1].user_attrs["traceback"].splitlines()[1]
    assert "in objective" in trials[5].user_attrs["traceback"]
    # SIGKILL comes from the machine, so that trial alone is tried again.
    assert [t.state.name for t in trials[9:]] == ["PRUNED", "FAIL", "COMPLETE", "COMPLETE"]
    counts = hpo("status", "--json").json["trials"]
    assert (counts["finished"], counts["failed"], counts["lost"]) == (12, 9, 1)
    hpo("report")
    assert "the objective raised KeyError" in Path("report.html").read_text(encoding="utf-8")
    eventually(all_gone)


def test_a_mistake_stops_the_launch_with_its_traceback_and_costs_no_trials(launch, write):
    write("train.py", "def objective(trial):\n    return trial.suggest_float('x', 0, 1) + oops")
    lines = launch("train.py:objective", "--trials", 20, status=1).err.splitlines()
    assert lines[-1] == "NameError: name 'oops' is not defined"
    assert any('train.py", line 2, in objective' in line for line in lines)
    assert not any("hpo/learners" in line for line in lines)
    assert len(optuna_trials("train")) == 8
    write("train.py", "def objective(trial):\n    return trial.suggest_float('x', 0, 1)")
    launch("train.py:objective", "--trials", 20)
    assert [trial.state.name for trial in optuna_trials("train")] == ["FAIL"] * 8 + [
        "COMPLETE"
    ] * 20


def test_an_import_that_fails_shows_its_traceback(launch, write):
    write("train.py", "import absent\ndef objective(trial): pass")
    error = launch("train.py:objective", status=2).err
    assert 'train.py", line 1' in error and error.endswith("No module named 'absent'\n")


@pytest.mark.parametrize("how", ["Ctrl-C", "stop", "SIGTERM to all", "a damaged checkpoint"])
def test_a_trial_that_is_stopped_goes_on_from_its_checkpoint(hpo, launch, write, how):
    write("train.py", RESUMING.replace("STEPS", "30"))
    launcher, study = start("--trials", 1, "--workers", 1), stored(LOCAL, "train")
    eventually(lambda: any(trial.step >= 3 for trial in study.state().trials))
    if how == "stop":
        hpo("stop")
    elif how == "SIGTERM to all":  # as Slurm sends it
        for process in [psutil.Process(launcher.pid), *psutil.Process(launcher.pid).children(True)]:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
    else:
        launcher.send_signal(signal.SIGINT)
    assert launcher.wait(60) == {"stop": 0, "SIGTERM to all": 143}.get(how, 130)
    eventually(all_gone)
    (folder,) = Path().rglob("step-*")
    if how == "a damaged checkpoint":
        (folder / "total").write_text("damaged")
    launch("train.py:objective")
    (trial,) = optuna_trials("train")
    assert trial.value == pytest.approx(30 * trial.params["x"])
    assert sorted(trial.intermediate_values) == list(range(1, 31))
    starts = [
        line.split()[2] for line in Path("journal").read_text().splitlines() if "start" in line
    ]
    assert starts == ["0", "0" if how == "a damaged checkpoint" else folder.name.split("-")[1]]
    assert [each.name for each in Path().rglob("step-*")] == ["step-30"]


def test_40_trials_on_4_workers_under_repeated_kills(write, postgres):
    write("train.py", RESUMING.replace("STEPS", "8"))
    flags = "--trials", 40, "--workers", 4, "--storage", (url := postgres.new_database())
    launcher, study, chance = start(*flags), stored(url, "train"), random.Random(0)
    try:
        for kill, finished in enumerate(range(4, 36, 4)):
            eventually(lambda finished=finished: len(study.state().finished) >= finished)
            if kill == 5:
                launcher.kill()
                launcher.wait()
                launcher = start(*flags)
                continue
            busy = eventually(lambda: {t.worker for t in study.state().running() if t.step > 1})
            pids = [each.pid for each in study.workers() if each.id in busy]
            with suppress(ProcessLookupError, IndexError):
                os.kill(chance.choice(pids), signal.SIGKILL)
        assert launcher.wait(120) == 0, Path("launch.log").read_text()
    finally:
        launcher.kill()
    eventually(all_gone)

    trials = optuna_trials("train", url)
    ends = Counter(trial.user_attrs["stop"] for trial in trials)
    assert ends.keys() == {"budget", "lost"} and ends["budget"] == 40 and ends["lost"] >= 5
    complete = [trial for trial in trials if trial.state.name == "COMPLETE"]
    assert len({trial.user_attrs["config"] for trial in complete}) == 40
    for trial in complete:
        assert trial.value == pytest.approx(8 * trial.params["x"])
        assert sorted(trial.intermediate_values) == list(range(1, 9))

    # A checkpoint is committed by the time its report returns, and may be from when it is written.
    saving, committed, resumed = Counter(), Counter(), 0
    for seed, what, step in map(str.split, Path("journal").read_text().splitlines()):
        if what == "start":
            # From the last step there is nothing to go on to, so it starts again.
            assert int(step) in (committed[seed], saving[seed], 0 if saving[seed] == 8 else None)
            resumed += int(step) > 0
        if what == "saving":
            saving[seed] = int(step)
        elif saving[seed] == int(step):
            committed[seed] = int(step)
    assert resumed >= 5
    assert [each.name for each in Path().rglob("step-*")] == ["step-8"]
