import subprocess
import sys
from urllib.parse import quote

import psutil
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.service.postgres import PASSWORD, free_port
from hpo.storage.url import parse_url
from tests.studies import eventually, finish, new_study, stored

ESCAPED = quote(PASSWORD, safe="")
SECRET = "hunter"  # the part of it that no escaping changes


@given(
    st.text(st.characters(codec="utf-8"), min_size=1), st.sampled_from(["", "ql", "ql+psycopg2"])
)
def test_any_escaped_password_is_taken_out_whole(password, ending):
    escaped = quote(password, safe="")
    for url in (f"me:{escaped}@db:5/x", f"me@db:5/x?password={escaped}"):
        url = parse_url(f"postgres{ending}://{url}")
        assert (url.password, str(url)) == (password, "postgresql://me@db:5/x")


def test_an_unescaped_at_sign_is_still_password():
    assert parse_url("postgres://me:a@b{c}@db/x").password == "a@b{c}"


def test_pgpassword_works(hpo, postgres, monkeypatch):
    finish(new_study(url := postgres.new_database(), 2))
    bare = url.replace(f":{ESCAPED}", "").replace("postgresql", "postgres")
    assert "password" in hpo("status", "--storage", bare, status=2).err
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert hpo("status", "--storage", bare, "--json").json["trials"]["target"] == 2


def test_the_password_is_in_no_output_file_row_or_child(hpo, postgres, tmp_path):
    url = postgres.new_database()
    command = [sys.executable, "-m", "hpo", "launch", "demo", "--storage", url, "--trials", "2"]
    command += ["--workers", "1", "--set", "search.epochs=2", "--set", "search.finalists=0"]
    with (tmp_path / "launch.log").open("w") as log:
        launcher = subprocess.Popen(command, stdout=log, stderr=log)
    eventually(lambda: stored(url, "demo").workers())
    (child,) = psutil.Process(launcher.pid).children()
    texts = [str(child.cmdline()), str(child.environ())]
    assert launcher.wait(120) == 0
    for arguments in (
        ["status"],
        ["status", "--all"],
        ["export", "-o", "best.toml", "--csv", "trials.csv", "--model", "model"],
        ["report"],
        ["copy", "sqlite:///copy.db"],
        ["stop"],
    ):
        texts.append(str(hpo(*arguments, "--storage", url)))
    texts += [str(file.read_bytes()) for file in tmp_path.rglob("*") if file.is_file()]
    with psycopg.connect(url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        texts += [str(connection.execute(f"TABLE {t}").fetchall()) for (t,) in tables.fetchall()]
    assert len(texts) > 25
    assert not [text for text in texts if SECRET in text]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://hpo:{escaped}@127.0.0.1:{closed}/x",
        "postgresql://hpo:{raw}@127.0.0.1:{closed}/x",
        "postgresql://hpo:{raw}x@127.0.0.1:{port}/postgres",
        "postgresql://hpo@127.0.0.1:{port}/absent?password={escaped}",
        "postgresql://hpo:{raw}@127.0.0.1:port/x",
        "mysql://hpo:{raw}@127.0.0.1/x",
        "host=127.0.0.1 password={raw}",
    ],
)
def test_a_failed_connection_is_one_sentence_without_the_password(hpo, postgres, url):
    url = url.format(escaped=ESCAPED, raw=PASSWORD, closed=free_port(), port=postgres.port)
    for command in (["launch", "demo"], ["status"], ["worker"], ["dashboard", "--port", "0"]):
        ended = hpo(*command, "--storage", url, status=2)
        assert ended.err.count("\n") == 1
        assert SECRET not in str(ended)
        assert "{0}" not in str(ended)
