"""Every generating route passes the pair on both engines, through the official clients."""

import time
from itertools import product

import openai
import psutil
import pytest

from big import MODEL
from big.pair import ROUTES, anthropic_client, assert_pair, chat, fresh_text, messages
from big.proxy import Proxy
from big.status import alerts, proofs
from harness import wait_for
from harness.wire import Wire, chat_body

each_route = pytest.mark.parametrize("route", ROUTES)
each_mode = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@each_route
def test_the_bare_engine_shares_its_cache(engine, route):
    """The control: without kvseal, the misses that the other tests expect are hits."""
    text = fresh_text()
    ROUTES[route](engine, "one", text, False)
    assert ROUTES[route](engine, "other", text, False).warm


def test_every_route_is_proven_at_start(gateway):
    found = proofs(gateway)
    assert {"/v1/chat/completions", "/v1/completions"} <= found.keys()
    assert all(entry["open"] and entry["proof"] == "isolated" for entry in found.values()), found
    assert alerts(gateway) == []


@each_route
@each_mode
def test_pair(gateway, keys, route, stream):
    text = fresh_text()
    assert_pair(lambda key: ROUTES[route](gateway, key, text, stream), *keys)


@each_route
def test_a_clients_own_salt_changes_nothing(engine, gateway, keys, route):
    alice, bob = keys
    text = fresh_text()

    def send(server, key, salt):
        return ROUTES[route](server, key, text, False, extra_body={"cache_salt": salt})

    send(engine, "bare", "agreed")
    assert send(gateway, alice, "agreed").cached_tokens == 0
    assert send(gateway, bob, "agreed").cached_tokens == 0
    assert send(gateway, alice, "another").warm


def test_count_tokens_agrees_with_usage_and_warms_nothing(gateway, keys):
    text = fresh_text()
    with anthropic_client(gateway, keys[0]) as client:
        counted = client.messages.count_tokens(
            model=MODEL, system="Be brief.", messages=[{"role": "user", "content": text}]
        )
    used = messages(gateway, keys[0], text, False, system="Be brief.")
    assert (used.prompt_tokens, used.cached_tokens) == (counted.input_tokens, 0)


def test_a_prompt_past_the_context_is_the_clients_fault(gateway, keys):
    for send in ROUTES.values():
        with pytest.raises(Exception, match="context length") as refused:
            send(gateway, keys[0], fresh_text(5000), False)
        assert refused.value.status_code == 400


def test_no_bias_or_penalty_takes_the_engine_from_another_user(engine, gateway, keys):
    def status(**fields):
        with Wire(gateway.port) as wire:
            return wire.post(keys[0], chat_body(temperature=0.01, **fields)).response().status

    is_vllm = engine.name == "vllm"
    assert status(repetition_penalty=1e39) == 400
    assert status(repetition_penalty=1e-40) == (400 if is_vllm else 200)
    assert status(logit_bias=dict.fromkeys(range(1025), 1)) == (400 if is_vllm else 200)
    # SGLang itself refuses a penalty above 2.
    for penalty, bias in product((1e-12, 1e12 if is_vllm else 2), (-1e30, 1e30)):
        biases = dict.fromkeys(range(1024), bias)
        assert status(repetition_penalty=penalty, logit_bias=biases) == 200
    assert chat(gateway, keys[1], fresh_text(), False).prompt_tokens


def test_no_token_id_takes_the_engine_from_another_user(engine, gateway, keys):
    def complete(server, key, prompt, **fields):
        reply = server.client(key).completions.create(
            model=MODEL, prompt=prompt, max_tokens=4, temperature=0, **fields
        )
        return reply.choices[0].text

    last = 49151  # of the model's vocabulary
    for prompt in [5, last + 1], [[5], [99_999_999]], [5, -1], [2**32 + 5]:
        with pytest.raises(openai.BadRequestError):
            complete(gateway, keys[0], prompt)
    for fields in {}, {"logit_bias": {"500": 100}}:
        own = complete(engine, "bare", [5, last, 600], **fields)
        assert own and complete(gateway, keys[1], [5, last, 600], **fields) == own


