"""What the dashboard draws, read from the page and compared with the database."""

import csv
import io
import subprocess
import sys
import threading
from wsgiref.simple_server import make_server

import optuna
import optuna_dashboard
import pytest
from playwright.sync_api import expect

from benchmarks.service.fake_learner import fake_spec
from hpo.errors import InputError
from hpo.reporting.dashboard.page import patched
from hpo.study.metric import Metric
from tests.studies import claim, eventually, finish, new_study, plain, stored, train

OBJECTIVE = """
import os, time, optuna

def objective(trial):
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    trial.suggest_categorical("unused", ["<b>bold</b>", "=1+1"])
    while trial.number >= 24 and not os.path.exists("go"):
        time.sleep(0.1)
    if trial.number == 3:
        raise ValueError("broken")
    for step in range(trial.step + 1, 11):
        trial.report(10 * x + 0.1 * y + 1 / step, step, save=lambda folder: (folder / "a").touch())
        if trial.should_prune():
            raise optuna.TrialPruned
    return 10 * x + 0.1 * y + 0.1
"""


def traces(page, plot):
    page.wait_for_function("id => document.getElementById(id)?.data?.length", arg=plot)
    return page.evaluate("id => document.getElementById(id).data", plot)


def history(page):
    """Each drawn trial's value and symbol, by its number."""
    drawn = traces(page, "plot-history")[2]
    symbols = drawn["marker"]["symbol"]
    return dict(zip(drawn["x"], zip(drawn["y"], symbols, strict=True), strict=True))


def expected_history(state):
    symbols = {"COMPLETE": "circle"}
    scored = (trial for trial in state.trials if trial.value is not None)
    return {t.number: (t.value, symbols.get(t.state, "circle-open")) for t in scored}


def shares(page):
    [bars] = traces(page, "graph-hyperparameter-importances")
    return dict(zip(bars["y"], bars["x"], strict=True))


@pytest.mark.parametrize("storage", ["postgresql"], indirect=True)  # the others are on SQLite
def test_a_study_is_drawn_truly_as_it_runs_stops_and_ends_behind_a_proxy(
    hpo, storage, serve, proxy, page, errors, tmp_path
):
    (tmp_path / "train.py").write_text(OBJECTIVE)
    place = "--storage", storage
    launch = "launch", "train.py:objective", "--trials", "36", "--steps", "10", *place
    launcher = subprocess.Popen(
        [sys.executable, "-m", "hpo", *launch, "--workers", "2", "--threads", "1"]
    )
    try:
        url = proxy(int(serve(storage).rstrip("/").rpartition(":")[2]), "/team/hpo")
        study = stored(storage, "train")
        eventually(lambda: study.state().begun == 26 and study.seconds_left())
        state = study.state()
        page.goto(url)
        expect(page.locator(".MuiCardActionArea-root")).to_have_count(1)
        page.get_by_text("2. train").click()
        expect(page.locator("#standing")).to_contain_text("Running, about ")
        expect(page.locator("#standing")).to_contain_text(f"{len(state.paused)} paused")
        assert len(state.paused) > 10 and history(page) == expected_history(state)
        lines = [t for t in traces(page, "graph-intermediate-values") if t["mode"] == "lines"]
        points = [p for t in lines for p in zip(t["text"], t["x"], t["y"], strict=True) if p[0]]
        curves = study.curves().items()
        assert sorted(points) == sorted((f"Trial {n}", *p) for n, curve in curves for p in curve)
        expect(page.locator("#failures")).to_contain_text("Trial 3: ")
        hpo("report", *place)
        assert "<b>Running, about " in (tmp_path / "report.html").read_text()
    finally:
        launcher.terminate()
        launcher.wait()

    expect(page.locator("#standing")).to_contain_text("Interrupted; minimising")  # with no reload
    expect(page.locator("#answer")).to_contain_text(f"so far: trial {study.state().winner.number},")
    expect(page.locator("#next")).to_contain_text("to resume")
    paused = state.paused[0]
    page.goto(f"{url}dashboard/studies/2/trials?numbers={paused.number}")
    for text in ("Paused", f"x {paused.params['x']}", str(paused.value)):
        expect(page.get_by_text(text, exact=True).last).to_be_visible()
    page.get_by_title("Selection").click()
    table = page.request.get(url + page.get_by_text("Download CSV").get_attribute("href")[10:])
    row = list(csv.DictReader(io.StringIO(table.text())))[paused.number]
    assert (row["state"], float(row["value"])) == ("PAUSED", paused.value)
    assert ",=1+1" not in table.text()

    (tmp_path / "go").touch()
    hpo(*launch, "--workers", 1)
    hpo("range", "y", "--high", 2, *place)
    page.goto(f"{url}dashboard/studies/2")
    expect(page.locator("#standing")).to_contain_text("Finished; minimising")
    expect(page.locator("#config")).to_contain_text("0 to 2")
    state = study.state()
    assert history(page) == expected_history(state)
    assert {"PRUNED", "FAILED", "COMPLETE"} == {trial.state for trial in state.trials}
    assert shares(page) == pytest.approx(hpo("status", "--json", *place).json["importances"])
    assert shares(page)["x"] > 0.95
    [effect] = traces(page, "user-defined-plot:effect-0-0")
    assert effect["y"] == pytest.approx([10 * x + 0.2 for x in effect["x"]], abs=0.7)
    page.get_by_title("Analytics").click()
    expect(page.locator("#graph-contour")).to_contain_text("<b>bold</b>")


