import functools
import hashlib
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.service.postgres import free_port
from oneshot.data.datasets import omniglot
from oneshot.data.datasets.downloads import BACKGROUND, obtain
from oneshot.errors import MissingDataError

CONTENTS = b"drawings" * 10_000


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def served(tmp_path):
    (tmp_path / BACKGROUND.name).write_bytes(CONTENTS)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        yield replace(BACKGROUND, site=site, md5=hashlib.md5(CONTENTS).hexdigest())
        server.shutdown()


def test_a_missing_file_is_fetched_once_with_a_progress_bar(served, tmp_path, capsys):
    assert obtain(served, tmp_path / "data").read_bytes() == CONTENTS
    assert "100" in capsys.readouterr().err
    (tmp_path / BACKGROUND.name).unlink()
    assert obtain(served, tmp_path / "data").read_bytes() == CONTENTS


def test_a_wrong_checksum_leaves_nothing(served, tmp_path):
    with pytest.raises(MissingDataError, match="wrong checksum"):
        obtain(replace(served, md5="0" * 32), tmp_path / "data")
    assert not list((tmp_path / "data" / "omniglot").iterdir())


def test_with_no_network_launch_says_where_to_put_what(hpo, monkeypatch, tmp_path):
    dead = replace(BACKGROUND, site=f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr(omniglot, "BACKGROUND", dead)
    message = hpo("launch", "omniglot", "--data", "data", status=2).err
    for part in ("data/omniglot", "images_evaluation.zip", "all_runs.zip", "hpo launch demo"):
        assert part in message
    assert message.count("\n") == 1
    assert not (tmp_path / "hpo-runs").exists()
