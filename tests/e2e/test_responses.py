"""The response cache, on a real llama-server and a real embeddings model."""

import json
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import anthropic
import psutil
import pytest

from erasure_rig import claims_of
from harness import ROOT, TINY, Kvseal, ask, document, freeze, model, wait_for
from harness.wire import Wire
from salted_mock import CHAT, EMBEDDINGS, MESSAGES, RESPONSES, engine_fixture, proofs  # noqa: F401
from test_reload import change

MINILM = model(ROOT / ".deps/models/minilm.gguf", ["--embeddings"], context=512)
SEMANTIC = {"responses": "semantic", "embeddings_model": "minilm"}
QUESTION, PARAPHRASE = "How do I reset my password?", "How can I reset my password, please?"


def send(kvseal, key, text, headers=None, route=CHAT, **fields):
    turns = [{"role": "user", "content": text}] if isinstance(text, str) else text
    prompt = {CHAT: "messages", MESSAGES: "messages", RESPONSES: "input"}.get(route)
    body = {"model": "tiny", "temperature": 0} | ({prompt: turns} if prompt else {"prompt": text})
    body |= {"max_output_tokens" if route == RESPONSES else "max_tokens": 4} | fields
    response = kvseal.request("POST", route, body, key, headers)
    assert response.status == 200, response.body
    return response


def mark(*words, **fields):
    return send(*words, **fields).headers["X-Kvseal-Cache"]


def erase(kvseal, scope):
    """What the certificate says of each place."""
    claims = claims_of(kvseal.run("erase", scope, "-o", "-").stdout)
    return {each["name"]: each["status"] for each in claims["erasure"]["places"]}


def serve(kvseal):
    kvseal.start()
    key = kvseal.key("warm/up/x")
    for name, route in (("tiny", "/v1/completions"), ("minilm", "/v1/embeddings")):
        body = {"model": name, "prompt": "a", "input": "a", "max_tokens": 1}
        if any(each["name"] == name for each in kvseal.settings["models"]):
            wait_for(lambda: kvseal.request("POST", route, body, key).status == 200, name)  # noqa: B023
    wait_for(lambda: "pending" not in kvseal.run("status", "--json", status=None).stdout, "proofs")
    return kvseal


@pytest.fixture(scope="module")
def gateway():
    with Kvseal(models=[model(), MINILM], cache=SEMANTIC) as kvseal:
        yield serve(kvseal)


@pytest.fixture
def org(request):
    return request.node.name[5:45].replace("[", "-").replace("]", "").replace("/", "")


def test_a_repeat_is_answered_whole_or_streamed_and_is_logged_and_metered(gateway, org):
    key = gateway.key(f"{org}/app/alice")
    first, again = send(gateway, key, QUESTION), send(gateway, key, QUESTION)
    assert [each.headers["X-Kvseal-Cache"] for each in (first, again)] == ["miss", "hit"]
    assert again.json()["choices"] == first.json()["choices"]
    assert again.json()["id"] != first.json()["id"]
    usage = first.json()["usage"]
    prompt = usage["prompt_tokens"]
    assert again.json()["usage"] == usage | {"prompt_tokens_details": {"cached_tokens": prompt}}

    streamed = ask(gateway.client(key), QUESTION)
    assert streamed.text == first.json()["choices"][0]["message"]["content"] != ""
    assert streamed.cached_tokens == prompt

    (row,) = gateway.json("usage", org)["usage"]
    assert (row["requests"], row["cached_tokens"]) == (3, 2 * prompt)

    def ends():
        """In any order: the first request's record waits for its saves."""
        found = [each for each in gateway.records("request-end") if org in str(each)]
        return len(found) == 3 and found

    assert sum("exact" in str(each) for each in wait_for(ends, "the records")) == 2


@pytest.mark.parametrize("route", [CHAT, "/v1/completions", MESSAGES, RESPONSES])
def test_a_streamed_answer_serves_every_route_in_both_forms(gateway, org, route):
    key, text = gateway.key(f"{org}/app/{route.replace('/', '')}"), document(route, 20)
    assert mark(gateway, key, text, route=route, stream=True) == "miss"
    hit = send(gateway, key, text, route=route)
    fresh = send(gateway, key, text, {"Cache-Control": "max-age=0, No-Cache"}, route)
    assert [each.headers["X-Kvseal-Cache"] for each in (hit, fresh)] == ["hit", "bypass"]

    def said(response):
        reply = response.json()
        return reply.get("choices") or reply.get("content") or reply["output"][0]["content"]

    assert said(hit) == said(fresh)
    assert mark(gateway, key, text, route=route, stream=True) == "hit"


