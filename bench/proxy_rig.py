"""Proxies before an engine that computes nothing, and load on them from another process."""

import json
import random
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import psutil

from harness import KVSEAL, Kvseal
from harness.chat import WORDS
from harness.server import Server
from measure import cpu_seconds

NGINX_SETTINGS = """daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 16384; }}
http {{
    access_log access.log;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    client_max_body_size 32m; client_body_buffer_size 4m; keepalive_requests 100000000;
    upstream engine {{ server 127.0.0.1:{engine}; keepalive 1024; keepalive_requests 100000000; }}
    server {{
        listen 127.0.0.1:{port} backlog=4096;
        location / {{
            proxy_pass http://engine; proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_buffering off;
        }}
    }}
}}
"""


class InstantEngine(Server):
    def start(self, pace_ms: int = 20) -> Self:
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # every child inherits it
        program = KVSEAL.with_name("instant_engine")
        self._spawn([str(program), f"127.0.0.1:{self.port}", str(pace_ms)])
        self.wait_until_ready()
        return self

    def stop(self) -> None:
        self.kill()


class Nginx(Server):
    """One process, with kept-alive connections on both sides and bodies held in memory."""

    def start(self, engine: Server) -> Self:
        settings = self.folder / "nginx.conf"
        settings.write_text(NGINX_SETTINGS.format(engine=engine.port, port=self.port))
        program = shutil.which("nginx") or "/usr/sbin/nginx"
        self._spawn([program, "-p", str(self.folder), "-c", str(settings), "-e", "stderr"])
        self.wait_until_ready()
        return self


def guarded_kvseal(engine: Server, **settings: Any) -> Kvseal:
    """One loop, with every limit set. The engine has no cache to prove."""
    entry = {"name": "load", "engine": "vllm", "urls": [engine.url], "proof": "off"}
    limits = ("requests_per_minute", "tokens_per_minute", "concurrency", "tokens_per_day")
    policy = dict.fromkeys(limits, 10**13)
    return Kvseal(**{"models": [entry], "threads": 1, "policy": policy} | settings)


def prose(chance: random.Random, size: int) -> str:
    """With a line break every 100 bytes, and quotes or a letter beyond ASCII every 300."""
    words = [*WORDS, *WORDS, *["end.\n"] * 6, '"quoted"', "café"]
    return " ".join(chance.choices(words, k=size // 4))[:size]


def chat_body(size: int, **fields: object) -> bytes:
    """A conversation of about `size` bytes, in turns of up to 2 KB."""
    chance, turn = random.Random(size), min(size // 5, 2000)
    roles = ("user", "assistant")
    turns = [
        {"role": roles[i % 2], "content": prose(chance, turn)} for i in range(size // turn | 1)
    ]
    turns[0]["content"] = f"######## {turns[0]['content']}"
    body = {"model": "load", "messages": turns, "temperature": 0.7, "max_tokens": 256} | fields
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def resident_bytes(server: Server) -> int:
    return int(psutil.Process(server.pid).memory_info().rss)


@dataclass(frozen=True)
class Load:
    body: bytes
    requests: int
    connections: int = 32
    users: int = 1000
    rate: int = 0  # a second; 0 for as fast as they are answered


@contextmanager
def running(server: Server, key: str, load: Load) -> Iterator[dict[str, float]]:
    """The dictionary is filled when the block ends, with `cpu_s` of the server too."""
    seen: dict[str, float] = {}
    with tempfile.NamedTemporaryFile() as body:
        body.write(load.body)
        body.flush()
        numbers = (load.connections, load.users, load.requests, load.rate)
        command = [KVSEAL.with_name("load_client"), server.port, key, body.name, *numbers]
        before = cpu_seconds(server.pid)
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as client:
            yield seen
            seen |= json.loads(client.communicate()[0])
    seen["cpu_s"] = cpu_seconds(server.pid) - before
    if seen["failed"]:
        raise RuntimeError(f"{seen['failed']} of {load.requests} requests failed")


def apply(server: Server, key: str, load: Load) -> dict[str, float]:
    with running(server, key, load) as seen:
        pass
    return seen
