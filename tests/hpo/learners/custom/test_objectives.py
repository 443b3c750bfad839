"""Several objectives and constraints, from Python and from a command."""

import csv
import json
import warnings
from pathlib import Path

import optuna
import pytest

import hpo as api
from tests.studies import LOCAL, optuna_trials, plain

TWO = {"directions": ["minimize", "maximize"], "metrics": ["error", "seconds"]}


def pausing(trial):
    x, y = (trial.suggest_float(key, 0, 1) for key in "xy")
    trial.set_constraint("memory", x - 0.8)
    for step in range(trial.step + 1, 9):
        values = (1 - x) ** 2 + y + 1 / step, -step * (0.1 + x)
        trial.report(values if step % 2 else values[0], step, save=lambda folder: None)
        if trial.should_prune():
            raise optuna.TrialPruned
    return values


def test_the_front_is_optunas_and_is_the_same_everywhere(hpo, storage):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The constraint value is ignored")
        result = api.optimize(pausing, **TWO, steps=8, budget=200, name="s", storage=storage)
    study = optuna.load_study(study_name="s", storage=plain(storage))
    best = {trial.number: (trial.params, trial.values) for trial in study.best_trials}
    assert {each.trial: (each.params, each.values) for each in result.front} == best
    assert len(best) > 3 and all(params["x"] <= 0.8 for params, _ in best.values())
    assert len(study.trials) > 200 / 8 and study.metric_names == ["error", "seconds"]
    assert result.value == min(values[0] for _, values in best.values())
    assert all(each.checkpoint.exists() for each in result.front)

    flags = "--name", "s", "--storage", storage
    assert {each["number"] for each in hpo("status", "--json", *flags).json["front"]} == set(best)
    assert f"The front has {len(best)} trials" in hpo("status", *flags).out
    hpo("export", "--csv", "all.csv", *flags)
    rows = csv.DictReader(Path("all.csv").read_text("utf-8-sig").splitlines())
    marked = {int(r["number"]): float(r["values_seconds"]) for r in rows if r["front"] == "True"}
    assert marked == {number: values[1] for number, (_, values) in best.items()}
    hpo("report", *flags)
    assert Path("report.html").read_text().partition('id="front"')[2].count("<tr><td>") >= len(best)

    limit = sorted(values[1] for _, values in best.values())[2]
    params, _ = min((each for each in best.values() if each[1][1] >= limit), key=lambda e: e[1][0])
    condition = f"seconds >= {limit} and error < 100"
    assert hpo("export", "--json", "--where", condition, *flags).json == params
    for condition, cause in [
        ("secs < 3", "use one of error, seconds"),
        ("seconds > 5", "seconds from"),
        ("__import__('os').system('touch ran') < 1", "use one of"),
        ("error = 3", "cannot be read"),
    ]:
        assert cause in hpo("export", "--where", condition, *flags, status=2).err
    assert not Path("ran").exists()

    more = api.optimize(pausing, steps=8, budget=230, name="s", storage=storage)
    assert len(more.study.trials) > len(optuna_trials("s", storage)) - 1 >= max(best)


def test_a_plain_study_of_several_objectives_goes_on_with_optunas_sampler(hpo):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return x, (x - 0.5) ** 2, float("nan") if trial.number == 7 else -x

    Path("hpo-runs").mkdir()
    study = optuna.create_study(storage=LOCAL, study_name="p", directions=["minimize"] * 3)
    study.optimize(objective, 5)
    sampler = optuna.samplers.NSGAIISampler(population_size=4, seed=0)
    result = api.optimize(objective, name="p", n_trials=8, sampler=sampler)
    assert {each.trial for each in result.front} == {t.number for t in study.best_trials}
    assert [t.number for t in study.trials if t.values is None] == [7] and len(study.trials) == 13


@pytest.mark.parametrize(
    ("objective", "keywords", "cause"),
    [
        (lambda trial: (1, 2), {}, "returned 2 values, and the study has 1 objective"),
        (lambda trial: 1, TWO, "returned 1 value, and the study has 2 objectives"),
        (lambda trial: trial.report([1, 2, 3], 1), TWO, "reported 3 values"),
        (pausing, {"directions": ["minimize"] * 5}, "4 at most"),
        (pausing, TWO | {"metrics": ["a"]}, "one for each direction"),
        (pausing, TWO | {"metrics": ["a", "a"]}, "a different one"),
        (pausing, TWO | {"direction": "minimize"}, "leave one out"),
        (pausing, TWO | {"pruner": optuna.pruners.MedianPruner()}, "judge one objective"),
        (pausing, TWO | {"settings": {"search.sampler": "tpe"}}, "ranks by one objective"),
    ],
)
def test_a_mistake_is_named_and_costs_no_trial(hpo, objective, keywords, cause):
    with pytest.raises(api.InputError, match=cause):
        api.optimize(objective, name="s", trials=3, **keywords)
    if Path("hpo-runs/s").parent.joinpath("studies.db").exists() and "value" in cause:
        assert not any(trial.state.is_finished() for trial in optuna_trials("s"))


def test_with_no_feasible_trial_there_is_no_winner_and_the_nearest_is_shown(hpo):
    def objective(trial):
        trial.set_constraint("size", 1 + (x := trial.suggest_float("x", 0, 1)))
        return -x

    with pytest.raises(api.InputError, match="no winner") as error:
        api.optimize(objective, name="s", trials=6)
    nearest = min(optuna_trials("s"), key=lambda trial: trial.params["x"])
    words = f"nearest miss is trial {nearest.number}, which is over size by 1"
    assert words in str(error.value) and words in hpo("status").out
    assert hpo("status", "--json").json["nearest"]["number"] == nearest.number


def test_a_command_gives_values_and_constraints_of_which_the_last_count(hpo, launch, write):
    write(
        "fit.sh",
        """
        for step in 1 2 3 4; do
          echo "hpo: {\\"step\\": $step, \\"values\\": [$2, $((10 - $2))], \\
            \\"constraints\\": {\\"late\\": $((3 - step)), \\"big\\": $(($2 - 3))}}"
        done
        """,
    )
    write("s.toml", 'command = ["sh", "fit.sh"]\nsteps = 4\nspace.n = { low = 1, high = 6 }')
    assert "printed 2 values" in launch("s.toml", status=2).err
    flags = "--direction", "maximize", "--direction", "maximize", "--metric", "n", "--metric", "m"
    ended = launch("s.toml", *flags, "--trials", 6, "--set", "search.keep=1")
    assert json.loads(ended.out.partition("Parameters:")[2].splitlines()[0]) == {"n": 3}
    front = hpo("status", "--json").json["front"]
    assert [each["values"] for each in front] == [[3, 7], [2, 8], [1, 9]]
    assert {t.state.name for t in optuna_trials("s") if t.params["n"] > 3} == {"PRUNED"}
