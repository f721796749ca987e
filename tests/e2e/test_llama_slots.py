"""Waiting for llama-server's slots, leaving them early, and overwriting them."""

import base64
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import openai
import pytest

from harness import LLAMA_SERVER, ask, document, freeze, model, wait_for
from llama_wrapper import wrap

ROW_BYTES = 64


def count(kvseal, name):
    return kvseal.json("status")["models"][0][name]


@contextmanager
def slot_taken(kvseal, key):
    """Holds a wrapped engine's one slot by stalling the save of a request."""
    hold = kvseal.folder / "hold-save"
    hold.touch()
    try:
        ask(kvseal.client(key), "hello")
        yield
    finally:
        hold.unlink()


def test_the_queue_is_bounded_and_takes_turns_between_orgs_then_users(configure):
    kvseal = configure()
    binary = wrap(kvseal.folder, LLAMA_SERVER, "plain")
    kvseal.settings["models"] = [model(slots=1, queue=5, binary=binary)]
    kvseal.start()
    scopes = {"flood": "acme/web/flood", "peer": "acme/web/peer", "other": "bolt/app/other"}
    keys = {name: kvseal.key(scope) for name, scope in scopes.items()}
    served, refused = [], []

    def send(name):
        body = {"model": "tiny", "prompt": name, "max_tokens": 100}
        status = kvseal.request("POST", "/v1/completions", body, keys[name]).status
        (served if status == 200 else refused).append((name, status))

    # A slot that is only saving counts as free, so six may wait.
    with ThreadPoolExecutor(10) as senders, slot_taken(kvseal, kvseal.key("cold/app/first")):
        for _ in range(7):
            senders.submit(send, "flood")
        wait_for(lambda: len(refused) == 1, "the queue to fill")
        senders.submit(send, "peer")
        wait_for(lambda: len(refused) == 2, "a place for the peer")
        senders.submit(send, "other")
        wait_for(lambda: len(refused) == 3, "a place for the other org")
        assert count(kvseal, "waiting") == 6
    assert refused == [("flood", 429)] * 3
    assert [name for name, _ in served] == ["flood", "other", "peer", "flood", "flood", "flood"]


def test_a_request_waits_for_a_slot_no_longer_than_for_the_engine(configure):
    kvseal = configure(timeouts={"engine": "4s"})
    kvseal.settings["models"] = [model(slots=1, binary=wrap(kvseal.folder, LLAMA_SERVER, "plain"))]
    bob = kvseal.start().user("acme/web/bob")
    with slot_taken(kvseal, kvseal.key("acme/web/ann")):
        with pytest.raises(openai.RateLimitError, match=r"no slot within timeouts\.engine"):
            ask(bob, "hello", timeout=30)
        assert count(kvseal, "waiting") == 0
    assert ask(bob, "hello").cached_tokens == 0


def test_a_client_that_leaves_frees_its_place_in_every_phase(serve):
    kvseal = serve(models=[model(slots=1, context=8192)])
    ann, bob = kvseal.user("acme/web/ann"), kvseal.user("acme/web/bob")
    messages = [{"role": "user", "content": document(1)}]
    with ann.chat.completions.create(model="tiny", messages=messages, stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].delta.content)
        with pytest.raises(openai.APITimeoutError):
            ask(bob, document(1), timeout=0.3)
        wait_for(lambda: count(kvseal, "waiting") == 0, "the waiting request to go")
    assert ask(bob, document(1)).cached_tokens == 0
    assert ask(ann, document(1)).cached_tokens > 300

    engine = kvseal.engine_pid()
    freeze(engine)
    with pytest.raises(openai.APITimeoutError):
        ask(ann, document(2), timeout=0.3)
    wait_for(lambda: count(kvseal, "waiting") == 0, "the request being tokenised to go")
    os.kill(engine, signal.SIGCONT)
    assert ask(ann, document(2)).cached_tokens < 32
    assert kvseal.engine_pid() == engine


