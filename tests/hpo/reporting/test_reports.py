from tests.drawings import alphabet
from tests.studies import sets

HOSTILE = "<script>window.ran=1<img src=x onerror=window.ran=1>"
BROKEN_NUMBERS = """[...document.querySelectorAll("td")].filter(cell => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return /^[\\d.%e-]+$/.test(cell.textContent) && range.getClientRects().length > 1;
}).map(cell => cell.textContent)"""
LEAST_SCALE = """Math.min(1, ...[...document.querySelectorAll(".chart")]
    .map(chart => chart.width / chart.naturalWidth))"""
EDGES = """
def objective(trial):
    x, momentum = trial.suggest_float("x", 0, 1), trial.suggest_float("momentum", 0.9, 0.99999)
    if trial.number % 7 == 3:
        raise ValueError(f"no {'abcde'[trial.number // 7]} at {x}")
    return x - momentum
"""


def opened(page, path):
    """The page's text, once it is seen to fit a phone, fetch and run nothing, and draw all."""
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(path.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate(BROKEN_NUMBERS) == [] and page.evaluate(LEAST_SCALE) > 0.75
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("window.ran") is None
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page.inner_text("body")


def test_a_studys_report_leads_with_the_answer(hpo, page, tmp_path):
    short = sets("search.epochs=2", "search.finalists=1", "batch.per_epoch=2")
    launched = hpo("launch", "demo", "--name", HOSTILE, "--trials", 12, "--workers", 1, *short)
    hpo("report")
    lines = [line for line in opened(page, tmp_path / "report.html").splitlines() if line]
    assert lines[0] == f"Study {HOSTILE}" and lines[1].startswith("Finished; minimising the val")
    assert lines[2] == launched.out.splitlines()[-1]
    assert page.locator("section img.chart").count() == 3


def test_a_report_is_exact_about_edges_configs_and_failures(hpo, page, tmp_path):
    (tmp_path / "train.py").write_text(EDGES)
    hpo("launch", "train.py:objective", "--trials", 30, "--workers", 1)
    hpo("report")
    opened(page, tmp_path / "report.html")
    winner = hpo("status", "--json").json["best"]["params"]
    assert winner["x"] < 1e-3 and "x: the winner" in page.inner_text("#edges")
    assert winner["momentum"] < 1 and f"\t{winner['momentum']!r}\t" in page.inner_text("#config")
    [failure] = page.locator("#failures li").all_inner_texts()
    assert failure.startswith("Trial 3: ") and failure.endswith("same way: 10, 17, 24)")


def test_a_models_report_shows_groups_and_mistakes(hpo, page, data, omniglot_model, tmp_path):
    for group, name in ((HOSTILE, "Tibetan"), ("=cmd()", "Kannada")):
        for character, pictures in alphabet(data, name).items():
            (folder := tmp_path / "images" / group / character).mkdir(parents=True)
            for drawer, picture in enumerate(pictures[:3]):
                picture.save(folder / f"{drawer}.png")
    flags = "--images", "images", "--report", "model.html", "--json"
    scores = hpo("evaluate", omniglot_model, *flags).json
    text = opened(page, tmp_path / "model.html")
    assert f"{scores['one_shot']['accuracy']:.2%}" in text
    assert HOSTILE in text and "=cmd()" in text
    assert page.locator("figure img").count() >= 3
