"""A real PostgreSQL server."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil

from harness.paths import ROOT
from harness.server import LOG_TAIL, PATIENCE_S, Server, is_running, wait_for


class Postgres(Server):
    """`with Postgres().start() as p: Kvseal(state=p.database(), fleet={"node": "a"})`.
    It keeps its port and its data across stop, crash and start."""

    def __init__(self, *options: str) -> None:
        """`options` are server settings, as NAME=VALUE."""
        super().__init__()
        self.url = f"postgres://admin@127.0.0.1:{self.port}/postgres"
        self.options = [word for option in options for word in ("-c", option)]
        self._databases = 0

    def start(self) -> Self:
        self._spawn(
            [str(ROOT / "scripts/run_postgres"), str(self.folder), str(self.port), *self.options]
        )
        pid_file = self.folder / "data/postmaster.pid"

        def ready() -> bool:
            assert is_running(self.pid), f"PostgreSQL exited:\n{self.log()[-LOG_TAIL:]}"
            with suppress(FileNotFoundError):
                words = pid_file.read_text().split()
                return words[:1] == [str(self.pid)] and words[-1] == "ready"
            return False

        wait_for(ready, "PostgreSQL to start")
        return self

    def database(self) -> str:
        """The URL of a new, empty database, whose owner is no superuser."""
        self._databases += 1
        self.sql(self.url, f"CREATE DATABASE fleet{self._databases} OWNER kvseal")
        return f"postgres://kvseal@127.0.0.1:{self.port}/fleet{self._databases}"

    def sql(self, url: str, statements: str) -> list[list[str]]:
        """The rows, as text. Bytes are written \\x and hex."""
        rows = self.client_program(
            "psql", "-XqAt", "-F", "\t", "-v", "ON_ERROR_STOP=1", url, text=statements
        )
        return [line.split("\t") for line in rows.splitlines()]

    def client_program(self, name: str, *words: str, text: str = "") -> str:
        """The output of psql or pg_dump, of the server's own version, given `text` as input."""
        program = Path(psutil.Process(self.pid).cmdline()[0]).with_name(name)
        done = subprocess.run(
            [program, *words],
            input=text,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """It keeps its connections and answers nothing."""
        os.kill(self.pid, signal.SIGSTOP)
        family = [psutil.Process(self.pid), *psutil.Process(self.pid).children()]
        try:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def stop(self) -> None:
        """Ends its sessions and shuts down cleanly."""
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """Every process quits at once, and the next start replays the write-ahead log."""
        self._end(signal.SIGQUIT)

    def kill(self) -> None:
        self.crash()

    def _end(self, how: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait(PATIENCE_S)
            self.process = None
