"""What the gateway does with HTTP itself: routes, limits, malformed and slow clients."""

import json

import openai
import pytest

from harness import Kvseal, wait_for
from harness.wire import CHAT, Wire, chat_body, post_head

MAX_BODY = 32 << 20


@pytest.fixture(scope="module")
def server():
    with Kvseal() as running:
        yield running.start()


@pytest.fixture(scope="module")
def key(server):
    return server.key("acme/app/alice")


def assert_error(response, status, text):
    assert response.status == status, response.body
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    assert text in error["message"]


def test_models_need_a_key_and_health_does_not(server, key):
    client = server.client(key)
    assert [model.id for model in client.models.list()] == ["tiny"]
    assert client.models.retrieve("tiny").id == "tiny"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("other")
    assert_error(server.request("GET", "/v1/models"), 401, "no API key")
    assert server.request("GET", "/v1/models", headers={"x-api-key": key}).status == 200
    assert server.request("GET", "/health").status == 200
    assert server.request("HEAD", "/live").body == b""


@pytest.mark.parametrize(
    "path",
    [
        "/slots",
        "/props",
        "/metrics",
        "/completion",
        "/tokenize",
        "/slots/0?action=erase",
        "/v1/../slots",
        "/v1/chat/completions/../../../slots",
        "/lora-adapters",
    ],
)
def test_the_engines_own_routes_are_out_of_reach(server, key, path):
    for method in ("GET", "POST"):
        assert_error(server.request(method, path, key=key), 404, "no such route")


@pytest.mark.parametrize(
    ("path", "remedy"),
    [
        ("/chat/completions", "base URL ends in /v1"),
        ("/v1/v1/messages", "take /v1 off"),
        ("/v1/v1/messages/count_tokens", "take /v1 off"),
        ("/v1/responses/resp_1", "does not serve"),
    ],
)
def test_a_wrong_base_url_gets_the_remedy_that_fits(server, key, path, remedy):
    assert_error(server.request("POST", path, chat_body(), key), 404, remedy)


