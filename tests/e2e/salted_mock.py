"""A stand-in for vLLM, SGLang or TensorRT-LLM that can be made to fail. A word is a token, and its
prefix cache is real: whole blocks, chained, keyed by the salt."""

import json
import re
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import wait_for

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
RESPONSES, MESSAGES, EMBEDDINGS = "/v1/responses", "/v1/messages", "/v1/embeddings"
GENERATING = (CHAT, COMPLETIONS, RESPONSES, MESSAGES)
TEMPLATE = "you are a helpful assistant".split()
# In a fleet, a request whose new scope takes 2 s to commit runs uncached.
IN_TIME_S = 1.9


def words_in(value):
    if isinstance(value, dict):
        value = [value.get("content"), value.get("text")]
    if isinstance(value, list):
        return [word for item in value for word in words_in(item)]
    return value.split() if isinstance(value, str) else []


@dataclass(eq=False)
class Mock:
    """Every field may be changed while it runs."""

    kind: str = "vllm"
    version: str = "1.0.1"
    models: list = field(default_factory=lambda: [{"id": "org/base", "root": "org/base"}])
    routes: tuple = GENERATING
    block: int = 16
    told_block: int | None = None  # the block size that it claims
    context: int = 4096
    caching: bool = True
    block_hash: str = "sha256"
    counts: str = "always"  # in replies: always, nonzero, zero or never
    counters: bool = True  # in /metrics
    shows_start: bool = True
    drops_salt: tuple = ()  # on these routes
    noise: tuple = (0, 0)  # tokens that others look up and reuse, during each request
    token_s: float = 0.0  # for each token that is not cached
    fails: int = 0  # answers prompts with this status
    key: str | None = None
    idle_s: float = 5.0
    host: str = "127.0.0.1"
    port: int = 0
    tls: object = None
    prefix: str = ""

    def __post_init__(self):
        self.lock = threading.Lock()
        self.gate = threading.Event()  # cleared, it holds every prompt
        self.gate.set()
        self.requests = []  # (route, body) of each prompt
        self.connections = set()
        self.server = None
        # Keeps the port while the mock is down.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind((self.host, self.port))
        self.port = self.reservation.getsockname()[1]
        self.url = f"http{'s' if self.tls else ''}://{self.host}:{self.port}{self.prefix}"

    def start(self):
        self.restart()
        self.server = Server((self.host, self.port), Handler)
        self.server.mock = self
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def restart(self):
        """Loses its cache and its connections, without ever refusing a new one."""
        with self.lock:
            self.cache, self.looked_up, self.reused, self.started = set(), 0, 0, time.time()
        self.hang_up()

    def hang_up(self):
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def kill(self):
        if self.server:
            self.server.shutdown()
            self.server.server_close()
            self.server = None
        self.hang_up()
        self.gate.set()

    def close(self):
        self.kill()
        self.reservation.close()

    def entry(self, **settings):
        """An entry for `models`."""
        return {"name": "m", "engine": self.kind, "urls": [self.url]} | settings

    def bodies_with(self, text):
        return [body for _, body in list(self.requests) if text in json.dumps(body)]

    def look_up(self, salt, tokens):
        """The tokens reused. As in the engines, the last one is always computed."""
        chain, cached = salt, 0
        with self.lock:
            for end in range(self.block, len(tokens) if self.caching else 0, self.block):
                chain = hash((chain, *tokens[end - self.block : end]))
                cached = end if chain in self.cache else cached
                self.cache.add(chain)
            self.looked_up += len(tokens) + self.noise[0]
            self.reused += cached + self.noise[1]
        return cached

    def metrics(self):
        lines = [f"process_start_time_seconds {self.started!r}"] * self.shows_start
        counts = {"prefix_cache_queries": self.looked_up, "prefix_cache_hits": self.reused}
        if self.kind == "sglang":
            counts = {"prompt_tokens": self.looked_up, "cached_tokens": self.reused}
        if self.counters:
            lines += [f'{self.kind}:{name}_total{{engine="0"}} {n}.0' for name, n in counts.items()]
        lines.append(
            f'vllm:cache_config_info{{block_size="{self.told_block or self.block}",'
            f'enable_prefix_caching="{self.caching}",'
            f'prefix_caching_hash_algo="{self.block_hash}"}} 1.0'
        )
        return "\n".join(lines) + "\n"

    def page(self, path):
        card = {"owned_by": self.kind.replace("-", "_")}
        if self.kind != "tensorrt-llm":
            card["max_model_len"] = self.context
        pages = {"/v1/models": {"data": [card | each for each in self.models]}, "/health": ""}
        if self.kind == "sglang":
            pages["/server_info"] = {
                "version": self.version,
                "page_size": self.block,
                "disable_radix_cache": not self.caching,
                "is_embedding": self.routes == (EMBEDDINGS,),
                "startup_time": {"load_weight": self.started} if self.shows_start else None,
            }
        else:
            pages["/version"] = {"version": self.version}
        return self.metrics() if path == "/metrics" else pages.get(path)

    def answer(self, route, body):
        """The status and the reply."""
        words = words_in([body.get(name) for name in ("messages", "prompt", "input")])
        tokens = TEMPLATE + words
        salt = body.get("cache_salt")
        if not words or len(tokens) >= self.context:
            return 400, {"error": {"message": "the prompt is missing or too long"}}
        if salt is not None and not re.fullmatch(r"[^@/\\\0]{1,128}", salt):
            return 400, {"error": {"message": "bad salt"}}
        self.requests.append((route, body))
        self.gate.wait()
        if self.fails:
            return self.fails, {"error": {"message": "out of order"}}
        cached = self.look_up(None if route in self.drops_salt else salt, tokens)
        time.sleep((len(tokens) - cached) * self.token_s)
        told = {"always": cached, "nonzero": cached or None, "zero": 0, "never": None}[self.counts]
        return 200, reply_for(route, len(tokens), told)


