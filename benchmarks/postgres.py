"""A PostgreSQL server of one's own on loopback, from Debian's package, for benchmarks and tests."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


class Postgres:
    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.folder, self._databases = _run("mktemp", "-d", "-p", "/tmp").strip(), 0
        _run(
            PROGRAMS / "initdb", self.folder, "--no-sync", "-Atrust", "-U", "linkwell", "-E", "UTF8"
        )

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self._port} -k {self.folder}"
        self._control("start", "-o", options, "-l", f"{self.folder}/log")

    def crash(self) -> None:
        """With no checkpoint, so that the next start has to recover."""
        self._control("stop", "-m", "immediate")

    def new_database(self) -> str:
        """Its URL."""
        self._databases += 1
        name = f"journal{self._databases}"
        _run(PROGRAMS / "createdb", "-h", "127.0.0.1", "-p", self._port, "-U", "linkwell", name)
        return f"postgresql://linkwell@127.0.0.1:{self._port}/{name}"

    def _control(self, *arguments: str) -> None:
        _run(PROGRAMS / "pg_ctl", "-D", self.folder, "-w", *arguments)


@contextmanager
def postgres() -> Iterator[Postgres]:
    server = Postgres()
    try:
        server.start()
        yield server
    finally:
        server.crash()
        _run("rm", "-r", server.folder)


def _run(*command: object) -> str:
    """PostgreSQL refuses to run as root."""
    user = "postgres" if os.geteuid() == 0 else None
    return subprocess.check_output([*map(str, command)], user=user, cwd="/", text=True)