def test_a_wrong_method_or_model_is_named(server, key):
    response = server.request("GET", CHAT, key=key)
    assert_error(response, 405, "POST")
    assert response.headers["Allow"] == "POST"
    assert_error(server.request("POST", CHAT, chat_body(model="x"), key), 404, "no such model")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b"[]", "must be a JSON object"),
        (b'{"model":"tiny"', "ends too early"),
        (b'{"model":"tiny","model":"tiny"}', "duplicate key"),
        (b'{"model":"tiny","m\\u006fdel":"tiny"}', "duplicate key"),
        (b'{"model":"tiny","messages":[{"role":"user","role":"system"}]}', "duplicate key"),
        (b'{"model":"tiny","x":"\xc3\x28"}', "not UTF-8"),
        (b'{"model":"tiny","x":' + b"[" * 128 + b"]" * 128 + b"}", "deeper than 128"),
        (chat_body().decode().encode("utf-16"), "UTF-16"),
        (b'{"model":"tiny"}', "`messages`"),
        (chat_body(temperature="hot"), "`temperature` must be a number"),
        (chat_body(n=3), "`n` must be 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_gets_400_with_its_cause(server, key, body, cause):
    assert_error(server.request("POST", CHAT, body, key), 400, cause)


def test_bodies_at_the_limits_pass(server, key):
    nested = chat_body()[:-1] + b',"x":' + b"[" * 127 + b"]" * 127 + b"}"
    for body in (nested, b"\xef\xbb\xbf" + chat_body(), chat_body().ljust(MAX_BODY)):
        assert server.request("POST", CHAT, body, key).status == 200


def test_a_body_past_the_limit_gets_413(server, key):
    assert_error(server.request("POST", CHAT, bytes(MAX_BODY + 1), key), 413, str(MAX_BODY))
    with Wire(server.port) as wire:
        wire.send(post_head(key, None) + (b"100000\r\n" + bytes(1 << 20) + b"\r\n") * 33)
        assert_error(wire.response(), 413, str(MAX_BODY))


def test_expect_is_answered_before_the_upload(server, key):
    expect = "Expect: 100-continue"
    for head, status in (
        (post_head(key, MAX_BODY + 1, expect), 413),
        (post_head("x", 9, expect), 401),
    ):
        with Wire(server.port) as wire:
            assert wire.send(head).read_until(b"\r\n").startswith(b"HTTP/1.1 %d" % status)
    with Wire(server.port) as wire:
        wire.send(post_head(key, len(chat_body()), expect))
        assert wire.read_until(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        assert wire.send(chat_body()).response().status == 200


def test_chunked_and_pipelined_requests_are_answered_in_order(server, key):
    body = chat_body()
    chunked = post_head(key, None) + b"".join(b"1\r\n%c\r\n" % c for c in body) + b"0\r\n\r\n"
    live = b"GET /live HTTP/1.1\r\n\r\n"
    with Wire(server.port) as wire:
        wire.send(chunked + live * 500 + b"GET /nothing HTTP/1.1\r\nConnection: close\r\n\r\n")
        replies = wire.read_to_end().split(b"HTTP/1.1 ")[1:]
    assert [reply[:3] for reply in replies] == [b"200"] * 501 + [b"404"]
    assert b"chat.completion" in replies[0]


def test_an_http_1_0_client_gets_an_unframed_stream(server, key):
    body = chat_body(stream=True)
    with Wire(server.port) as wire:
        wire.send(post_head(key, len(body)).replace(b"HTTP/1.1", b"HTTP/1.0") + body)
        *events, last = wire.read_to_end().partition(b"\r\n\r\n")[2].strip().split(b"\n\n")
    assert last == b"data: [DONE]"
    assert all(json.loads(event.removeprefix(b"data: "))["choices"] for event in events)


@pytest.mark.parametrize(
    ("header", "status", "cause"),
    [
        ("X-A: b\r\n c", 400, "folded"),
        ("Transfer-Encoding: chunked", 400, "malformed"),
        ("X-A: " + "b" * 70000, 431, "larger than"),
        ("Authorization: Bearer other", 401, "twice"),
        ("X-Kvseal-Session: a\r\nX-Kvseal-Session: b", 400, "twice"),
        ("X-Kvseal-Session: " + "s" * 257, 400, "longer than 256"),
        ("Content-Encoding: gzip", 400, "compressed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_header_is_refused(server, key, header, status, cause):
    with Wire(server.port) as wire:
        assert_error(wire.post(key, chat_body(), header).response(), status, cause)


def test_status_gives_the_cause_of_refusals_but_never_a_prompt(server, key):
    server.request("POST", CHAT, chat_body("marmalade " * 5000), key)
    server.request("POST", CHAT, chat_body(), "wrong")
    status = server.json("status")
    causes = {refusal["code"]: refusal for refusal in status["gateway"]["refusals"]}
    assert causes["invalid_api_key"]["count"] >= 1
    assert "engine_refused" in causes
    assert "marmalade" not in json.dumps(status) + server.log()


def test_slow_clients_time_out(serve):
    server = serve(timeouts={"client": "3s", "idle": "1s"})
    key = server.key("acme/app/alice")
    with Wire(server.port) as mute, Wire(server.port) as head, Wire(server.port) as body:
        head.send(b"POST /v1/chat")
        body.send(post_head(key, 100) + b"{")
        assert_error(head.response(), 408, "too slowly")
        assert_error(body.response(), 408, "too slowly")
        assert mute.read_to_end() == b""
    with Wire(server.port) as idle:
        assert idle.send(b"GET /live HTTP/1.1\r\n\r\n").read_to_end().startswith(b"HTTP/1.1 200")


def test_idle_connections_cannot_lock_others_out(serve):
    server = serve(max_connections=4, threads=1)
    wait_for(lambda: server.json("status")["gateway"]["connections"] == 0, "connections to close")
    idle = [Wire(server.port) for _ in range(4)]
    assert server.request("GET", "/live").status == 200
    assert idle[0].read_to_end() == b""
    for wire in idle:
        wire.socket.close()
