import subprocess
import sys

from benchmarks.gpu_check import ROOT


def test_the_gpu_check_runs_small_on_a_cpu(data, tmp_path):
    flags = "--device", "cpu", "--data", data, "--output", tmp_path
    ended = subprocess.run([sys.executable, "-m", "benchmarks.gpu_check", *flags], cwd=ROOT)
    written = {file.stem: file.read_text(encoding="utf-8") for file in tmp_path.iterdir()}
    assert ended.returncode == 0, written
    assert written["summary"].count("passed") == 6
    assert "Training, images/s" in written["speed"] and "2 of 2 trials" in written["study"]
