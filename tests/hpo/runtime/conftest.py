from dataclasses import replace

import pytest

from benchmarks.service.launcher import Launch


@pytest.fixture
def launch(tmp_path):
    return Launch(f"sqlite:///{tmp_path}/studies.db", tmp_path, 1, settings={"finalists": 0})


@pytest.fixture
def start(tmp_path):
    started = []

    def begin(launch, **changes):
        started.append(replace(launch, **changes).start(tmp_path / "log"))
        return started[-1]

    yield begin
    for process in started:
        process.kill()
