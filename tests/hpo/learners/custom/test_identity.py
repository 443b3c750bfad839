"""Which study a launch of a user's code belongs to, and what a study keeps through a mistake."""

import json
import shutil
from pathlib import Path

import pytest

from tests.studies import optuna_trials

LINE = "def objective(trial): return {} + trial.suggest_float('x', 0, 1)"
COMMAND = 'command = ["sh", "fit.sh"{}]\n{}\nspace.x = {{ low = 0.0, high = 1.0 }}'
ONE = """echo 'hpo: {"value": 1}'"""


def test_edited_code_is_refused_unless_the_study_is_named(hpo, launch, write):
    write("train.py", LINE.format(0))
    launch("train.py:objective", "--trials", 1)
    assert "must be told" in hpo("worker", status=2).err
    assert "Nothing was run" in hpo("worker", "train.py:objective").err
    write("train.py", LINE.format(100))
    assert "other code" in launch("train.py:objective", "--trials", 2, status=2).err
    assert "other code" in hpo("worker", "train.py:objective", "--name", "train", status=2).err
    assert "was named" in launch("train.py:objective", "--trials", 2, "--name", "train").err
    assert "Warning" not in launch("train.py:objective", "--trials", 3).err


def test_the_same_text_in_another_project_is_refused_and_a_moved_project_is_not(
    launch, write, monkeypatch
):
    for project in ("one", "two"):
        write(f"{project}/train.py", LINE.format(0))
    monkeypatch.chdir("one")
    launch("train.py:objective", "--trials", 1)
    assert "one/train.py, not" in launch("../two/train.py:objective", status=2).err
    shutil.move(Path.cwd(), "../moved")
    launch("train.py:objective", "--trials", 2)
    assert [folder.name[:6] for folder in Path("hpo-runs").glob("*/")] == ["train-"]


def test_a_file_that_is_edited_during_a_launch_is_not_read_again(launch, write):
    write(
        "train.py",
        "def objective(trial):\n    print('#', file=open(__file__, 'a'), flush=True)\n    1 / 0",
    )
    assert "changed since this launch began" in launch("train.py:objective", status=2).err
    assert [trial.state.name for trial in optuna_trials("train")] == ["FAIL", "WAITING"]


def test_arguments_reach_a_script_or_a_command_and_belong_to_its_study(hpo, write):
    write("train.py", "import sys\nEPOCHS = int(sys.argv[2])\nobjective = lambda trial: EPOCHS")
    write("fit.sh", """echo "hpo: {\\"value\\": $2}" """)
    write("fit.toml", COMMAND.format("", ""))
    for study in ("train.py:objective", "fit.toml"):
        flags = "launch", study, "--trials", 1, "--workers", 1
        hpo(*flags, "--", "--epochs", 30)
        best = hpo("status", "--json").json
        assert best["best"]["value"] == 30
        assert "'31'" in hpo(*flags, "--name", best["name"], "--", "--epochs", 31, status=2).err
        assert "'30'" in hpo("worker", study, status=2).err
        assert "after --" in hpo("launch", study, 100, status=2).err
    assert "your own code" in hpo("launch", "demo", "--", "--epochs", status=2).err


def test_a_false_start_keeps_its_total_queue_ranges_and_logs_and_draws_anew(hpo, launch, write):
    write("fit.sh", 'echo "$2" >> failed; exit 1')
    write("fit.toml", COMMAND.format("", drawn := 'search.sampler = "random"'))
    launch("fit.toml", "--trials", 11, status=1)
    hpo("range", "x", "--high", 0.5)
    hpo("enqueue", "x=0.125")
    launch("fit.toml", status=1)
    write("fit.sh", f'echo "$2" >> tried; {ONE}')
    write("fit.toml", COMMAND.format("", f'{drawn}\ndirection = "maximize"'))
    assert "begins again" in launch("fit.toml").err
    failed, tried = (list(map(float, Path(f).read_text().split())) for f in ("failed", "tried"))
    assert len(set(failed)) == 16 and set(failed) & set(tried) == {0.125}
    assert len(tried) == 11 and max(tried) <= 0.5
    assert len(list(Path().rglob("trial-*.log"))) == 27
    assert hpo("status", "--json").json["direction"] == "maximize"


