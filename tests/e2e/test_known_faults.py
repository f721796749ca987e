"""Faults that engines and other gateways have had, where no other test covers them."""

import base64
import json
import re
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import gguf
import numpy as np
import pytest

from harness import ask, document, logprob_gap, model, wait_for
from harness.wire import Wire, chat_body, post_head
from route_models import finish
from salted_mock import (  # noqa: F401
    CHAT,
    COMPLETIONS,
    EMBEDDINGS,
    GENERATING,
    RESPONSES,
    Handler,
    cached,
    chat,
    engine_fixture,
    front_fixture,
    proofs,
    reply_for,
)


def body_for(route, text, **fields):
    prompts = {
        COMPLETIONS: {"prompt": text},
        RESPONSES: {"input": text},
        EMBEDDINGS: {"input": text},
    }
    turns = {"messages": [{"role": "user", "content": text}], "max_tokens": 1}
    return {"model": "m"} | prompts.get(route, turns) | fields


@pytest.fixture
def mock(engine):
    return engine(routes=(*GENERATING, EMBEDDINGS))


@pytest.fixture
def proven(mock, front):
    kvseal = front(mock)
    proofs(kvseal, mock)
    return kvseal


def test_a_model_that_ignores_the_salt_is_closed_and_its_neighbour_is_not(engine, configure):
    good, bad = engine(routes=(CHAT,)), engine(routes=(CHAT,), drops_salt=(CHAT,))
    kvseal = configure(models=[good.entry(), bad.entry(name="other")], tiers=[]).start()
    key = kvseal.key("a/p/u")
    wait_for(lambda: b"leaks" in chat(kvseal, key, "marked", "other").body, "the verdict")
    assert chat(kvseal, key, "marked").status == 200
    assert not bad.bodies_with("marked")


@pytest.mark.parametrize("reuse", ["request", "user"])
def test_no_request_is_unsalted_or_answered_without_the_engine(mock, serve, reuse):
    kvseal = serve(models=[mock.entry()], cache={"reuse": reuse})
    proofs(kvseal, mock)
    keys = [kvseal.key("a/p/ann"), kvseal.key("a/p/bob")]
    for route in mock.routes:
        for key, own_salt in (keys[0], ""), (keys[0], None), (keys[1], "sql"):
            body = body_for(route, "marked", cache_salt=own_salt)
            assert kvseal.request("POST", route, body, key).status == 200
    salts = [body["cache_salt"] for body in mock.bodies_with("marked")]
    assert len(salts) == 3 * len(mock.routes)
    assert len(set(salts)) == (len(salts) if reuse == "request" else len(keys))
    assert all(re.fullmatch(r"[\w-]{43}", body["cache_salt"], re.A) for _, body in mock.requests)


def test_a_salt_from_the_engines_events_opens_nothing(mock, proven):
    ann, bob, text = proven.key("a/p/ann"), proven.key("a/p/bob"), document(1)
    chat(proven, ann, text)
    salt = mock.bodies_with(text)[0]["cache_salt"]
    assert chat(proven, salt, text).status == 401
    assert cached(chat(proven, bob, text, cache_salt=salt, user="ann", extra_key=salt)) == 0
    assert cached(chat(proven, ann, text)) > 0
    proven.stop()
    files = [path.read_bytes() for path in proven.folder.rglob("*") if path.is_file()]
    for form in salt.encode(), base64.urlsafe_b64decode(salt + "="):
        assert not any(form in contents for contents in files)


ROUTING_HEADERS = """X-Tenant-Id X-Request-Id X-Conversation-Id X-Dynamo-Worker-Instance-Id
X-Prefiller-Host-Port X-Gateway-Inference-Objective X-Data-Parallel-Rank Accept-Encoding Cookie
Anthropic-Beta X-Kvseal-Session""".split()
SIDE_FIELDS = """nvext kv_transfer_params ec_transfer_params vllm_xargs priority session_id uuid
chat_template mm_processor_kwargs request_id rid session_params extra_key lora_path bootstrap_host
routed_dp_rank mm_hashes content_hash custom_logit_processor custom_labels disaggregated_params
lora_request conversation_params id_slot n_cache_reuse lora""".split()
REPLY_FIELDS = "id sglext meta_info timings prompt_progress kv_transfer_params nvext".split()


