"""No container runs here: the file is checked, and its commands run as plain processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from sqlalchemy import make_url

from tests.conftest import require
from tests.studies import stored

PASSWORDS = {"HPO_DATABASE_PASSWORD": "one", "HPO_DASHBOARD_PASSWORD": "two"}
TINY = """
data.source = "glyphs"
image.size = 16
batch.per_epoch = 2
validation.drawers = 2
search = { trials = 3, epochs = 1, finalists = 0 }
space."fc.width" = { low = 32, high = 128 }
"""


@pytest.fixture
def config(tmp_path):
    program = require(shutil.which("docker-compose"), "docker-compose is not installed")
    profiles = [
        part for each in ("cpu", "gpu", "workers", "gpu-workers") for part in ("--profile", each)
    ]
    (tmp_path / "empty").touch()

    def run(variables):
        command = [program, "--env-file", tmp_path / "empty", *profiles, "config"]
        environment = {"PATH": os.environ["PATH"], **variables}
        root = Path(__file__).parents[1]
        return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)

    return run


def test_there_is_no_default_password_and_ports_stay_on_loopback(config):
    for name in PASSWORDS:
        refused = config(PASSWORDS | {name: ""})
        assert refused.returncode and f"set {name}" in refused.stderr
    services = yaml.safe_load(config(PASSWORDS).stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert len(ports) == 2 and all("127.0.0.1" in str(port) for port in ports)


def test_no_two_services_build_one_tag_and_a_worker_takes_one_core(config):
    services = yaml.safe_load(config(PASSWORDS).stdout)["services"]
    tags = [each.get("image", name) for name, each in services.items() if "build" in each]
    assert len(set(tags)) == len(tags) == 5
    assert services["worker-gpu"]["deploy"] == services["launch-gpu"]["deploy"]
    assert services["worker"]["shm_size"] and "/.cache" in str(services["worker"]["volumes"])
    assert "--workers 1 --threads 1" in " ".join(services["worker"]["command"])


def test_the_services_commands_run_a_study(config, postgres, tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY)
    services = yaml.safe_load(config(PASSWORDS | {"HPO_STUDY": "tiny.toml"}).stdout)["services"]
    url = make_url(storage := postgres.new_database())
    place = {"HPO_STORAGE": str(url._replace(password=None)), "PGPASSWORD": url.password}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "hpo", *services[name]["command"]],
            cwd=tmp_path,
            env=os.environ | services[name]["environment"] | place,
        )
        for name in ("worker", "launch")
    ]
    try:
        assert [process.wait(180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert len(stored(storage, "search").state().finished) == 3