def test_the_anthropic_client_reads_a_streamed_hit(gateway, org):
    key = gateway.key(f"{org}/app/alice")
    first = send(gateway, key, QUESTION, route=MESSAGES).json()
    turns = [{"role": "user", "content": QUESTION}]
    with (
        anthropic.Anthropic(base_url=gateway.url, api_key=key, max_retries=0) as client,
        client.messages.stream(
            model="tiny", max_tokens=4, messages=turns, extra_body={"temperature": 0}
        ) as stream,
    ):
        assert stream.get_final_message().content[0].text == first["content"][0]["text"]
        assert stream.response.headers["X-Kvseal-Cache"] == "hit"


def test_log_probabilities_are_kept(gateway, org):
    client = gateway.user(f"{org}/app/alice")
    first, again = (ask(client, QUESTION, top_logprobs=2) for _ in range(2))
    assert again.cached_tokens == again.prompt_tokens
    assert again.logprobs == first.logprobs != []


def test_only_deterministic_requests_without_tools_are_taken(gateway, org):
    key = gateway.key(f"{org}/app/alice")
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
    for fields in ({"temperature": 0.5}, {"temperature": None}, {"tools": tools}):
        assert [mark(gateway, key, QUESTION, **fields) for _ in range(2)] == ["bypass"] * 2
    assert mark(gateway, key, QUESTION, {"Cache-Control": "no-store"}) == "bypass"
    assert mark(gateway, key, QUESTION) == "miss"
    assert mark(gateway, key, QUESTION, max_tokens=3) == "miss"


@pytest.mark.parametrize("reuse", ["user", "project", "org"])
def test_a_paraphrase_hits_for_its_user_and_nothing_does_for_another(gateway, org, reuse):
    org += reuse
    alice, app = gateway.key(f"{org}/app/alice"), gateway.key(f"{org}/app")
    gateway.run("policy", "set", org, f"reuse={reuse}")
    first, again = send(gateway, alice, QUESTION), send(gateway, alice, PARAPHRASE)
    assert again.headers["X-Kvseal-Cache"] == "hit"
    assert again.json()["choices"] == first.json()["choices"]
    assert mark(gateway, app, QUESTION, {"X-Kvseal-User": "alice"}) == "hit"
    assert mark(gateway, app, QUESTION, {"X-Kvseal-User": "bob"}) == "miss"
    assert mark(gateway, app, PARAPHRASE, {"X-Kvseal-User": "carol"}) == "miss"


def test_sessions_are_apart_under_reuse_by_session(gateway, org):
    key = gateway.key(f"{org}/app/alice")
    gateway.run("policy", "set", org, "reuse=session")
    marks = [mark(gateway, key, QUESTION, {"X-Kvseal-Session": each}) for each in "aab"]
    assert marks == ["miss", "hit", "miss"]
    assert mark(gateway, key, QUESTION) == "bypass"


def test_a_key_that_names_no_user_gets_exact_matches_only(gateway, org):
    key = gateway.key(f"{org}/app")
    marks = [mark(gateway, key, each) for each in (QUESTION, QUESTION, PARAPHRASE)]
    assert marks == ["miss", "hit", "miss"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("What is the capital of France?", "Which city is the capital of France?", "hit"),
        ("Where can I buy a cheap laptop?", "Where can I purchase a cheap laptop?", "hit"),
        ("Did Anna approve the annual budget?", "Did Anne approve the annual budget?", "miss"),
        ("can you remind tom of the meeting", "can you remind bob of the meeting", "miss"),
        ("What is 15% of 2400?", "What is 15% of 2500?", "miss"),
        ("Which plants are safe for cats?", "Which plants are not safe for cats?", "miss"),
    ],
)
def test_near_questions(gateway, first, second, expected):
    key = gateway.key(f"near/app/{first.replace('%', '')}")
    assert [mark(gateway, key, each) for each in (first, second)] == ["miss", expected]


