"""A kvseal server in a scratch folder, and the commands that go with it."""

import http.client
import json
import re
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar, Self

import openai
import psutil
import yaml

from harness.paths import KVSEAL, TINY
from harness.server import PATIENCE_S, Server, is_running, wait_for

Settings = dict[str, Any]

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")
# Looking for leaks doubles the cost of a command, whose memory goes back within the second anyway.
# The server is still checked for them.
COMMAND_SANITIZERS = {"ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0"}


def model(file: Path = TINY, args: Sequence[object] = (), **settings: Any) -> Settings:
    """An entry for `models`, named after its file. One thread, unless `args` says otherwise:
    engine threads spin while they wait for each other, which is ruinous on a shared machine."""
    flags = [str(flag) for flag in args]
    if "--threads" not in flags:
        flags += ["--threads", "1"]
    if file == TINY:  # it fits anywhere, and finding that out loads it twice
        flags += ["--fit", "off"]
    entry = {"name": file.stem, "engine": "llama-server", "file": str(file), "slots": 2}
    return entry | {"context": 4096, "args": flags} | settings


def check_sanitizers(output: str) -> None:
    if report := SANITIZER_REPORT.search(output):
        raise AssertionError(f"sanitizer report:\n{output[report.start() :]}")


class Kvseal(Server):
    """Keyword arguments replace top-level settings; None removes one. `settings` may be changed
    at any time, and is written to kvseal.yaml by write_settings and by each start."""

    # Given a new server, the settings that put it on another database than SQLite.
    elsewhere: ClassVar[Callable[["Kvseal"], Settings] | None] = None

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.state = self.folder / "state"
        self.settings: Settings = {
            "listen": f"127.0.0.1:{self.port}",
            "state": "state",
            "models": [model()],
            "tiers": [
                {"type": "memory", "size": "256MiB"},
                {"type": "disk", "path": "state/blocks", "size": "1GiB"},
            ],
        }
        if Kvseal.elsewhere and "state" not in settings:
            self.settings |= Kvseal.elsewhere(self)
        self.settings |= settings
        self.write_settings()

    def write_settings(self) -> None:
        present = {name: value for name, value in self.settings.items() if value is not None}
        # Through JSON, so that an object used twice is not written as a YAML alias.
        plain = json.loads(json.dumps(present, default=str))
        (self.folder / "kvseal.yaml").write_text(yaml.safe_dump(plain, sort_keys=False))

    def start(self, ready: str | None = "/health") -> Self:
        """Runs `kvseal serve` and waits for 200 from the path `ready`, if there is one."""
        self.write_settings()
        self._spawn([str(KVSEAL), "serve"])
        if ready:
            self.wait_until_ready(ready)
        return self

    def stop(self) -> None:
        """Also fails on a sanitizer's report from any run so far, or an engine left behind."""
        engines = self.engine_pids() if self.process else []
        super().stop()
        check_sanitizers(self.log())
        wait_for(lambda: not any(map(is_running, engines)), "the engine to end")

    def restart(self) -> None:
        self.stop()
        self.start()

    def engine_pids(self) -> list[int]:
        """The server's live child processes."""
        try:
            children = psutil.Process(self.pid).children()
        except psutil.NoSuchProcess:
            return []
        return [child.pid for child in children if is_running(child.pid)]

    def engine_pid(self) -> int:
        """Waits for the engine of a server that has one model."""
        (pid,) = wait_for(self.engine_pids, "the engine to start")
        return pid

    def run(self, *words: object, status: int | None = 0) -> subprocess.CompletedProcess[str]:
        """Runs `kvseal WORDS` in the folder and checks its exit status, unless that is None."""
        done = subprocess.run(
            [str(KVSEAL), *map(str, words)],
            cwd=self.folder,
            env=COMMAND_SANITIZERS | self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        check_sanitizers(done.stderr)
        assert status in (None, done.returncode), (
            f"kvseal {words} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
        return done

    def json(self, *words: object, status: int | None = 0) -> Any:
        """The parsed output of `kvseal WORDS --json`."""
        return json.loads(self.run(*words, "--json", status=status).stdout)

    def exported(self, *words: object) -> list[Any]:
        """The parsed lines of `kvseal audit export WORDS`."""
        return list(map(json.loads, self.run("audit", "export", *words).stdout.splitlines()))

    def records(self, *kinds: str) -> list[Any]:
        """The audit log's records of those kinds, or all. A running server adds some by itself,
        such as its tiers' sums, so two readings of the whole log need not be equal."""
        lines = self.exported()
        return [each for each in lines if "seq" in each and (not kinds or each["kind"] in kinds)]

    def status(self) -> Any:
        """What `kvseal status --json` prints, without the cost of a process."""
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(PATIENCE_S)
            connection.sock.connect(str(self.state / "admin.sock"))
            connection.request("GET", "/v1/status")
            return json.load(connection.getresponse())

    def wait_for_models(self) -> None:
        """Until every replica is up and proven; /health waits for one model only."""

        def ready() -> bool:
            replicas = [each for entry in self.status()["models"] for each in entry["replicas"]]
            proofs = [route["proof"] for each in replicas for route in each["routes"]]
            return all(each["up"] for each in replicas) and "pending" not in proofs

        self.run("status", status=None)  # waits for the admin socket
        wait_for(ready, "every model")

    def key(self, scope: str) -> str:
        """A new key for ORG/PROJECT[/USER]."""
        return str(self.json("key", "create", scope)["key"])

    def user(self, scope: str) -> openai.OpenAI:
        """A client with a new key. It keeps working across restarts."""
        return self.client(self.key(scope))
