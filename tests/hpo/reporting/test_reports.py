from tests.drawings import alphabet
from tests.studies import sets

HOSTILE = "<script>window.ran=1<img src=x onerror=window.ran=1>"


def opened(page, path):
    """The page's text, once it has been seen to fetch nothing, run nothing and draw everything."""
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("window.ran") is None
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page.inner_text("body")


def test_a_studys_report_leads_with_the_answer(hpo, page, tmp_path):
    short = sets("search.epochs=2", "search.finalists=1", "batch.per_epoch=2")
    launched = hpo("launch", "demo", "--name", HOSTILE, "--trials", 12, "--workers", 1, *short)
    hpo("report")
    lines = [line for line in opened(page, tmp_path / "report.html").splitlines() if line]
    assert lines[:2] == [f"Study {HOSTILE}", launched.out.splitlines()[-1]]
    assert page.locator("img.chart").count() == 4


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
