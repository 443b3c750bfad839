"""Renaming and deleting in the real dashboard, and reaching it through a proxy."""

import base64
import json
import threading
from contextlib import closing
from http.client import HTTPConnection
from wsgiref.simple_server import make_server

import optuna
import optuna_dashboard
import pytest
from playwright.sync_api import expect

from benchmarks.service.audit import violations
from hpo.errors import StudyError
from hpo.reporting.dashboard.server import Dashboard
from hpo.runtime.run_folder import RunFolder
from hpo.storage.url import parse_url
from tests.studies import claim, finish, new_study, plain, stored


def serve(storage, password=None):
    """The port of a dashboard that allows edits."""
    server = Dashboard(parse_url(storage), "127.0.0.1", 0, True, password)
    threading.Thread(target=server.serve, daemon=True).start()
    return int(server.url.rstrip("/").rpartition(":")[2])


def ask(port, method, path, body=b"", headers=None):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body, headers or {"Content-Type": "application/json"})
        reply = connection.getresponse()
        return reply.status, reply.read(), reply.getheaders()


def rename(port, study_id, name):
    return ask(port, "POST", f"/api/studies/{study_id}/rename", json.dumps({"study_name": name}))


def test_a_study_that_is_renamed_in_the_page_behind_a_proxy_stays_whole(
    hpo, postgres, page, proxy, tmp_path
):
    study = finish(new_study(storage := postgres.new_database(), 2))
    before, url = study.state(), proxy(serve(storage))
    page.goto(url)
    card = page.locator(".MuiCard-root").filter(has=page.get_by_text("2. fake", exact=True))
    card.get_by_label("rename study").click()
    assert page.url.startswith(url + "dashboard")
    (dialog := page.get_by_role("dialog")).get_by_role("textbox").fill("better")
    expect(dialog.get_by_text("is already used")).to_be_hidden()
    dialog.get_by_role("button", name="Rename").click()
    expect(page.get_by_text("2. better", exact=True)).to_be_visible()
    expect(page.get_by_text("Renamed the study to better")).to_be_visible()

    renamed = stored(storage, "better")
    assert (renamed.definition, renamed.state()) == (study.definition, before)
    assert RunFolder(tmp_path, renamed).path == RunFolder(tmp_path, study).path
    hpo("export", "--storage", storage, "--name", "better")
    with pytest.raises(StudyError, match="deleted or renamed"):  # its lock was by the old name
        claim(study)
    assert not list(violations(finish(new_study(storage, 3, "better")), 3))


def test_an_edit_that_would_break_a_study_is_refused(storage):
    idle, busy = new_study(storage, name="idle"), new_study(storage, name="busy")
    claim(busy)
    theirs = optuna.create_study(storage=plain(storage), study_name="theirs")._study_id
    port, names = serve(storage), optuna.get_all_study_names(plain(storage))
    for study_id, cause in ((idle.reruns.study_id, b"is part of"), (busy.study_id, b"hpo stop")):
        for reply in rename(port, study_id, "new"), ask(port, "DELETE", f"/api/studies/{study_id}"):
            assert reply[0] == 409 and cause in reply[1]
    for name in ("busy", "theirs", "new.finalists", "", None, "x" * 600):
        assert rename(port, idle.study_id, name)[0] == 409
    assert optuna.get_all_study_names(plain(storage)) == names

    assert rename(port, theirs, "still theirs")[0] == 201
    assert ask(port, "DELETE", f"/api/studies/{idle.study_id}")[0] == 204
    left = {"busy", "busy.finalists", "still theirs"}
    assert set(optuna.get_all_study_names(plain(storage))) == left


def test_a_proxy_is_told_what_the_dashboard_needs(tmp_path):
    port = serve(storage := f"sqlite:///{tmp_path}/studies.db")
    assert b"must take its sub-path off" in ask(port, "GET", "/hpo/dashboard")[1]

    named = {"Host": "hpo.example.org", "Origin": "https://hpo.example.org"}
    status, reason, _ = ask(port, "GET", "/api/studies", headers=named)
    assert status == 403 and b"HPO_DASHBOARD_PASSWORD" in reason
    named["Authorization"] = f"Basic {base64.b64encode(b'anyone:sesame').decode()}"
    status, _, headers = ask(serve(storage, "sesame"), "GET", "/dashboard", headers=named)
    assert status == 200 and "default-src 'self'" in dict(headers)["Content-Security-Policy"]


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "Via", "X-Real-IP"])
def test_a_proxy_that_passes_for_this_machine_still_needs_the_password(tmp_path, header):
    port = serve(f"sqlite:///{tmp_path}/studies.db")
    assert ask(port, "GET", "/api/studies")[0] == 200
    assert ask(port, "GET", "/api/studies", headers={header: "192.0.2.1"})[0] == 403


def test_a_study_that_is_renamed_by_plain_optuna_dashboard_stays_whole(storage, tmp_path):
    study = finish(new_study(storage, 3))
    before, path = study.state(), RunFolder(tmp_path, study).path
    for name in ("second", "third"):
        theirs = optuna_dashboard.wsgi(plain(storage))
        server = make_server("127.0.0.1", 0, theirs)
        threading.Thread(target=server.handle_request, daemon=True).start()
        with server:
            assert rename(server.server_port, study.study_id, name)[0] == 201
        study = stored(storage, name)
        assert study.state() == before and RunFolder(tmp_path, study).path == path
    assert not list(violations(finish(new_study(storage, 4, "third")), 4))
