"""A function in its caller's process, and in forks of it, with real processes and signals."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import hpo as api
from tests.studies import eventually, is_gone, optuna_trials


@pytest.fixture
def script(write):
    def start(text, **variables):
        write("run.py", "import json, os, time, hpo, optuna\n" + textwrap.dedent(text))
        command, pipe = [sys.executable, "run.py"], subprocess.PIPE
        return subprocess.Popen(command, stdout=pipe, stderr=pipe, env=os.environ | variables)

    return start


def answer(process):
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err.decode()
    return json.loads(out), err.decode()


def test_a_function_changes_its_callers_variables_and_torch_stays_out(script):
    text = """
        import sys, threading
        seen = []
        def objective(trial):
            seen.append((isinstance(trial, optuna.Trial), threading.current_thread().name))
            return trial.suggest_float("x", 0, 1)
        hpo.optimize(objective, trials=12, timeout="10m")
        print(json.dumps([seen, "torch" in sys.modules]))
    """
    assert answer(script(text)) == ([[[True, "MainThread"]] * 12, False], "")


def test_forks_survive_a_crash_and_end_code_that_cannot_be_interrupted(script):
    text = """
        import ctypes
        def objective(trial):
            trial.suggest_float("x", 0, 1)
            match trial.number:
                case 1: ctypes.string_at(0)
                case 2: os._exit(3)
                case 3: sum(range(10**13))
            return 0
        sampler = optuna.samplers.RandomSampler(0)
        trials = hpo.optimize(objective, trials=5, trial_timeout=2, sampler=sampler).study.trials
        print(json.dumps([[t.user_attrs.get("detail", ""), t.params["x"]] for t in trials]))
    """
    (details, xs) = zip(*answer(script(text))[0], strict=True)
    for detail, cause in zip(
        details[1:], ("Segmentation", "status 3", "limit of 2 s"), strict=False
    ):
        assert cause in detail
    assert details[0] == details[4] == "" and len(set(xs)) == 5


@pytest.mark.parametrize(
    ("before", "cause"),
    [
        ("import sys; sys.platform = 'darwin'", "cannot fork"),
        (
            "import sys, types; on = types.SimpleNamespace(is_initialized=lambda: True)\n"
            "sys.modules['torch'] = types.SimpleNamespace(cuda=on, Tensor=type(on))",
            "CUDA has started",
        ),
        ("import concurrent.futures as f; pool = f.ProcessPoolExecutor()", "pool"),
        ("import concurrent.futures as f; (pool := f.ThreadPoolExecutor()).submit(int)", "pool"),
        (
            "import ctypes; c = ctypes.CDLL(None)\n"
            "c.pthread_create(ctypes.byref(ctypes.c_ulong()), None, c.pause, None)",
            "has started threads",
        ),
    ],
    ids=["macOS", "CUDA", "processes", "threads", "native threads"],
)
def test_where_a_fork_is_unsafe_trials_take_turns_and_keep_their_time_limit(script, before, cause):
    text = f"""hpo.optimize\n{before}
def objective(trial):
    time.sleep(600 * (trial.number == 1))
    return os.getpid()
trials = hpo.optimize(objective, trials=3, workers=2, trial_timeout=1).study.trials
print(json.dumps([t.value == os.getpid() or t.user_attrs["stop"] for t in trials]))
"""
    found, warning = answer(script(text))
    assert found == [True, "timed out", True]
    assert cause in warning and "FILE.py:FUNCTION" in warning


def test_an_exit_in_the_function_is_its_callers(hpo):
    with pytest.raises(SystemExit, match="no data"):
        api.optimize(lambda trial: sys.exit("no data"), name="s")
    assert [trial.state.name for trial in optuna_trials("s")] == ["WAITING"]


def test_a_time_limit_interrupts_the_function_and_hands_its_trial_back(hpo):
    cleaned = []

    def objective(trial):
        try:
            time.sleep(600 * trial.number)
        finally:
            cleaned.append(trial.number)
        return 1

    trials = api.optimize(objective, timeout=2).study.trials
    assert [trial.state.name for trial in trials] == ["COMPLETE", "WAITING"] and cleaned == [0, 1]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_a_caller_that_is_ended_leaves_no_process_and_its_name_resumes(script, workers, number):
    text = f"""
        def objective(trial):
            x = trial.suggest_float("x", 0, 1)
            if trial.number >= 2 and os.environ["HOLD"]:
                print(os.getpid(), os.getppid(), file=open("held", "a"), flush=True)
                time.sleep(600)
            return x
        print(hpo.optimize(objective, trials=5, workers={workers}, name="s").value)
    """
    held, first = Path("held"), script(text, HOLD="1")
    eventually(lambda: held.exists() and held.read_text().count("\n") == workers)
    first.send_signal(number)
    assert (b"KeyboardInterrupt" in first.communicate(timeout=60)[1]) == (number == signal.SIGINT)
    eventually(lambda: all(map(is_gone, set(held.read_text().split()) - {str(os.getpid())})))
    answer(script(text, HOLD=""))
    states = [trial.state.name for trial in optuna_trials("s")]
    assert states.count("COMPLETE") == 5 and len(states) == 5 + workers * (number == signal.SIGKILL)


def test_a_config_that_keeps_crashing_its_caller_is_given_up(script):
    text = """
        def objective(trial):
            if trial.suggest_int("n", 0, 9) == 7:
                os._exit(9)
            return 1
        settings = {"space.n": {"low": 0, "high": 6}, "baseline": {"n": 0}}
        study = hpo.optimize(objective, trials=1, name="s", settings=settings).study
        if len(study.trials) == 1:
            study.enqueue_trial({"n": 7})
        print(len(hpo.optimize(objective, trials=3, name="s", settings=settings).study.trials))
    """
    assert [script(text).wait() for _ in range(4)] == [9, 9, 9, 0]
    assert [t.user_attrs["stop"] for t in optuna_trials("s")[-2:]] == ["given up", "budget"]


def test_launches_that_overlap_add_their_n_trials(script, postgres):
    url = postgres.new_database()
    text = f"""
        def objective(trial):
            open(f"began-{{os.getpid()}}", "w").close()
            while sum(name.startswith("began") for name in os.listdir()) < 2:
                time.sleep(0.01)
            return trial.suggest_float("x", 0, 1)
        print(hpo.optimize(objective, n_trials=6, name="s", storage={url!r}).value)
    """
    for each in [script(text), script(text)]:
        answer(each)
    assert len(optuna_trials("s", url)) == 12
