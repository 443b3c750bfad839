import numpy as np
import pytest

from benchmarks.search.beyond.__main__ import recorded
from benchmarks.search.beyond.scores import COMPARISONS
from benchmarks.search.clock import Setting, simulate
from benchmarks.search.regret import Cell, ranks, ratio, regrets
from benchmarks.search.run import RESULTS, read_results, run
from benchmarks.search.suites import SUITES, references, tasks_of
from benchmarks.search.task import Parameter, Task
from tests.conftest import require


@pytest.fixture
def curves(data):
    require((data / "curves").is_dir(), "HPO_DATA has no curves/")
    return data


def test_a_resumed_trial_pays_only_for_its_new_steps_and_workers_share_the_clock():
    class Turns:
        asked = iter("abab")

        def ask(self):
            name = next(self.asked, None)
            return name and (name, {"x": {"a": 10, "b": 20}[name]})

        def tell(self, trial, step, loss):
            told.append((trial, step, loss))
            return step != 1

    told, falling = [], lambda configs: configs[0]["x"] - np.array([[1, 3, 2]])
    task = Task("", "", (Parameter("x"),), 3, falling)
    assert simulate(Turns(), Setting(task, 0, 5, workers=2)) == ([9, 9, 7, 7, 7], 3)
    assert told == [("a", 1, 9), ("b", 1, 19), ("a", 2, 7), ("b", 2, 17), ("a", 3, 7)]


@pytest.mark.parametrize(
    ("suite", "method", "trainings"),
    [
        ("lcbench", "random", 20),
        ("taskset", "two steps, then the best", 10),
        ("xgboost", "random", 100),
        ("lcbench", "hpo", 10),
        ("taskset", "hpo", 10),
        ("xgboost", "hpo", 100),
        ("bbob", "Optuna CMA-ES", 50),
        ("sparse", "random", 150),
        ("mixed", "random", 50),
        ("tables-nasbench201", "hpo", 20),
        ("tables-nmt", "random", 20),
    ],
)
def test_a_result_on_record_repeats(curves, suite, method, trainings):
    task = tasks_of(suite, curves, False)[0]
    (result,) = run(method, task, 0, [trainings], 1, False)
    (recorded,) = (each for each in read_results(suite) if each[:6] == result[:6])
    assert result.loss == pytest.approx(recorded.loss, abs=1e-4)


def test_no_task_that_settings_were_tuned_on_is_reported(curves):
    for suite in SUITES:
        tuned = {task.name for task in tasks_of(suite, curves, True)}
        reported = {each.task for each in read_results(suite)}
        names = [name for name, each in COMPARISONS.items() if each.suite == suite]
        runs = (each for key, each in recorded(RESULTS / "beyond.csv").items() if key[0] in names)
        reported |= {task for each in runs for task, _ in each}
        assert tuned and reported and not tuned & reported


def test_the_search_beats_random_search_on_public_curves(curves):
    def mean_regret(method):
        found = []
        for task in tasks_of("lcbench", curves, True)[:4]:
            best, median = references()["lcbench", task.name]
            found += [
                (each.loss - best) / (median - best)
                for each in run(method, task, 0, [10], 1, False)
            ]
        return np.mean(found)

    assert mean_regret("hpo") < 0.6 * mean_regret("random")


def test_regrets_ratios_and_ranks_are_paired(tmp_path):
    best, median = references()["taskset", task := "patch32_GRU64_avg_bs128"]
    rows = [("a", 0, best), ("a", 1, median), ("a", 2, median), ("b", 0, median), ("b", 1, median)]
    lines = [f"{method},{task},{seed},1,0,5,{loss},0" for method, seed, loss in rows]
    (tmp_path / "taskset.csv").write_text("\n".join(["header", *lines]))
    cells = regrets("taskset", tmp_path)
    assert list(cells[Cell("a", 5)].values()) == [0, 1, 1]
    assert ranks(cells, "ab", [5]).tolist() == [[1, 1.5], [2, 1.5]]
    assert ratio(np.array([1.0, 10]), np.array([2.0, 20])) == (0.5, 0.5, 0.5)