def test_no_header_or_field_crosses_in_either_direction(mock, proven, monkeypatch):
    heads, key = [], proven.key("a/p/u")

    def respond(handler):
        heads.append(str(handler.headers))
        handler.respond()

    def end_headers(handler):
        handler.send_header("X-Request-Id", "marked")
        super(Handler, handler).end_headers()

    def reply(*arguments):
        return reply_for(*arguments) | dict.fromkeys(REPLY_FIELDS, "marked")

    monkeypatch.setattr(Handler, "do_POST", respond)
    monkeypatch.setattr(Handler, "end_headers", end_headers)
    monkeypatch.setattr("salted_mock.reply_for", reply)
    for route in mock.routes:
        body = body_for(route, "control", **dict.fromkeys(SIDE_FIELDS, "marked"))
        answer = proven.request("POST", route, body, key, dict.fromkeys(ROUTING_HEADERS, "marked"))
        assert answer.status == 200
        assert answer.headers["X-Kvseal-Dropped"] == ", ".join(SIDE_FIELDS)
        assert "marked" not in f"{answer.headers}{answer.body}"
    assert len(heads) == len(mock.bodies_with("control")) == len(mock.routes)
    assert not mock.bodies_with("marked")
    assert not [head for head in heads if "marked" in head or key in head]


def test_an_adapter_that_is_not_configured_is_neither_listed_nor_reachable(engine, front):
    models = [{"id": "org/base", "root": "org/base"}, {"id": "sql", "parent": "org/base"}]
    mock = engine(kind="sglang", models=models, routes=(CHAT,))
    kvseal = front(mock)
    proofs(kvseal, mock)
    key = kvseal.key("a/p/u")
    assert [each.id for each in kvseal.client(key).models.list()] == ["m"]
    for name in "sql", "m:sql", "org/base:sql", "org/base":
        assert chat(kvseal, key, "Hello", name).status == 404


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_leaving_during_prefill_closes_the_engines_connection(mock, proven, monkeypatch, stream):
    held, key = [], proven.key("a/p/u")
    monkeypatch.setattr(Handler, "do_POST", lambda it: (held.append(it.connection), it.respond()))
    mock.gate.clear()
    with Wire(proven.port) as wire:
        wire.post(key, chat_body("marked", model="m", stream=stream))
        wait_for(lambda: mock.bodies_with("marked"), "the engine to begin")
        assert not select.select(held, [], [], 0)[0]
    wait_for(lambda: select.select(held, [], [], 0)[0], "the end of the connection")
    assert held[0].recv(1) == b""


def test_one_orgs_uploads_are_bounded_and_leave_room_for_another(proven):
    size, key = 32 << 20, proven.key("a/p/u")
    with ExitStack() as stack:
        wires = [stack.enter_context(Wire(proven.port)) for _ in range(17)]
        for wire in wires:
            wire.send(post_head(key, size) + bytes(size - (1 << 19)))
        sockets = [wire.socket for wire in wires]
        refused, *_ = wait_for(lambda: select.select(sockets, [], [], 0)[0], "a refusal")
        answer = wires[sockets.index(refused)].response()
        assert (answer.status, answer.json()["error"]["code"]) == (429, "too_many_large_requests")
        assert chat(proven, proven.key("b/p/u"), "Hello").status == 200


