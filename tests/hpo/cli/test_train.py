import subprocess
import sys

from tests.studies import eventually, sets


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
