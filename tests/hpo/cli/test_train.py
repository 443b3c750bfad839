import re
import resource
import subprocess
import sys

from hpo.learners.siamese.study_file import load_config
from oneshot.config.formats import config_text
from oneshot.data.data_module import load_data
from oneshot.inference.formats import load_model
from tests.studies import eventually, sets


def test_a_training_ends_on_the_next_step_and_nothing_else(tmp_path):
    command = [sys.executable, "-m", "hpo", "train", "demo", "-o", "m", "--set=training.epochs=1"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ended.stderr.endswith("Next: hpo evaluate m\n")


def test_after_a_kill_the_same_command_reaches_the_same_weights(hpo, tmp_path):
    arguments = "train", "demo", "--threads", "1", "--device", "cpu", *sets("training.epochs=24")
    process = subprocess.Popen([sys.executable, "-m", "hpo", *arguments, "-o", "killed"])
    eventually(lambda: list(tmp_path.glob("hpo-runs/training/*.safetensors")))
    process.kill()
    assert process.wait() == -9
    assert "Resuming at epoch" in hpo(*arguments, "-o", "killed").err
    assert "Resuming" not in hpo(*arguments, "-o", "whole").err
    killed, whole = (tmp_path / name / "weights.safetensors" for name in ("killed", "whole"))
    assert killed.read_bytes() == whole.read_bytes()


def test_a_full_disk_is_named_by_its_path(hpo):
    arguments = "train", "demo", "-o", "model", "--threads", "1", *sets("training.epochs=1")
    load_data(load_config("demo"))  # so that the cache is written
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, before[1]))
    try:
        error = hpo(*arguments, status=1).err.splitlines()[-1]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert re.match(r"Error: Cannot write hpo-runs/training/\w+.safetensors .* make room", error)


def test_oneshot_trains_an_exported_config_without_the_search(tmp_path):
    config = load_config("demo", {"training.epochs": 2})
    (tmp_path / "best.toml").write_text(config_text(config))
    script = """if True:
        import sys, oneshot
        print(oneshot.train("best.toml", "model", device="cpu")["best_epoch"])
        assert "optuna" not in sys.modules and "hpo.learners" not in sys.modules
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"2\n"
    assert load_model(tmp_path / "model").summary.validation_error < 0.8  # chance is 0.95