def test_one_orgs_unread_replies_are_bounded_and_leave_room_for_another(mock, serve, monkeypatch):
    def answer_with(size):
        reply = reply_for(CHAT, 10, 0)
        reply["choices"][0]["message"]["content"] = "x" * size
        text = json.dumps(reply)
        monkeypatch.setattr(mock, "answer", lambda *_: (200, text))

    kvseal = serve(models=[mock.entry()], cache={"responses": "exact"}, timeouts={"client": "10m"})
    proofs(kvseal, mock)
    key = kvseal.key("a/p/u")
    answer_with(500_000)
    wait_for(
        lambda: chat(kvseal, key, "Kept", temperature=0).headers["X-Kvseal-Cache"] == "hit", "a hit"
    )
    eighth = (64 << 20) - 10_000  # of an org's share
    answer_with(eighth)
    with ExitStack() as stack:

        def connect():
            return stack.enter_context(Wire(kvseal.port, receive_buffer=1 << 18))

        def finds_room(wire):
            wire.post(key, chat_body(model="m"))
            return wire.socket.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"

        reads, leaves, *_ = wires = [connect() for _ in range(8)]
        assert all(map(finds_room, wires))
        hits = [chat(kvseal, key, "Kept", temperature=0, stream=way) for way in (False, True)]
        for refusal in chat(kvseal, key, "Hello"), *hits:
            assert refusal.status == 429
            assert refusal.json()["error"]["code"] == "too_many_large_replies"
        assert chat(kvseal, kvseal.key("b/p/u"), "Hello").status == 200

        # Each way of being done with a reply makes room for one more.
        assert len(reads.response().body) > eighth
        assert finds_room(reads)
        leaves.socket.close()
        wait_for(lambda: finds_room(connect()), "the thread of that connection to see it close")


def test_no_text_crosses_between_tenants_under_load(kvseal):
    """The tiny model's odds depend on all of its state, so a stranger's would move them."""
    clients = [kvseal.user(f"org{n % 2}/app/user{n}") for n in range(5)]
    texts = [f"{document('shared', 64)} {document(n, 100)}" for n in range(len(clients))]

    def send(client, text):
        return ask(client, text, max_tokens=1, top_logprobs=5)

    alone = list(map(send, clients, texts))
    with ThreadPoolExecutor(len(clients)) as pool:
        for n, reply in enumerate(pool.map(send, clients * 6, texts * 6)):
            gaps = [logprob_gap(reply, other) for other in alone]
            assert [gap < 0.1 for gap in gaps] == [i == n % len(alone) for i in range(len(alone))]


def write_adapter(path, seed):
    random = np.random.default_rng(seed)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    halves = {"lora_a": (4, 64), "lora_b": (32, 4)}
    finish(
        writer, {f"blk.0.attn_k.weight.{n}": random.normal(0, 0.3, s) for n, s in halves.items()}
    )


def test_llama_servers_state_is_cold_when_its_adapter_comes_or_changes(kvseal, tmp_path):
    client, adapter = kvseal.user("a/p/u"), tmp_path / "adapter.gguf"
    replies = [ask(client, document(1), top_logprobs=5)]
    kvseal.settings["models"] = [model(args=["--lora", adapter])]
    for seed in 1, 2, 1:
        kvseal.stop()
        write_adapter(adapter, seed)
        kvseal.start()
        replies.append(ask(client, document(1), top_logprobs=5))
    assert [reply.cached_tokens > 0 for reply in replies] == [False, False, False, True]
    assert logprob_gap(replies[1], replies[2]) > 0.1 > logprob_gap(replies[1], replies[3])


def test_a_certificate_claims_nothing_of_a_salted_engines_memory(proven):
    chat(proven, proven.key("a/p/u"), document(1))
    proven.run("erase", "a/p/u", "-o", "certificate")
    claims = (proven.folder / "certificate").read_text().split(".")[1]
    places = json.loads(base64.urlsafe_b64decode(claims + "=="))["erasure"]["places"]
    assert [each["status"] for each in places if "KV cache" in each["name"]] == ["unreachable"]
