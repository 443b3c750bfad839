"""Commands, as real processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hpo.learners.base import TrialError
from hpo.learners.custom.command import parse_report
from tests.studies import LOCAL, eventually, is_gone, optuna_trials, stored

HOSTILE = "a b; touch ran $(touch ran) `touch ran` '\"*"


def test_parameters_arrive_as_they_are_and_only_when_their_conditions_hold(
    launch, write, monkeypatch
):
    monkeypatch.delenv(
        "PYTHONPATH", raising=False
    )  # a Python of another version would choke on ours
    write(
        "job/fit.sh",
        """
        for each in "$HPO_SEED" "$@"; do printf '%s\\0' "$each"; done > "$HPO_TRIAL.arguments"
        [ -z "$PYTHONPATH" ] || exit 1
        sleep 600 &
        echo 'some noise'; echo 'hpo: {"value": 99}' >&2
        printf 'a progress bar\\r'; printf 'hpo: {"value": %s}' "$HPO_TRIAL"
        """,
    )
    write(
        "job/study.toml",
        f"""
        command = ["sh", "fit.sh"]
        direction = "maximize"
        search.trials = 24

        [space]
        decay = {{ low = -1e-5, high = 1e-5, when = {{ nesterov = [true] }} }}
        nesterov = {{ choices = [true, false], when = {{ optimizer = ["sgd"] }} }}
        optimizer = {{ choices = ["sgd", {json.dumps(HOSTILE)}] }}
        "model.layers" = {{ low = 2, high = 8, step = 2 }}
        data = "two words"
        """,
    )
    launch("job/study.toml")
    shapes = set()
    for trial in optuna_trials("study"):
        seed, *parts = Path(f"job/{trial.number}.arguments").read_text().split("\0")[:-1]
        given, params = dict(zip(parts[::2], parts[1::2], strict=True)), trial.params
        assert (int(seed), trial.value) == (trial.user_attrs["seed"], trial.number)
        assert given.keys() == {f"--{key}" for key in (*params, "data")}
        assert (given["--optimizer"], given["--data"]) == (params["optimizer"], "two words")
        assert given["--model.layers"] in ("2", "4", "6", "8")
        assert float(given.get("--decay", 0)) == params.get("decay", 0)
        assert "e" not in given.get("--decay", "")
        shapes.add((params["optimizer"], given.get("--nesterov"), "decay" in params))
    assert shapes == {("sgd", "true", True), ("sgd", "false", False), (HOSTILE, None, False)}
    assert not list(Path().rglob("ran"))


def test_a_pruned_or_failed_command_is_ended_with_all_its_children(launch, write):
    write(
        "fit.sh",
        """
        sleep 600 & echo $! >> pids
        echo "hpo: {\\"step\\": 2, \\"value\\": $HPO_TRIAL}"
        case $HPO_TRIAL in 0) exit;; *) wait;; esac
        """,
    )
    write(
        "study.toml",
        """
        command = ["sh", "fit.sh"]
        steps = 5
        space.x = { low = 0.0, high = 1.0 }
        """,
    )
    launch("study.toml", "--trials", 3)
    ends = [(trial.state.name, trial.value) for trial in optuna_trials("study")]
    assert ends == [("COMPLETE", 0), ("PRUNED", 1), ("PRUNED", 2)]
    eventually(lambda: all(map(is_gone, Path("pids").read_text().split())))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'cannot open data' >&2; exit 4", "exited with status 4\ncannot open data"),
        ("echo 'loss 0.3'", "printed no value"),
        ("echo 'hpo: value=3'", "printed 'hpo: value=3', which needs a JSON object"),
        ("kill -SEGV $$", "Segmentation fault"),
    ],
)
def test_a_command_that_never_works_stops_the_launch_with_the_cause(launch, write, script, cause):
    write("fit.sh", script)
    write("study.toml", 'command = ["sh", "fit.sh"]\nspace.x = { low = 0.0, high = 1.0 }')
    assert cause in launch("study.toml", status=1).err.partition("Error: Trials keep failing")[2]
    assert len(optuna_trials("study")) == 8


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("hpo: 0.4", "needs a JSON object"),
        ('hpo: {"loss": 0.4}', "'loss' should be step, constraints, and value or values"),
        ('hpo: {"step": 1}', "value must be one number"),
        ('hpo: {"value": "0.4"}', "value must be one number"),
        ('hpo: {"value": [1, 2]}', "value must be one number"),
        ('hpo: {"values": []}', "its values a list"),
        ('hpo: {"value": 1, "values": [1]}', "'value' should be"),
        ('hpo: {"value": 1, "constraints": [1]}', "a number for each name"),
        ('hpo: {"value": 1, "constraints": {"a": NaN}}', "a number for each name"),
        ('hpo: {"step": 1.5, "value": 1}', "step must be a whole number"),
        ('hpo: {"step": -1, "value": 1}', "step must be a whole number"),
    ],
)
def test_a_mistake_in_a_line_is_named(line, cause):
    with pytest.raises(TrialError, match=cause):
        parse_report(line)


def test_a_killed_workers_command_goes_on_from_its_step(write):
    write(
        "fit.sh",
        """
        echo $$ >> pids; echo "$HPO_STEP" >> starts
        [ "$HPO_STEP" = 0 ] || [ -f "$HPO_CHECKPOINT/$HPO_STEP" ] || exit 1
        for step in $(seq $((HPO_STEP + 1)) 6); do
            touch "$HPO_CHECKPOINT/$step"
            echo "hpo: {\\"step\\": $step, \\"value\\": $step}"
            [ $step != 3 ] || sleep 600
        done
        """,
    )
    write("study.toml", 'command = ["sh", "fit.sh"]\nspace.x = { low = 0.0, high = 1.0 }')
    command = [
        sys.executable,
        "-m",
        "hpo",
        "launch",
        "study.toml",
        "--trials",
        "1",
        "--workers",
        "1",
    ]
    launcher, study = subprocess.Popen(command), stored(LOCAL, "study")
    try:
        eventually(lambda: any(trial.step == 3 for trial in study.state().trials))
        os.kill(next(iter(study.workers())).pid, signal.SIGKILL)
        assert launcher.wait(60) == 0
    finally:
        launcher.kill()
    assert Path("starts").read_text().split() == ["0", "3"]
    assert optuna_trials("study")[1].intermediate_values == {n: n for n in range(1, 7)}
    assert all(map(is_gone, Path("pids").read_text().split()))