def test_a_limit_follows_each_edit_of_its_file_and_a_flag_outlasts_none(hpo, launch, write):
    write("fit.sh", ONE)
    for written, flags, budget in (
        (5, (), 5),
        (7, (), 7),
        (5, (), 5),
        (5, ("--budget", 9), 9),
        (5, (), 9),
        (None, (), None),
    ):
        write("fit.toml", COMMAND.format("", f"search.budget = {written}" if written else ""))
        launch("fit.toml", "--trials", 1, *flags)
        assert hpo("status", "--json").json["steps"]["budget"] == budget


def test_a_launch_that_runs_nothing_says_which_limit_to_raise(launch, write):
    write("fit.sh", ONE)
    write("fit.toml", COMMAND.format("", ""))
    launch("fit.toml", "--budget", 2)
    assert "larger --budget" in launch("fit.toml", "--trials", 4).err
    assert "Nothing" not in launch("fit.toml", "--budget", 9).err
    assert "larger --trials" in launch("fit.toml").err


def test_commands_with_no_name_take_the_study_last_launched_but_delete_never_guesses(
    hpo, launch, write
):
    write("fit.sh", ONE)
    for name in "aba":
        write(f"{name}.toml", COMMAND.format("", ""))
        ended = launch(f"{name}.toml", "--trials", 1)
    assert "minimising the value" in ended.err
    for text in (ended.out, hpo("status").out, hpo("status", "--all").out):
        assert "lower is better" in text.lower()
    assert hpo("status", "--json").json["name"] == "a" and "Study a." in hpo("export").err
    assert "several studies" in hpo("delete", "--yes", status=2).err
    launch("a.toml", "--name", "c", "--from", "a", "--trials", 1)
    launch("a.toml", "--name", "c", "--from", "a", "--trials", 2)
    for name, earlier in (("b", "a"), ("c", "b")):
        assert "--from" in launch("a.toml", "--name", name, "--from", earlier, status=2).err


def test_a_range_from_0_to_1_must_say_whether_it_is_of_whole_numbers(hpo, launch, write):
    write("fit.sh", ONE)
    text = 'command = ["sh", "fit.sh"]\nbaseline = {{ x = 0, clip = inf }}\n'
    text += "space = {{ x = {{ low = 0, high = 1{} }}, clip.choices = [1.0, inf] }}"
    write("fit.toml", text.format(""))
    assert "write 0.0 and 1.0" in launch("fit.toml", status=2).err
    write("fit.toml", text.format(", step = 1"))
    launch("fit.toml", "--trials", 1)
    for printed in (hpo("status", "--json").out, hpo("export", "--json").out):
        assert "Infinity" in str(json.loads(printed, parse_constant=pytest.fail))


def test_a_value_that_is_asked_for_runs_and_a_range_that_depends_on_another_holds(
    hpo, launch, write
):
    write(
        "train.py",
        """
        def objective(trial):
            first = trial.suggest_int("first", 0, 90)
            return -trial.suggest_int("last", first, 100)
        """,
    )
    write("study.toml", 'objective = "train.py:objective"\nbaseline = { first = 0, last = 50 }')
    launch("study.toml", "--trials", 1)
    hpo("enqueue", "first=80", "last=7")
    hpo("enqueue", "first=80")  # with which the winner's last is not to be had
    hpo("range", "last", "--low", 5, "--high", 130)
    launch("study.toml", "--trials", 20)
    _, asked, *pairs = ((t.params["first"], t.params["last"]) for t in optuna_trials("study"))
    assert asked == (80, 7) and pairs[0][0] == 80
    assert all(max(first, 5) <= last for first, last in pairs)
    assert 100 < max(last for _, last in pairs) <= 130