def test_a_paraphrase_needs_the_same_conversation_before_it(gateway, org):
    key = gateway.key(f"{org}/app/alice")

    def after(system, text):
        turns = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        return mark(gateway, key, turns)

    assert after("Be brief.", QUESTION) == "miss"
    assert after("Be brief!", PARAPHRASE) == "miss"
    assert after("Be brief.", PARAPHRASE) == "hit"


@pytest.mark.parametrize(
    ("reuse", "target"), [("user", "alice"), ("user", "alice/s"), ("org", "alice")]
)
def test_nothing_of_an_erased_user_is_served(gateway, org, reuse, target):
    org += reuse + str(len(target))
    key = gateway.key(f"{org}/app")
    gateway.run("policy", "set", org, f"reuse={reuse}")
    alice = {"X-Kvseal-User": "alice", "X-Kvseal-Session": "s"}
    for text in (PARAPHRASE, QUESTION):
        mark(gateway, key, QUESTION, alice)
        assert mark(gateway, key, text, alice) == "hit"
        assert erase(gateway, f"{org}/app/{target}")["cached responses"] == "key-destroyed"
        assert mark(gateway, key, text, alice) == "miss"


def test_what_a_narrowed_user_cached_dies_with_their_session(gateway, org):
    key, session = gateway.key(f"{org}/app/alice"), {"X-Kvseal-Session": "s"}
    gateway.run("policy", "set", org, "reuse=org", "shared_per_minute=1")
    mark(gateway, key, "This uses up the shared scope.", session)
    assert [mark(gateway, key, QUESTION, session) for _ in range(2)] == ["miss", "hit"]
    erase(gateway, f"{org}/app/alice/s")
    assert mark(gateway, key, QUESTION, session) == "miss"


def test_a_change_of_policy_voids_entries_even_if_it_is_undone(gateway, org):
    key, other = gateway.key(f"{org}/app/alice"), gateway.key(f"{org}2/app/alice")
    for each in (key, other):
        assert [mark(gateway, each, QUESTION) for _ in range(2)] == ["miss", "hit"]
    gateway.run("policy", "set", f"{org}/app", "responses=off")
    assert mark(gateway, key, QUESTION) is None
    gateway.run("policy", "unset", f"{org}/app", "responses")
    assert [mark(gateway, each, QUESTION) for each in (key, other)] == ["miss", "hit"]
    gateway.run("policy", "set", f"{org}/app", "responses=exact")
    assert [mark(gateway, key, each) for each in (QUESTION, PARAPHRASE)] == ["miss", "miss"]


def test_a_stalled_embeddings_engine_or_a_client_that_leaves_costs_only_a_miss(gateway, org):
    key = gateway.key(f"{org}/app/alice")
    assert mark(gateway, key, QUESTION) == "miss"
    engines = map(psutil.Process, gateway.engine_pids())
    (stalled,) = [each for each in engines if "--embeddings" in each.cmdline()]
    turns = [{"role": "user", "content": PARAPHRASE}]
    body = json.dumps({"model": "tiny", "temperature": 0, "messages": turns}).encode()
    freeze(stalled.pid)
    try:
        with Wire(gateway.port) as wire:
            wire.post(key, body)
            wait_for(lambda: gateway.json("status")["gateway"]["running"], "the lookup")
        assert [mark(gateway, key, each) for each in (QUESTION, PARAPHRASE)] == ["hit", "miss"]
    finally:
        stalled.send_signal(signal.SIGCONT)
    wait_for(lambda: not gateway.json("status")["gateway"]["running"], "the requests to end")


def test_entries_are_sealed_outlast_a_restart_and_are_void_for_other_weights(tmp_path):
    weights = shutil.copy(TINY, tmp_path / "tiny.gguf")
    question = "What is the zebrafish password of Wolfgang?"
    with Kvseal(models=[model(weights), MINILM], cache=SEMANTIC) as kvseal:
        key = serve(kvseal).key("acme/app/alice")
        assert mark(kvseal, key, question) == "miss"
        kvseal.stop()
        for path in filter(lambda each: each.is_file(), kvseal.folder.rglob("*")):
            assert b"zebrafish" not in path.read_bytes()
            assert b"finish_reason" not in path.read_bytes()
        assert mark(serve(kvseal), key, question.replace("What is", "What's")) == "hit"
        kvseal.stop()
        with weights.open("ab") as file:
            file.write(bytes(32))
        kvseal.settings |= {"models": [model(weights)], "cache": {"responses": "semantic"}}
        kvseal.write_settings()
        assert "embeddings_model" in kvseal.run("serve", status=None).stderr
        kvseal.settings |= {"models": [model(weights), MINILM], "cache": SEMANTIC}
        assert mark(serve(kvseal), key, question) == "miss"


