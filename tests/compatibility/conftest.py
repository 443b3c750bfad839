"""What the release that wrote format 1 stored, and what it said of it."""

import json
import subprocess
import zipfile
from pathlib import Path

import pytest

from benchmarks.release import unpack

FORMAT1 = Path(__file__).parent / "format1"


@pytest.fixture(scope="session")
def expected():
    return json.loads((FORMAT1 / "expected.json").read_bytes())


@pytest.fixture
def files(hpo, tmp_path):
    """The stored files, unpacked in the folder where `hpo` runs."""
    with zipfile.ZipFile(FORMAT1 / "stored.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, files):
    """Its kind, which also names its `--runs`, and its URL."""
    if request.param == "sqlite":
        return "sqlite", "sqlite:///sqlite/studies.db"
    url = request.getfixturevalue("postgres").new_database()
    restore = ["psql", "-q", "-v", "ON_ERROR_STOP=1", "-f", "postgresql/dump.sql", url]
    subprocess.run(restore, check=True, stdout=subprocess.DEVNULL)
    return "postgresql", url


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The environment in which `python -m hpo` is that release."""
    try:
        return unpack("9a91f4c", tmp_path_factory.mktemp("release"))
    except subprocess.CalledProcessError:
        pytest.skip("this clone's history lacks the release")
