"""Each kind of state that llama-server has: cut into blocks, sealed whole, or not saved at all."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from harness import LLAMA_SERVER, ask, document, logprob_gap, model, wait_for
from harness.chat import reused
from harness.wire import Wire, chat_body
from llama_models import write_model
from llama_wrapper import wrap


def saves(kvseal):
    return kvseal.json("status")["models"][0]["saves"]


def check_restores(kvseal, words=300):
    """With one slot, which another org takes in between."""
    ann, bob = kvseal.user("acme/web/ann"), kvseal.user("bolt/app/bob")
    cold, other, warm = (ask(c, document(1, words), top_logprobs=5) for c in (ann, bob, ann))
    assert (cold.cached_tokens, other.cached_tokens) == (0, 0)
    assert warm.cached_tokens == warm.prompt_tokens - 1
    assert logprob_gap(cold, warm) < 0.1


@pytest.fixture
def wrapped(configure):
    def start(mode, slots=1):
        kvseal = configure()
        binary = wrap(kvseal.folder, LLAMA_SERVER, mode)
        kvseal.settings["models"] = [model(slots=slots, binary=binary)]
        return kvseal.start()

    return start


@pytest.mark.parametrize(
    "args", [["-fa", "on"], ["-fa", "off"], ["-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0"]]
)
def test_each_cache_layout_is_cut(serve, args):
    kvseal = serve(models=[model(args=args, slots=1)])
    assert saves(kvseal) == "blocks"
    check_restores(kvseal)


def test_a_sliding_window_model_is_cut(serve, tmp_path):
    (file,) = write_model(tmp_path / "tiny.gguf", "gemma3")
    kvseal = serve(models=[model(file, slots=1)])
    assert saves(kvseal) == "blocks"
    check_restores(kvseal, 60)
    # Half of the document ends far behind the window.
    rewound, cold = (
        ask(kvseal.user(scope), document(1, 30), top_logprobs=5)
        for scope in ("bolt/app/bob", "acme/web/eve")
    )
    assert (rewound.cached_tokens > 128, cold.cached_tokens) == (True, 0)
    assert logprob_gap(cold, rewound) < 0.1


def test_a_recurrent_model_is_sealed_whole_and_survives_an_exact_repeat(serve, tmp_path):
    (file,) = write_model(tmp_path / "tiny.gguf", "mamba")
    kvseal = serve(models=[model(file, slots=1)])
    assert saves(kvseal) == "snapshots"
    ann, bob = kvseal.user("acme/web/ann"), kvseal.user("bolt/app/bob")
    engine = kvseal.engine_pid()

    def cached(client, count):
        return reused(client, [100] * count)

    assert [cached(ann, 50), cached(ann, 50), cached(bob, 60), cached(ann, 60)] == [0, 0, 0, 50]
    assert kvseal.engine_pid() == engine


@pytest.mark.parametrize(("mode", "expected"), [("format4", "blocks"), ("format9", "snapshots")])
def test_format_4_is_cut_and_an_unknown_one_sealed_whole(wrapped, mode, expected):
    kvseal = wrapped(mode)
    assert saves(kvseal) == expected
    check_restores(kvseal)


def test_a_model_that_cannot_be_saved_is_still_isolated(wrapped):
    kvseal = wrapped("no-slots")
    assert saves(kvseal) == "nothing"
    ann, bob = kvseal.user("acme/web/ann"), kvseal.user("acme/web/bob")
    ask(ann, document(1))
    assert ask(ann, document(1)).cached_tokens > 300
    # A refused request leaves Ann's state in the slot, which must not become Bob's by that.
    with pytest.raises(openai.BadRequestError):
        bob.completions.create(model="tiny", prompt=[10**9], max_tokens=1)
    assert [ask(client, document(1)).cached_tokens for client in (bob, ann)] == [0, 0]


def test_a_refused_restore_costs_a_recompute(wrapped):
    kvseal = wrapped("plain")
    ann, bob = kvseal.user("acme/web/ann"), kvseal.user("bolt/app/bob")
    cold = ask(ann, document(1))
    ask(bob, document(1))
    (kvseal.folder / "bad-restore").touch()
    again = ask(ann, document(1))
    assert (again.cached_tokens, again.text) == (0, cold.text)


def test_a_reply_does_not_wait_for_its_save_but_a_repeat_does(wrapped):
    kvseal = wrapped("plain", slots=2)
    key = kvseal.key("acme/web/ann")
    (kvseal.folder / "hold-save").touch()
    ask(kvseal.client(key), document(1))
    with ThreadPoolExecutor() as later:
        repeat = later.submit(ask, kvseal.client(key), document(1))
        wait_for(lambda: kvseal.json("status")["models"][0]["waiting"], "the repeat to wait")
        (kvseal.folder / "hold-save").unlink()
    assert repeat.result().cached_tokens > 300


def test_an_abandoned_request_that_arrives_late_never_meets_the_next_tenant(wrapped):
    kvseal = wrapped("plain")
    ann, bob = kvseal.key("acme/web/ann"), kvseal.user("acme/web/bob")
    late = kvseal.folder / "late"
    late.touch()
    with Wire(kvseal.port) as wire:
        wire.post(ann, chat_body(document(1)))
        wait_for(lambda: not late.exists(), "the request to be on its way")
    assert ask(bob, document(1)).cached_tokens == 0
    assert (kvseal.folder / "arrived").exists()


def test_reuse_of_foreign_state_closes_the_engine(wrapped):
    kvseal = wrapped("plain")
    ask(kvseal.user("acme/web/ann"), document(1))
    (kvseal.folder / "leak").touch()
    key = kvseal.key("acme/web/bob")
    body = {
        "model": "tiny",
        "messages": [{"role": "user", "content": document(1)}],
        "max_tokens": 1,
    }
    kvseal.request("POST", "/v1/chat/completions", body, key)
    wait_for(lambda: not kvseal.engine_pids(), "the engine to be stopped")
    refusal = kvseal.request("POST", "/v1/chat/completions", body, key)
    assert (refusal.status, b"of its own" in refusal.body) == (503, True)
    assert "foreign-state" in kvseal.run("audit", "export").stdout


@pytest.mark.parametrize("change", ["shard", "revision", "rope"])
def test_a_changed_model_never_gets_the_old_blocks(serve, tmp_path, change):
    first, *_, last = write_model(tmp_path / "split.gguf", tensors_per_shard=20)
    before = model(first, name="tiny")
    kvseal = serve(models=[before])
    ann = kvseal.user("acme/web/ann")
    ask(ann, document(1, 40))
    kvseal.stop()
    weights = last.read_bytes()
    if change == "shard":
        last.write_bytes(weights[:-1] + b"\x01")
    elif change == "revision":
        kvseal.settings["models"] = [before | {"revision": "2"}]
    else:
        kvseal.settings["models"] = [model(first, ["--rope_freq_base=5000"], name="tiny")]
    kvseal.start()
    assert ask(ann, document(1, 40)).cached_tokens == 0

    kvseal.stop()
    last.write_bytes(weights)
    kvseal.settings["models"] = [model(first, ["--batch-size", 512], name="tiny")]
    kvseal.start()
    assert ask(ann, document(1, 40)).cached_tokens > 200
