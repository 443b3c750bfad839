import os
import shutil
import subprocess
import sys
from pathlib import Path

import oneshot

ROOT = Path(__file__).parents[2]


def test_the_fixtures_still_open_after_a_config_key_is_added(tmp_path):
    def insert(file, before, text):
        source = (package / "config" / file).read_text(encoding="utf-8")
        assert before in source
        (package / "config" / file).write_text(source.replace(before, text + before), "utf-8")

    package = shutil.copytree(Path(oneshot.__file__).parent, tmp_path / "oneshot")
    insert("schema.py", "    momentum_ramp:", "    warm_up: int = Field(default=0)\n")
    insert("recipes.py", '"momentum_ramp": 0', '"warm_up": 3, ')
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    check = "from oneshot.config.schema import Config; assert Config.of({}).schedule.warm_up == 3"
    subprocess.run([sys.executable, "-c", check], env=environment, check=True)

    # The recipe uses the new key, so the built-in `demo` is now another config than its saved file.
    chosen = "(finished_study or interrupted_study) and sqlite or models or configs or saved"
    command = ["-m", "pytest", "-q", "tests/compatibility/test_format1.py", "-k", chosen]
    command += ["--basetemp", tmp_path / "runs", "-p", "no:cacheprovider"]
    environment.pop("PYTEST_XDIST_WORKER", None)
    ended = subprocess.run(
        [sys.executable, *command], cwd=ROOT, env=environment, capture_output=True
    )
    assert ended.returncode == 0 and b"5 passed" in ended.stdout, ended.stdout.decode()
