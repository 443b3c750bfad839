"""Databases that are not as the defaults leave them."""

import pickle
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import optuna
import psycopg
import pytest
import sqlalchemy as sql

from benchmarks.service.audit import violations
from benchmarks.service.postgres import PASSWORD
from hpo.errors import InputError
from hpo.storage import optuna_view
from hpo.storage.database import Database
from hpo.storage.registry import read_study, study_names
from hpo.storage.url import parse_url
from tests.studies import claim, eventually, finish, new_study, plain, stored, train


def execute(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def limited(postgres, connections):
    """The URL of an empty database, for a role that may have so many connections."""
    name = (url := postgres.new_database()).rpartition("/")[2]
    execute(
        url,
        f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}' CONNECTION LIMIT {connections}",
        f"ALTER DATABASE {name} OWNER TO {name}",
    )
    return url.replace("//hpo:", f"//{name}:")


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_a_writer_that_waited_for_the_lock_sees_what_was_written_meanwhile(postgres, level):
    name = (url := postgres.new_database()).rpartition("/")[2]
    execute(url, f"ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")
    first, second = new_study(url), stored(url)
    with ThreadPoolExecutor() as threads:

        def enqueue_while_the_other_waits(transaction):
            waiting = threads.submit(second.write, lambda late: late.enqueue({"x0": 0.2}, {}))
            eventually(lambda: execute(url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
            return transaction.enqueue({"x0": 0.1}, {}), waiting

        number, waiting = first.write(enqueue_while_the_other_waits)
    assert (number, waiting.result()) == (0, 1)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_need_not_be_in_utf8(hpo, postgres, encoding):
    url, name = postgres.new_database(), encoding.lower()
    execute(url, f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    url = f"{url.rpartition('/')[0]}/{name}"
    assert not list(violations(finish(new_study(url, 2, "étude")), 2))
    assert hpo("status", "--storage", url, "--json").json["name"] == "étude"


def test_the_tables_are_those_that_optuna_makes_even_when_many_make_them_at_once(
    storage, postgres, tmp_path
):
    def layout(url):
        with sql.create_engine(plain(url), poolclass=sql.NullPool).connect() as connection:
            (found := sql.MetaData()).reflect(connection, only=lambda n, _: n != "hpo_workers")
            versions = (found.tables[name].select() for name in ("alembic_version", "version_info"))
            return [connection.execute(each).all() for each in versions] + [
                sorted(str(sql.schema.CreateTable(table).compile(connection)).split())
                + sorted(index.name for index in table.indexes)
                for table in found.sorted_tables
            ]

    databases = [Database(parse_url(storage), 30) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(Database.create_schema, databases))
    theirs = f"sqlite:///{tmp_path}/theirs.db" if "sqlite" in storage else postgres.new_database()
    optuna.storages.RDBStorage(plain(theirs)).engine.dispose()
    assert layout(storage) == layout(theirs)


def test_a_study_from_optunas_view_can_be_pickled(storage):
    database = finish(new_study(storage, 1)).database
    study = optuna.load_study(study_name="fake", storage=database.optuna_storage(database.engine))
    assert pickle.loads(pickle.dumps(study)).trials == study.trials != []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("UPDATE alembic_version SET version_num = 'v2.6.0.a'", "revision v2.6.0.a"),
        ("DROP TABLE alembic_version; UPDATE version_info SET schema_version = 9", "no revision"),
    ],
)
def test_the_database_of_an_older_optuna_is_refused_and_left_as_it_is(tmp_path, change, cause):
    optuna.storages.RDBStorage(url := f"sqlite:///{tmp_path}/old.db").engine.dispose()
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(f"DROP TABLE trial_heartbeats; {change}")
    before = (tmp_path / "old.db").read_bytes()
    with pytest.raises(InputError, match=cause):
        new_study(url)
    assert (tmp_path / "old.db").read_bytes() == before


def test_an_optuna_with_other_tables_is_refused(monkeypatch):
    monkeypatch.setattr(optuna_view, "REVISION", "v0.0.0.a")
    with pytest.raises(InputError, match="upgrade hpo, or install Optuna"):
        optuna_view.installed_storage.__wrapped__()


def test_a_damaged_page_is_named_wherever_it_is(tmp_path):
    study = finish(new_study(url := f"sqlite:///{tmp_path}/studies.db", 2))
    study.database.close()
    sound, size, named = (file := tmp_path / "studies.db").read_bytes(), 4096, 0
    for start in range(0, len(sound), size):
        for place, length in ((start, size), (start + size - 300, 60)):  # a page, or its last rows
            noise = random.Random(place).randbytes(length)
            file.write_bytes(sound[:place] + noise + sound[place + length :])
            try:
                with closing(Database(parse_url(url))) as database:
                    for name in study_names(database):
                        (study := read_study(database, name)).call_optuna(
                            "get_all_trials", study.study_id
                        )
            except InputError as error:
                assert "damaged" in str(error)
                named += 1
    assert named > 20


def test_damage_that_no_query_meets_stops_a_launch_and_a_copy(hpo, tmp_path):
    claim(study := new_study(url := f"sqlite:///{tmp_path}/studies.db"))
    where = sql.text("SELECT rootpage FROM sqlite_schema WHERE name = 'trial_heartbeats'")
    with (tmp_path / "studies.db").open("r+b") as file:
        file.seek((study.database.read(lambda connection: connection.scalar(where)) - 1) * 4096)
        file.write(bytes(4096))
    hpo("status", "--storage", url)
    assert "is damaged" in hpo("copy", "sqlite:///copy.db", "--storage", url, status=2).err
    with pytest.raises(InputError, match="is damaged"):
        new_study(url)


def launch(hpo, url, workers, status=0):
    Path("fit.sh").write_text("""echo 'hpo: {"value": 1}'""")
    Path("study.toml").write_text('command = ["sh", "fit.sh"]\nspace.x = {low = 0.0, high = 1.0}')
    flags = "--trials", 2, "--workers", workers, "--device", "cpu", "--set", "search.sampler=random"
    return hpo("launch", "study.toml", "--storage", url, *flags, status=status)


def test_a_launch_needs_one_connection_and_one_for_each_worker(hpo, postgres):
    assert "2 of 2" in launch(hpo, limited(postgres, 2), workers=1).out


def test_more_workers_than_connections_are_refused_at_once(hpo, postgres):
    (line,) = launch(hpo, limited(postgres, 3), workers=4, status=2).err.splitlines()
    assert "too many connections" in line and "use fewer workers" in line


def test_one_connection_makes_a_study_and_a_second_is_told_why_it_is_refused(hpo, postgres):
    study = new_study(url := limited(postgres, 1))
    train(study, claim(study))
    assert len(study.call_optuna("get_all_trials", study.study_id)) == 1
    assert "raise its limit" in hpo("status", "--storage", url, status=2).err


def test_a_long_wait_for_a_connection_is_announced_once(postgres, monkeypatch, caplog):
    monkeypatch.setattr("hpo.storage.database.QUIET_SECONDS", 0.0)
    holder = psycopg.connect(url := limited(postgres, 1))
    with closing(Database(parse_url(url), 60)) as database, ThreadPoolExecutor() as threads:
        refusals = threading.Semaphore(0)
        database.give_up = refusals.release  # asked after each failure
        waiting = threads.submit(database.read, lambda _: "read")
        with holder:
            assert all(refusals.acquire(timeout=60) for _ in range(3))
        assert waiting.result() == "read"
    (message,) = caplog.messages
    assert "Waiting up to 60 s" in message and "too many connections" in message