def test_the_best_trial_is_the_winner_in_the_metrics_units(serve, page, errors, tmp_path):
    metric = Metric(name="gain", direction="maximize", percent=True, step="epoch")
    storage = f"sqlite:///{tmp_path}/studies.db"
    specs = (
        fake_spec(finalists=4, seed=n).model_copy(update={"metric": metric}) for n in range(20)
    )
    for study in (finish(new_study(storage, 12, f"s{n}", s)) for n, s in enumerate(specs)):
        state = study.state()
        ended = [trial for trial in state.trials if trial.state == "COMPLETE"]
        if max(ended, key=lambda trial: trial.value).number != state.winner.number:
            break
    page.goto(f"{serve(storage)}dashboard/studies/{study.study_id}")
    card = page.locator(".MuiCard-root", has_text=f"Best Trial (number={state.winner.number})")
    expect(card.locator("h3")).to_have_text(f"{state.winner.value.mean:.2%}")
    expect(page.locator("#why")).to_contain_text("had the best single run")
    assert history(page)[0][0] == pytest.approx(100 * state.trials[0].value)
    expect(page.locator("#plot-history .ytitle")).to_have_text("gain (%)")
    expect(page.locator("#graph-intermediate-values .ytitle")).to_have_text("gain (%)")
    expect(page.locator("#graph-intermediate-values .xtitle")).to_have_text("Epoch")
    page.locator("#plot-history .point").nth(5).click(force=True)
    expect(page.get_by_text("Trial 5 (trial_id")).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(page.url.partition("/trials")[0])
    expect(page.locator("#plot-history .point")).to_have_count(12)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_plain_study_has_true_contours_and_nothing_of_a_deleted_one(
    serve, page, errors, tmp_path
):
    url = serve(storage := f"sqlite:///{tmp_path}/studies.db")

    def run(first, second):
        def objective(trial):
            x, y = trial.suggest_int(first, 0, 4), trial.suggest_float(second, 0, 1)
            if trial.number % 3 == 1:
                raise optuna.TrialPruned
            return 10 * x + y

        sampler = optuna.samplers.RandomSampler(0)
        study = optuna.create_study(storage=storage, study_name=first, sampler=sampler)
        study.optimize(objective, 24)
        page.goto(f"{url}dashboard/studies/1")
        assert shares(page).keys() == {first, second} and shares(page)[first] > 0.95

    run("old", "older")
    optuna.delete_study(study_name="old", storage=storage)
    run("x", "y")
    page.get_by_title("Analytics").click()
    contour = traces(page, "graph-contour")[0]
    rows = zip(contour["y"], contour["z"], strict=True)
    cells = [(x, y, z) for y, row in rows for x, z in zip(contour["x"], row, strict=True) if z]
    assert len(cells) == 16 and all(z == 10 * x + y for x, y, z in cells)
    assert (
        min(x for x, _, _ in cells)
        == 0
        == min(x for each in traces(page, "graph-rank") for x in each["x"])
    )