def test_an_abandoned_whole_reply_is_not_generated_to_its_end(serve):
    kvseal = serve(models=[model(slots=1, context=8192)])
    with pytest.raises(openai.APITimeoutError):
        kvseal.user("acme/web/ann").completions.create(model="tiny", prompt="hello", timeout=1)
    assert ask(kvseal.user("acme/web/bob"), "hello").cached_tokens == 0
    # All that was generated is saved, so the blocks show where the engine stopped.
    assert kvseal.json("status")["tiers"][0]["blocks"] < 8192 // 32


@pytest.fixture
def rows(bare_llama, tmp_path):
    """Twenty rows that the tiny model's last layer holds for document 1."""
    engine = bare_llama("--slot-save-path", str(tmp_path), "--parallel", "1")
    ask(engine.client("none"), document(1, 600), max_tokens=1)
    assert engine.request("POST", "/slots/0?action=save", {"filename": "state"}).status == 200
    last_layer = (tmp_path / "state").read_bytes()[-500 * ROW_BYTES :]
    return [last_layer[at:][:ROW_BYTES] for at in range(0, len(last_layer), 25 * ROW_BYTES)]


def rows_in_engine(kvseal, rows):
    wait_for(lambda: not count(kvseal, "busy"), "the slots to be idle")
    process, found = Path(f"/proc/{kvseal.engine_pid()}"), set()
    if not os.access(process / "mem", os.R_OK) or os.geteuid():
        pytest.skip("reading the engine's memory needs root")
    with (process / "mem").open("rb", buffering=0) as memory:
        for line in (process / "maps").read_text().splitlines():
            addresses, mode, *_ = line.split()
            start, end = (int(address, 16) for address in addresses.split("-"))
            if mode.startswith("rw"):
                with suppress(OSError):
                    contents = os.pread(memory.fileno(), end - start, start)
                    found |= {row for row in rows if row in contents}
    return len(found)


def erase(kvseal, scope):
    """Returns what the certificate says of the engine."""
    kvseal.run("erase", scope, "--yes", "-o", "certificate")
    claims = (kvseal.folder / "certificate").read_text().split(".")[1]
    places = json.loads(base64.urlsafe_b64decode(claims + "=="))["erasure"]["places"]
    (status,) = [place["status"] for place in places if "KV cache" in place["name"]]
    return status


def test_erasure_overwrites_a_slot_that_has_passed_on(serve, rows):
    kvseal = serve(models=[model(slots=1)])
    bob = kvseal.user("acme/web/bob")
    ask(kvseal.user("acme/web/ann"), document(1, 600), max_tokens=1)
    ask(bob, "hello")
    assert rows_in_engine(kvseal, rows) == len(rows)
    assert erase(kvseal, "acme/web/ann") == "overwritten"
    assert rows_in_engine(kvseal, rows) == 0
    assert ask(bob, "hello").cached_tokens > 0


def test_a_slot_is_overwritten_when_it_passes_to_another_org(serve, rows):
    kvseal = serve(models=[model(slots=1)])
    ask(kvseal.user("acme/web/ann"), document(1, 600), max_tokens=1)
    assert rows_in_engine(kvseal, rows) == len(rows)
    ask(kvseal.user("bolt/app/bob"), "hello")
    assert rows_in_engine(kvseal, rows) == 0


def test_erasure_lets_anothers_request_in_that_slot_finish(serve):
    kvseal = serve(models=[model(slots=1)])
    ask(kvseal.user("acme/web/ann"), document(1))
    messages = [{"role": "user", "content": "hello"}]
    stream = kvseal.user("acme/web/bob").chat.completions.create(
        model="tiny", messages=messages, stream=True, max_tokens=300
    )
    next(stream)
    erase(kvseal, "acme/web/ann")
    assert [chunk.choices[0].finish_reason for chunk in stream if chunk.choices][-1] == "length"


def test_a_slot_that_cannot_be_overwritten_is_not_certified_so(configure):
    kvseal = configure()
    kvseal.settings["models"] = [model(binary=wrap(kvseal.folder, LLAMA_SERVER, "format9"))]
    ask(kvseal.start().user("acme/web/ann"), document(1))
    assert erase(kvseal, "acme/web/ann") == "unreachable"
    report = kvseal.run("report").stdout
    assert "slots cannot be overwritten" in report and "slot is overwritten" not in report
