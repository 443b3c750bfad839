import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpo.files.toml import flatten
from hpo.learners.custom.space_file import read_space
from hpo.samplers.proposer import Proposer
from hpo.study.spec import StudySpec

COMMAND = 'command = ["true"]\n'
X = COMMAND + "space.x = { low = 0.0, high = 1.0 }\nspace.kind = { choices = ['a', 'b'] }\n"
Y = X + "space.y = { low = 1, high = 5, "


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        ("trian.py:objective", "no file trian.py"),
        ("train.py", "write it as train.py:objective"),
        ("no.module:objective", "no module 'no.module'"),
        ("train.py:objective --direction up", "direction is 'up'"),
        ("train.py:objective --trial-timeout 0", "trial_timeout 0 leaves"),
        ("train.py:objective --images .", "--images is for the Siamese network"),
        ("demo --direction maximize", "--direction is for your own code"),
        ('objective = "train.py:objective"\n' + COMMAND, "both an objective and a command"),
        ('objective = "train.py:objective"\nspace.x = { prior = 1, when.a = [1] }', "uses `if`"),
        ('command = "python fit.py"', "write it as a list"),
        (X.replace("true", "Rscrpt"), "'Rscrpt' is not on PATH"),
        (COMMAND, "searches nothing"),
        (X + "directoin = 'maximize'", "did you mean direction?"),
        (X + "space.y = [1, 2]", "write { choices = [...] }"),
        (X + "space.y = { low = 1, hihg = 5 }", "did you mean space.y.high?"),
        (X + "space.y = { low = 1 }", "space.y.high is missing"),
        (X + "space.y = { low = 5, high = 1 }", "is reversed"),
        (X + "space.y = { low = 0.0, high = 1.0, spacing = 'log' }", "reaches zero"),
        (Y + "step = 3 }", "must lead from low to high"),
        (Y + "when = { knid = ['a'] } }", "did you mean kind?"),
        (Y + "when = { kind = ['c'] } }", "wants kind among ['c']"),
        (Y + "when = { y = [1] } }", "goes round in a circle"),
        (X + "baseline = { x = 2.0, kind = 'a' }", "baseline.x is 2.0"),
        (X + "baseline = { x = 0.5 }", "baseline.kind is missing"),
    ],
)
def test_a_mistake_gets_one_sentence_and_leaves_nothing(launch, write, tmp_path, study, cause):
    write("train.py", "def objective(trial): pass")
    write("study.toml", study)
    (line,) = launch(*["study.toml"] if "=" in study else study.split(), status=2).err.splitlines()
    assert cause in line
    assert not (tmp_path / "hpo-runs").exists()


def test_a_file_that_cannot_give_the_objective_is_named_with_the_cause(launch, write):
    write("train.py", "def objective(trial): pass")
    write("broken.py", "def objective(trial) pass")
    assert "has no attribute 'objectiv'" in launch("train.py:objectiv", status=2).err
    assert 'broken.py", line 1' in launch("broken.py:objective", status=2).err


def test_a_value_that_the_objective_does_not_allow_is_named(launch, write):
    write("train.py", "def objective(trial): return trial.suggest_float('x', 0, 1)")
    write("study.toml", 'objective = "train.py:objective"\nbaseline.x = 5')
    error = launch("study.toml", status=2).err.splitlines()[-1]
    assert "gives x the value 5, and the objective allows 0 to 1" in error
    launch("study.toml", "--set", "baseline.x=0.5", "--trials", 1)


@given(st.integers(0, 2**31), st.permutations(["a", "b", "c"]))
def test_a_key_is_proposed_exactly_when_its_conditions_hold(seed, order):
    table = {
        "a": {"choices": ["x", "y", "z"]},
        "b": {"low": 1, "high": 3, "when": {"a": ["x", "y"]}},
        "c": {"low": 0.0, "high": 0.5, "step": 0.1, "when": {"b": [2]}},
    }
    space = read_space(flatten({key: table[key] for key in order}), table, is_open=False)
    params = Proposer(StudySpec(learner="", space=space), lambda _: True).propose([], 0, seed)
    assert ("b" in params, "c" in params) == (params["a"] != "z", params.get("b") == 2)
    assert params.get("c", 0) in (0, 0.1, 0.2, 0.3, 0.4, 0.5)