def test_edits_are_kept_told_truly_and_offered_only_if_allowed(serve, page, errors, tmp_path):
    finish(new_study(storage := f"sqlite:///{tmp_path}/studies.db", 12))
    url = serve(storage, "--allow-edits")
    page.goto(f"{url}dashboard/studies/2/note")
    for trials, text in ((13, "Mine"), (14, "All mine")):
        page.get_by_test_id("EditIcon").click()
        page.locator("textarea").first.fill(text)
        finish(new_study(storage, trials))
        with page.expect_response("**/note") as saved:
            page.get_by_role("button", name="Save").click()
        assert saved.value.status == 204
        expect(page.get_by_role("button", name="Save")).to_be_hidden()
    finish(new_study(storage, 15))
    assert optuna_dashboard.get_note(optuna.load_study(study_name="fake", storage=storage)) == text
    page.goto(f"{url}dashboard/studies/2")
    expect(page.locator("#matters")).to_contain_text("likelihood")

    claim(new_study(storage, name="busy"))
    page.goto(url)
    for name, message in (
        ("busy", "Not deleted. Study 'busy' still has"),
        ("fake", "Success to del"),
    ):
        page.locator(".MuiCard-root", has_text=name).get_by_label("delete study").click()
        page.get_by_role("button", name="Yes").click()
        expect(page.get_by_text(message)).to_be_visible()
    expect(page.locator(".MuiCardActionArea-root")).to_have_count(1)
    assert "409" in errors.pop()

    page.goto(serve(storage))
    expect(page.get_by_text("4. busy")).to_be_visible()
    for name in ("Create", "rename study", "delete study"):
        expect(page.get_by_role("button", name=name)).to_have_count(0)


def test_a_study_that_takes_a_deleted_ones_id_shows_none_of_it(hpo, serve, page, errors, tmp_path):
    finish(
        new_study(storage := f"sqlite:///{tmp_path}/studies.db", 30, spec=fake_spec(dimensions=4))
    )
    page.goto(f"{serve(storage)}dashboard/studies/2")
    assert "x0" in shares(page)
    hpo("delete", "--name", "fake", "--storage", storage, "--yes")
    study = new_study(storage, 30, spec=fake_spec(dimensions=3))
    train(study, claim(study))
    page.reload()
    expect(page.locator("#graph-hyperparameter-importances")).to_contain_text("Too little evidence")
    assert study.study_id == 2 and history(page) == expected_history(study.state())


def test_a_plain_dashboard_draws_paused_trials_and_names_the_winner(page, tmp_path):
    study = new_study(storage := f"sqlite:///{tmp_path}/studies.db", 40)
    for _ in range(12):
        train(study, claim(study))
    with make_server("127.0.0.1", 0, optuna_dashboard.wsgi(plain(storage))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/dashboard/studies/2")
        state = study.state()
        assert state.paused and len(traces(page, "graph-intermediate-values")) == state.begun
        card = page.locator('[id="user-defined-plot:hpo-winner"]')
        expect(card).to_contain_text(f"Winner: trial {state.winner.number}")
        server.shutdown()


def test_another_bundle_is_refused():
    with pytest.raises(InputError, match="install version"):
        patched(b"console.log(1)")