def reply_for(route, prompt, cached):
    details = None if cached is None else {"cached_tokens": cached}
    usage = {"prompt_tokens": prompt, "completion_tokens": 1, "prompt_tokens_details": details}
    if route == EMBEDDINGS:
        data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
        return {"object": "list", "data": data, "usage": {"prompt_tokens": prompt}}
    if route == MESSAGES:
        usage = {"input_tokens": prompt - (cached or 0), "output_tokens": 1}
        usage |= {"cache_read_input_tokens": cached}
        content = [{"type": "text", "text": "ok"}]
        return {"type": "message", "content": content, "stop_reason": "end_turn", "usage": usage}
    if route == RESPONSES:
        usage = {"input_tokens": prompt, "output_tokens": 1, "input_tokens_details": details}
        return {"object": "response", "status": "completed", "output": [], "usage": usage}
    said = {"message": {"role": "assistant", "content": "ok"}} if route == CHAT else {"text": "ok"}
    return {"choices": [{"index": 0, "finish_reason": "length"} | said], "usage": usage}


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def finish_request(self, request, address):
        with suppress(OSError):
            if self.mock.tls:
                request = self.mock.tls.wrap_socket(request, server_side=True)
            self.mock.connections.add(request)
            try:
                super().finish_request(request, address)
            finally:
                self.mock.connections.discard(request)
                request.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def parse_request(self):
        self.connection.settimeout(None)
        return super().parse_request()

    def handle_one_request(self):
        """A connection counts as idle only between a reply and the next request."""
        super().handle_one_request()
        self.connection.settimeout(self.server.mock.idle_s)

    def respond(self):
        mock = self.server.mock
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.removeprefix(mock.prefix) if self.path.startswith(mock.prefix) else ""
        if mock.key and self.headers["Authorization"] != f"Bearer {mock.key}":
            status, reply = 401, {}
        elif path in mock.routes:
            status, reply = mock.answer(path, json.loads(body)) if body else (405, {})
        else:
            reply = mock.page(path)
            status = 404 if reply is None else 200
        data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = respond


def chat(kvseal, key, text, model="m", **fields):
    body = {"model": model, "messages": [{"role": "user", "content": text}], "max_tokens": 1}
    return kvseal.request("POST", CHAT, body | fields, key)


def chat_in_time(*what, **fields):
    """Repeats a request that was served, but so late that it may have run uncached."""

    def attempt():
        began = time.monotonic()
        reply = chat(*what, **fields)
        return (reply.status != 200 or time.monotonic() - began < IN_TIME_S) and reply

    return wait_for(attempt, "a reply in time")


def cached(response):
    assert response.status == 200, response.body
    return response.json()["usage"]["prompt_tokens_details"]["cached_tokens"]


def replicas(kvseal):
    return kvseal.json("status", status=None)["models"][0]["replicas"]


def replica(kvseal, mock):
    """Its entry in status, with `routes` by path; empty if it has none."""
    for each in replicas(kvseal):
        if f"{mock.host}:{mock.port}" in each["name"]:
            return each | {"routes": {route["route"]: route for route in each["routes"]}}
    return {}


def proofs(kvseal, mock):
    """The verdict on each route, once the replica is up and none is pending."""

    def finished():
        seen = replica(kvseal, mock)
        verdicts = {path: route["proof"] for path, route in seen.get("routes", {}).items()}
        return seen.get("up") and "pending" not in verdicts.values() and verdicts

    return wait_for(finished, "the proofs")


def wait_for_proof(kvseal, mock, route, verdict):
    wait_for(lambda: proofs(kvseal, mock)[route] == verdict, f"{route} to be {verdict}")


def alerts(kvseal, kind):
    recent = kvseal.json("status", status=None)["log"]["alerts"]
    return [alert["message"] for alert in recent if alert["kind"] == kind]


@pytest.fixture(name="engine")
def engine_fixture():
    """engine(**fields) gives a running Mock."""
    with ExitStack() as stack:
        yield lambda **fields: stack.enter_context(closing(Mock(**fields))).start()


@pytest.fixture(name="front")
def front_fixture(configure):
    """front(*mocks, **settings) gives a Kvseal that answers, with the mocks as the model "m"."""

    def start(*mocks, **settings):
        entry = mocks[0].entry(urls=[mock.url for mock in mocks]) | settings
        kvseal = configure(models=[entry], tiers=[]).start("/live")
        wait_for(lambda: "models" in kvseal.run("status", "--json", status=None).stdout, "status")
        return kvseal

    return start
