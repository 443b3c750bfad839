"""A throwaway PostgreSQL server with default settings, on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import psycopg

PASSWORD = "hunter@2%41{0}{x}"  # every character that has ever broken a storage URL


def find_programs() -> Path | None:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    found = shutil.which("pg_ctl") or (debian[-1] if debian else None)
    return Path(found).parent if found else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
    return port


class Postgres:
    def __init__(self, programs: Path, folder: Path, fsync: bool) -> None:
        self.fsync = "on" if fsync else "off"
        self.programs, self.folder, self.port = programs, folder, free_port()
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._numbers = itertools.count()
        (folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "-U", "hpo", "-A", "scram-sha-256", "--pwfile", "password", "-N")

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self.fsync}"
        self._run("pg_ctl", "start", "-l", "log", "-o", options)

    def stop(self, mode: str = "fast") -> None:
        """The mode `immediate` is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "-m", mode)

    def new_database(self) -> str:
        """The URL of an empty database."""
        name = f"hpo{next(self._numbers)}"
        with self._connect() as connection:
            connection.execute(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE template0")
        return f"postgresql://hpo:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{name}"

    def clients(self, terminate: bool = False) -> int:
        """How many connections hpo holds."""
        column = "pg_terminate_backend(pid)" if terminate else "pid"
        query = f"SELECT {column} FROM pg_stat_activity WHERE application_name = 'hpo'"
        with self._connect() as connection:
            return len(connection.execute(query).fetchall())

    def _connect(self) -> psycopg.Connection:
        place = f"host=127.0.0.1 port={self.port} user=hpo dbname=postgres"
        return psycopg.connect(place, password=PASSWORD, autocommit=True)

    def _run(self, program: str, *arguments: str) -> None:
        subprocess.run(
            [self.programs / program, "-D", "data", *arguments],
            cwd=self.folder,
            user=self.user,
            stdout=subprocess.DEVNULL,
            check=True,
        )


@contextmanager
def running_postgres(fsync: bool = True) -> Iterator[Postgres]:
    """`fsync` guards only against the machine's crash. With it, a server's recovery syncs every
    file of every database, which takes minutes once there are many."""
    if (programs := find_programs()) is None:
        raise SystemExit("PostgreSQL's server is not installed: install it, so that pg_ctl runs.")
    with TemporaryDirectory() as folder:
        server = Postgres(programs, Path(folder), fsync)
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")
