"""The real dashboard in its own process, seen from a browser."""

import base64
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

import hpo
from benchmarks.service.fake_learner import fake_spec
from hpo.reporting.dashboard.server import dashboard_app
from hpo.reporting.dashboard.view import StudyView
from hpo.runtime.coordinator import Coordinator
from tests.studies import claim, eventually, finish, new_study, stored, train

HOSTILE = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"


def ask(url, method="GET", headers=None, body=None):
    request = Request(url, body, {"Content-Type": "application/json", **(headers or {})})
    request.method = method
    try:
        with urlopen(request) as response:
            return response.status, response.read()
    except HTTPError as error:
        return error.code, error.read()


def names(url):
    return [
        each["study_name"] for each in json.loads(ask(url + "api/studies")[1])["study_summaries"]
    ]


def test_it_shows_a_postgresql_study_from_before_its_first_trial_and_after_a_restart(
    serve, postgres, page
):
    url = serve(storage := postgres.new_database())
    assert names(url) == []
    study = new_study(storage, 40, HOSTILE, fake_spec(finalists=0, pruner="halving"))
    for _ in range(24):
        train(study, claim(study))
    claim(study, "doomed")
    Coordinator(study).mark_dead("doomed", "it was pre-empted")
    claim(study)
    postgres.stop()
    postgres.start()

    served = json.loads(ask(f"{url}api/studies/{study.study_id}")[1])
    assert {t["state"] for t in served["trials"]} == {"Complete", "Pruned", "Fail", "Running"}
    page.goto(url + "dashboard")
    page.get_by_text(HOSTILE).first.click()
    winner = study.state().winner
    expect(page.get_by_text(f"Best Trial (number={winner.number})")).to_be_visible()
    expect(page.locator("#plot-history")).to_contain_text("log likelihood")
    expect(page.locator("#plot-history .point")).to_have_count(24)
    expect(page.locator("#answer")).to_contain_text(f"trial {winner.number}")
    assert page.evaluate("window.ran") is None


def test_every_route_that_writes_is_refused_until_edits_are_allowed(serve, tmp_path):
    before = finish(new_study(storage := f"sqlite:///{tmp_path}/studies.db")).state().trials
    routes = dashboard_app(stored(storage).database, False, None).app.routes
    writing = [(r.method, re.sub("<.*?>", "1", r.rule[1:])) for r in routes if r.method != "GET"]
    assert ("DELETE", "api/studies/1") in writing and len(writing) > 8
    url = serve(storage)
    for method, path in writing:
        assert ask(url + path, method, body=b"{}")[0] == 403, path
    assert stored(storage).state().trials == before
    assert ask(serve(storage, "--allow-edits") + "api/studies/2", "DELETE", body=b"{}")[0] == 204
    assert names(url) == []


@pytest.mark.parametrize("asked, expected", [(None, "newer"), ("older", "older")])
def test_the_study_that_will_be_opened_is_read_beforehand(tmp_path, monkeypatch, asked, expected):
    for name in ("older", "newer"):
        study = new_study(f"sqlite:///{tmp_path}/studies.db", name=name)
    read = []
    monkeypatch.setattr(StudyView, "document", lambda view, _: read.append(view.storage.name))
    dashboard_app(study.database, False, None, first=asked)
    assert eventually(lambda: read) == [expected]


def test_a_foreign_page_can_neither_read_nor_change_it(serve, page, tmp_path):
    class Foreign(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    new_study(storage := f"sqlite:///{tmp_path}/studies.db")
    url, site = serve(storage, "--allow-edits"), HTTPServer(("127.0.0.1", 0), Foreign)
    before = names(url)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    read = "url => fetch(url).then(reply => reply.ok, () => false)"
    write = """url => fetch(url, {method: "POST", headers: {"Content-Type": "application/json"},
        body: '{"study_name": "new", "directions": ["minimize"]}'}).then(r => r.ok, () => false)"""
    page.goto(f"http://127.0.0.1:{site.server_port}/")
    site.shutdown()
    assert not page.evaluate(read, url + "api/studies")
    assert not page.evaluate(write, url + "api/studies")
    assert ask(url + "api/studies", "POST", {"Origin": "http://example.com"}, b"{}")[0] == 403
    assert ask(url + "api/studies", headers={"Host": "rebound.example.com"})[0] == 403
    assert names(url) == before
    page.goto(url + "dashboard")
    assert page.evaluate(read, url + "api/studies") and page.evaluate(write, url + "api/studies")


def test_another_address_needs_a_password_and_a_password_is_checked(serve, hpo, tmp_path):
    assert "HPO_DASHBOARD_PASSWORD" in hpo("dashboard", "--host", "0.0.0.0", status=2).err
    url = serve(f"sqlite:///{tmp_path}/studies.db", HPO_DASHBOARD_PASSWORD="sésame:1")
    assert ask(url + "api/studies")[0] == 401
    for password, status in (("wrong", 401), ("", 401), ("sésame:1", 200)):
        token = base64.b64encode(f"anyone:{password}".encode()).decode()
        assert ask(url + "api/studies", headers={"Authorization": f"Basic {token}"})[0] == status


def test_a_port_in_use_is_named(hpo):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            f"port {port} (Address already in use)"
            in hpo("dashboard", "--port", port, status=2).err
        )


def test_the_pareto_page_keeps_infeasible_trials_off_the_front(serve, storage, page, tmp_path):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("size", 0.4 - x)
        return x, 1 - x + trial.suggest_float("y", 0, 1)

    keywords = {"storage": storage, "runs": tmp_path, "settings": {"search.sampler": "random"}}
    result = hpo.optimize(objective, directions=["minimize"] * 2, trials=20, **keywords)
    url, study = serve(storage), result.study._study_id
    served = json.loads(ask(f"{url}api/studies/{study}")[1])
    assert {each["number"] for each in served["best_trials"]} == {e.trial for e in result.front}
    page.goto(f"{url}dashboard/studies/{study}")
    plot = page.locator("#graph-pareto-front")
    expect(plot.locator(".point")).to_have_count(20)
    drawn = plot.evaluate("plot => plot.data.map(each => each.x)")
    assert sorted(each.values[0] for each in result.front) in list(map(sorted, drawn))


def test_a_study_with_two_objectives_shows_the_first_ones_curves(serve, storage, page, tmp_path):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in (1, 2):
            trial.report([x + 1 / step, 1 - x], step)
        return x + 1 / 2, 1 - x

    keywords = {"storage": storage, "runs": tmp_path, "settings": {"search.pruner": "none"}}
    study = hpo.optimize(objective, directions=["minimize"] * 2, trials=4, **keywords).study
    page.goto(f"{serve(storage)}dashboard/studies/{study._study_id}")
    plot = page.locator("#graph-intermediate-values")
    expect(plot.locator(".point")).to_have_count(4)
    drawn = plot.evaluate("plot => plot.data[0].y.filter(each => each !== null)")
    assert drawn == [each.params["x"] + 1 / step for each in study.trials for step in (1, 2)]
