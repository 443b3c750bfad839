"""What each release stored, and what it said of it."""

import json
import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
COMMITS = {1: "9a91f4c", 2: "2b644e1"}


@pytest.fixture(params=COMMITS, ids="format{}".format)
def version(request):
    return request.param


@pytest.fixture
def expected(version):
    return json.loads((HERE / f"format{version}" / "expected.json").read_bytes())


@pytest.fixture
def files(hpo, tmp_path, version):
    """The stored files, unpacked in the folder where `hpo` runs."""
    with zipfile.ZipFile(HERE / f"format{version}" / "stored.zip") as archive:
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


@pytest.fixture
def release(version, tmp_path_factory):
    """The environment in which `python -m hpo` is that release."""
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", "-o", folder / "tar", COMMITS[version], "hpo", "model", "studies"]
    found = subprocess.run(command, cwd=HERE.parents[1]).returncode == 0
    if not found:
        pytest.skip("this clone's history lacks the release")
    with tarfile.open(folder / "tar") as archive:
        archive.extractall(folder, filter="data")
    (folder / "studies").rename(folder / "hpo" / "studies")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(folder / "model")])}
