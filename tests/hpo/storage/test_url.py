import subprocess
import sys
from urllib.parse import quote

import psutil
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict

from benchmarks.service.postgres import PASSWORD, free_port
from hpo.errors import InputError
from hpo.storage.url import parse_url
from tests.studies import eventually, finish, new_study, stored

ESCAPED = quote(PASSWORD, safe="")
SECRET = "hunter"  # the part of it that no escaping changes


@given(
    st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1),
    st.sampled_from(["", "ql", "ql+psycopg2"]),
)
def test_any_escaped_password_is_taken_out_whole(password, ending):
    escaped = quote(password, safe="")
    for url in (f"me:{escaped}@db:5/x", f"me@db:5/x?password={escaped}"):
        url = parse_url(f"postgres{ending}://{url}")
        assert (url.secrets["password"], str(url)) == (password, "postgresql://me@db:5/x")


@pytest.mark.parametrize("password", ["a/b", "12/b", "a?b", "a?b=c", "a:b#c", "p@ss/word", "a@b?c"])
def test_a_password_that_was_not_escaped_is_taken_out_whole_or_refused(password):
    try:
        url = parse_url(f"postgres://me:{password}@db/x?application_name=me@home")
    except InputError as error:
        assert "%40" in str(error) and password not in str(error)
    else:
        assert (url.secrets, url.engine_url.host) == ({"password": password}, "db")


@pytest.mark.parametrize(
    "text",
    [
        "db:5432/hpo?user=me@corp.com",
        "me:secret@db:5432/hpo?application_name=a:b@corp.com&sslmode=require",
        "me%40corp.com@db/my%40hpo",
        "me@one:5432,two:5433/hpo?target_session_attrs=read-write",
        "one,two/hpo",
        "me@[::1]:5,[::2]:6/hpo",
        "me@[::1]/hpo",
        "me@%2Frun%2Fpostgresql:5433/hpo",
        "/hpo?host=/run/postgresql&options=-c%20search_path%3Dmine",
        "me@db/hpo?sslpassword=secret%26+&pass%77ord=secret&sslkey=key.pem",
    ],
)
def test_a_url_means_what_it_means_to_libpq_and_is_shown_without_its_secrets(text):
    def given(options):
        return {key: str(value) for key, value in options.items() if value not in (None, ",")}

    url = parse_url(text := f"postgresql://{text}")
    _, options = url.engine_url.get_dialect()().create_connect_args(url.engine_url)
    options |= url.secrets
    assert given(options) == given(conninfo_to_dict(text))
    assert "secret" not in f"{url} {url!r}"
    assert parse_url(str(url)).engine_url == url.engine_url


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("postgresql://me:hunter@db/my@hpo", "@ as %40"),
        ("postgresql://db:5432/hpo?usr=me@corp.com", "libpq's options"),
        ("postgresql://db/hpo?PASSWORD=hunter", "libpq's options"),
        ("postgresql://db/hpo?password=a&hunter", "& as %26"),
        ("postgresql://me:hunter/hpo", "not a URL"),
        ("postgresql://db/hpo?host=a,b&port=1,2,3", "not a URL"),
        ("postgresql://db/hpo?port=hunter", "not a URL"),
        ("postgresql://a..b/hpo", "not a URL"),
        ("sqlite:///~no-such-user/studies.db", "not a URL"),
    ],
)
def test_a_doubtful_url_is_refused_and_not_repeated(text, cause):
    with pytest.raises(InputError) as refused:
        parse_url(text)
    assert cause in str(refused.value) and SECRET not in str(refused.value)


def test_a_list_of_hosts_reaches_the_one_that_is_up_with_every_secret(hpo, postgres):
    url = postgres.new_database().replace("@", f"@127.0.0.1:{free_port()},")
    study = new_study(url := f"{url}?sslpassword={ESCAPED}&application_name=me@127.0.0.1")
    given = study.database.read(lambda c: c.connection.driver_connection.pgconn.info)
    given = {each.keyword: each.val for each in given}
    assert given[b"sslpassword"] == PASSWORD.encode()
    assert given[b"application_name"] == b"me@127.0.0.1"
    shown = hpo("status", "--storage", url)
    assert f",{postgres.port}" in shown.err and SECRET not in str(shown)


def test_pgpassword_works(hpo, postgres, monkeypatch):
    finish(new_study(url := postgres.new_database(), 2))
    bare = url.replace(f":{ESCAPED}", "").replace("postgresql", "postgres")
    assert "password" in hpo("status", "--storage", bare, status=2).err
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert hpo("status", "--storage", bare, "--json").json["trials"]["target"] == 2


@pytest.mark.processes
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