def test_entries_expire_and_follow_a_salted_engines_model_and_revision(engine):
    mock = engine()
    with Kvseal(models=[mock.entry(name="tiny")], cache={"responses": "exact"}) as kvseal:
        key = serve(kvseal).key("acme/app/alice")

        def twice(route=CHAT):
            return [mark(kvseal, key, QUESTION, route=route) for _ in range(2)]

        for route in (CHAT, MESSAGES, RESPONSES):
            assert twice(route) == ["miss", "hit"]
        assert len(mock.bodies_with("password")) == 3
        mock.models = [{"id": "org/base", "root": "org/other"}]
        kvseal.stop()
        serve(kvseal)
        assert twice() == ["miss", "hit"]
        kvseal.settings["models"][0]["revision"] = "2"
        kvseal.stop()
        serve(kvseal)
        assert twice() == ["miss", "hit"]
        kvseal.settings["cache"]["response_ttl"] = "1s"
        kvseal.stop()
        serve(kvseal)
        wait_for(lambda: twice() == ["miss", "hit"], "an entry")
        time.sleep(1)
        assert mark(kvseal, key, QUESTION) == "miss"


@pytest.fixture(name="mocked")
def mocked_fixture(engine):
    chat, embeddings = engine(), engine(routes=(EMBEDDINGS,))
    models = [chat.entry(name="tiny"), embeddings.entry(name="minilm")]
    with Kvseal(models=models, cache=SEMANTIC) as kvseal:
        yield serve(kvseal), chat, kvseal.key("acme/app/alice")


def test_an_answer_that_the_engine_aborted_is_not_kept(mocked):
    kvseal, mock, key = mocked
    answer = mock.answer

    def aborted(route, body):
        status, reply = answer(route, body)
        for choice in reply.get("choices", []):
            choice["finish_reason"] = "abort"
        return status, reply | {MESSAGES: {"stop_reason": None}}.get(route, {"status": "cancelled"})

    for route in (CHAT, MESSAGES, RESPONSES):
        mock.answer = aborted
        assert mark(kvseal, key, QUESTION, route=route) == "miss"
        mock.answer = answer
        assert [mark(kvseal, key, QUESTION, route=route) for _ in range(2)] == ["miss", "hit"]


def test_an_answer_is_not_filed_under_weights_that_went_while_it_waited(mocked):
    kvseal, mock, key = mocked

    def become(root):
        """A new proof shows that kvseal has noticed."""
        seen = len(mock.requests)
        mock.models, mock.started = [{"id": "org/base", "root": root}], time.time()
        wait_for(lambda: len(mock.requests) > seen, "a proof")

    mock.gate.clear()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(mark, kvseal, key, QUESTION)
        try:
            wait_for(lambda: mock.bodies_with("password"), "the request")
            become("org/other")
        finally:
            mock.gate.set()
        assert first.result() == "miss"
    proofs(kvseal, mock)
    become("org/base")
    proofs(kvseal, mock)
    assert [mark(kvseal, key, QUESTION) for _ in range(2)] == ["miss", "hit"]


def test_a_reload_may_take_the_embeddings_model_from_requests_in_their_timing_noise(mocked):
    kvseal, _, key = mocked
    kvseal.run("policy", "set", "acme", "reuse=org", "timing_noise=10s")
    turns = [{"role": "user", "content": QUESTION}]
    body = json.dumps({"model": "tiny", "temperature": 0, "messages": turns}).encode()

    def logged(kind):
        return sum("acme" in str(each) for each in kvseal.records(kind))

    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(Wire(kvseal.port)).post(key, body)
        wait_for(lambda: logged("request") == 4, "their admission")
        assert "reloaded" in change(kvseal, models=kvseal.settings["models"][:1], cache={})
        wait_for(lambda: len(kvseal.json("status")["models"]) == 1, "the engine to go")
    wait_for(lambda: logged("request-end") == 4, "their end")