SIDE_ROUTES = """/metrics /load /version /tokenize /detokenize /invocations /pooling /score /rerank
/classify /v1/score /v1/rerank /pause /abort_requests /update_weights /reset_prefix_cache
/collective_rpc /kv_event_sources /v1/load_lora_adapter /inference/v1/generate /generate /encode
/server_info /get_server_info /flush_cache /abort_request /set_internal_state /open_session
/hicache/storage-backend /api/chat /api/generate /openapi.json /v1/responses/resp_1
/v1/responses/resp_1/cancel /v1/chat/completions/batch /v1/chat/completions/render
/v1/chat/completions/../../generate /v1/chat/completions%2f..%2f..%2fgenerate""".split()
SIDE_FIELDS = """kv_transfer_params vllm_xargs session_params session_id request_id rid extra_key
lora_path bootstrap_host custom_labels""".split()


def test_side_doors_do_not_reach_the_engine(engine, front):
    with Proxy(engine) as proxy:
        kvseal = front(engine.entry(urls=[proxy.url], proof="off"))
        proofs(kvseal)
        key = kvseal.key("acme/app/alice")
        mark = {"X-Request-Id": "marked", "X-Tenant-Id": "marked"}
        for path in SIDE_ROUTES:
            for method, body in ("GET", None), ("POST", {"model": MODEL, "prompt": "marked"}):
                reply = kvseal.request(method, f"{path}?marked", body, key, mark)
                assert 400 <= reply.status < 500, (method, path, reply)
        for send in ROUTES.values():
            fields = dict.fromkeys(SIDE_FIELDS, "marked")
            send(kvseal, key, "Hello, control", False, extra_body=fields, extra_headers=mark)
        assert sum(b"Hello, control" in sent for _, _, sent in proxy.seen) == len(ROUTES)
        assert not [seen for seen in proxy.seen if "marked" in repr(seen)]


def test_the_engine_listens_on_loopback_only(engine):
    if not engine.process:
        pytest.skip("the engine was started elsewhere")
    leader = psutil.Process(engine.pid)
    pids = {process.pid for process in [leader, *leader.children(recursive=True)]}
    sockets = [entry for entry in psutil.net_connections("tcp") if entry.pid in pids]
    assert {entry.laddr.ip for entry in sockets if entry.status == "LISTEN"} == {"127.0.0.1"}


def running(engine):
    if engine.name == "vllm":
        return engine.metric("vllm:num_requests_running")
    loads = engine.request("GET", "/v1/loads").json()["loads"]
    return sum(load["num_running_reqs"] for load in loads)


@each_mode
def test_a_client_that_leaves_stops_the_engine(engine, gateway, keys, stream):
    endless = 4000
    counter = f"{engine.name}:generation_tokens_total"
    before = engine.metric(counter)
    with Wire(gateway.port) as wire:
        wire.post(keys[0], chat_body(max_tokens=endless, ignore_eos=True, stream=stream))
        wait_for(lambda: running(engine), "the engine to begin")
    wait_for(lambda: not running(engine), "the engine to stop")
    assert engine.metric(counter) - before < endless / 2


@pytest.mark.slow
def test_idle_gaps_around_the_engines_keep_alive(gateway, keys):
    """Both engines close a connection that has been idle for five seconds."""
    text = fresh_text()
    chat(gateway, keys[0], text, False)
    for gap in (4.95, 5, 5.5):
        time.sleep(gap)
        assert chat(gateway, keys[0], text, False).warm


def test_embeddings_are_refused_by_a_generating_engine(gateway, keys):
    with pytest.raises(openai.BadRequestError, match="embeddings"):
        gateway.client(keys[0]).embeddings.create(model=MODEL, input="Hello")
