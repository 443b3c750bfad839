"""What a checkpoint of a user's code is trusted for, and when it is kept."""

from pathlib import Path

import optuna
import pytest

import hpo as api
from tests.studies import LOCAL, optuna_trials, stored


def looping(lengths, broken=lambda trial: False):
    def objective(trial):
        if broken(trial):
            raise OSError("the data is not mounted")
        x, loss = trial.suggest_float("x", 0, 1), 0.0
        for step in range(trial.step + 1, lengths(trial) + 1):
            loss = 1 + x + 1 / step
            trial.report(loss, step, save=lambda to, n=step: (to / "step").write_text(str(n)))
            if trial.should_prune():
                raise optuna.TrialPruned()
        return loss

    return objective


def test_a_trial_that_is_paused_at_its_own_last_step_gets_its_true_value(hpo):
    result = api.optimize(looping(lambda trial: 2 if trial.number else 16), trials=8)
    complete = [t for t in result.study.trials[1:] if t.state.name == "COMPLETE"]
    assert complete and all(t.value == 1 + t.params["x"] + 1 / 2 for t in complete)
    assert "no new step" in "".join(file.read_text() for file in Path().rglob("*.log"))


def test_a_command_that_is_paused_at_its_own_last_step_gets_its_true_value(hpo, launch, write):
    write(
        "fit.sh",
        """
        last=2; [ "$HPO_TRIAL" = 0 ] && last=16; final=0
        for step in $(seq $((HPO_STEP + 1)) $last); do
            final=7; echo $step > "$HPO_CHECKPOINT/step"
            printf 'training... '; echo "hpo: {\\"step\\": $step, \\"value\\": $2}"
        done
        echo "hpo: {\\"value\\": $final} done"
        """,
    )
    write("fit.toml", 'command = ["sh", "fit.sh"]\nspace.x = { low = 0.0, high = 1.0 }')
    launch("fit.toml", "--trials", 6)
    values = [t.value for t in optuna_trials("fit") if t.state.name == "COMPLETE"]
    assert len(values) > 1 and set(values) == {7}
    hpo("export", "--checkpoint", "best")
    assert Path("best/step").read_text() == "16\n"


@pytest.mark.parametrize("last", [2, 1])
def test_a_commands_last_report_is_its_value_whatever_its_step(launch, write, last):
    lines = (f'hpo: {{"step": {s}, "value": {v}}}' for s, v in ((1, "NaN"), (2, 7), (last, 3)))
    write("fit.sh", f"printf %s '{' 50% '.join(lines)}'")
    write("fit.toml", 'command = ["sh", "fit.sh"]\nspace.x = { low = 0.0, high = 1.0 }')
    launch("fit.toml", "--trials", 1)
    assert [trial.value for trial in optuna_trials("fit")] == [3]


@pytest.mark.parametrize("workers", [1, 2])
def test_the_winner_keeps_the_checkpoint_of_its_end_and_no_other_does(hpo, workers):
    result = api.optimize(looping(lambda _: 16), steps=16, trials=10, workers=workers)
    assert (result.checkpoint / "step").read_text() == "16"
    assert list(Path.cwd().rglob("step-*")) == [result.checkpoint]
    hpo("export", "--checkpoint", "best")
    assert Path("best/step").read_text() == "16"
    assert "already exists" in hpo("export", "--checkpoint", "best", status=2).err
    other = "--trial", 1 if result.trial == 0 else 0
    assert "no checkpoint" in hpo("export", *other, "--checkpoint", "other", status=2).err
    assert api.optimize(lambda trial: 0, trials=1).checkpoint is None


def test_neither_a_time_limit_nor_an_unrelated_error_loses_a_paused_trial(hpo, step_clock):
    options, resumed = {"steps": 16, "trials": 400, "name": "s"}, []
    api.optimize(looping(lambda _: 16), timeout=60, **options)
    paused = stored(LOCAL, "s").state().paused
    saved = set(Path().rglob("step-*"))
    assert len(paused) > 3 and len(saved) > len(paused)

    with pytest.raises(api.StudyError, match=r"handed back(.|\n)*not mounted"):
        api.optimize(looping(lambda _: 16, lambda _: True), **options | {"trials": 1})
    assert set(Path().rglob("step-*")) == saved and not stored(LOCAL, "s").state().trials.failed

    api.optimize(looping(lambda _: 16, lambda t: resumed.append(t.step)), **options | {"trials": 1})
    assert resumed and all(resumed)


def test_a_launch_says_what_its_trials_will_buy_and_how_to_spend_more(hpo, launch, write, caplog):
    write(
        "fit.sh",
        """for step in $(seq 64); do echo "hpo: {\\"step\\": $step, \\"value\\": $2}"; done""",
    )
    write("fit.toml", 'command = ["sh", "fit.sh"]\nsteps = 64\nspace.x = { low = 0.0, high = 1.0 }')
    # Each looks for 4 steps, and half go on from each rung: 4 + 2 + 2 + 2 + 2. Two more are whole.
    assert "about 248 of the 640 steps" in launch("fit.toml", "--trials", 10).err
    assert "about" not in launch("fit.toml", "--trials", 11, "--budget", 999).err.split("|")[0]

    def spent(**limits):
        trials = api.optimize(looping(lambda _: 64), steps=64, trials=10, **limits).study.trials
        return sum(len(trial.intermediate_values) for trial in trials)

    optuna.logging.set_verbosity(optuna.logging.INFO)
    optuna.logging.enable_propagation()
    try:
        assert spent() < 300 < 450 < spent(budget=500)
    finally:
        optuna.logging.disable_propagation()
    assert sum("To spend more" in each.message for each in set(caplog.records)) == 1
