import runpy
import subprocess
import sys
from contextlib import suppress

import pytest
import typer

from benchmarks import gpu_check
from hpo.learners.siamese import study_file
from oneshot.data import data_module


def test_the_check_writes_each_stages_output_and_fails_if_one_does(monkeypatch, tmp_path):
    stages = {"objective": gpu_check.stages("cpu", "")["objective"], "broken": ("-m absent", 9)}
    monkeypatch.setattr(gpu_check, "stages", lambda *_: stages)
    with pytest.raises(typer.Exit) as ended:
        gpu_check.main("cpu", tmp_path)
    written = {file.stem: file.read_text(encoding="utf-8") for file in tmp_path.iterdir()}
    objective, broken = written["summary"].splitlines()
    assert "passed" in objective and "FAILED" in broken and ended.value.exit_code == 1
    assert "2 of 2 trials" in written["objective"] and "absent" in written["broken"]


def test_its_tests_exist():
    assert "def test_cuda" in (gpu_check.ROOT / gpu_check.DEVICE_TESTS).read_text(encoding="utf-8")


def test_its_commands_run_small_on_a_cpu(hpo, tmp_path):
    gpu_check.write_photographs(tmp_path / "photos")
    stages = gpu_check.stages("cpu", str(tmp_path))
    for stage, shown in {
        "study": "Winner: trial",
        "encoders": "Winner: trial",
        "export": "",
        "gallery": "Added 60 images",
        "classify": "0/2.jpg",
        "evaluate": "one_shot",
    }.items():
        glyphs = ["--set", "data.source=glyphs"] if stage == "study" else []
        assert shown in hpo(*stages[stage][0].split()[2:], *glyphs).out


def test_its_killed_worker_loses_nothing_on_a_cpu():
    command = [sys.executable, *gpu_check.stages("cpu", "")["killed"][0].split()]
    assert subprocess.run(command, cwd=gpu_check.ROOT).returncode == 0


def test_its_speed_benchmark_runs_small_on_a_cpu(monkeypatch, capsys):
    glyphs, load = {"data.source": "glyphs", "data.drawers": "all"}, data_module.load_data
    narrow, read = {"conv2.filters": 16, "fc.width": 64}, study_file.load_config
    monkeypatch.setattr(study_file, "load_config", lambda *given: read(*given).replace(narrow))
    monkeypatch.setattr(data_module, "load_data", lambda config, _: load(config.replace(glyphs)))
    _, module, *flags = gpu_check.stages("cpu", "")["speed"][0].split()
    monkeypatch.setattr(sys, "argv", [module, *flags])
    with suppress(SystemExit):
        runpy.run_module(module, run_name="__main__")
    assert "Time to 35% on validation" in capsys.readouterr().out
