"""Requests through the gateway to a real engine: who is who, what passes, and who leaves."""

import openai
import pytest

from harness import ask, document, model, wait_for
from harness.wire import CHAT, Wire, chat_body, post_head


def endless(**fields):
    return chat_body(max_tokens=30000, ignore_eos=True, **fields)


def running(server):
    return server.json("status")["gateway"]["running"]


def test_both_routes_answer_the_official_client(kvseal):
    client = kvseal.user("acme/app/alice")
    chat = {"messages": [{"role": "user", "content": document(1)}]}
    for api, prompt in (
        (client.chat.completions, chat),
        (client.completions, {"prompt": document(2)}),
    ):
        options = {"model": "tiny", "max_tokens": 5, "temperature": 0, **prompt}
        cold, warm = api.create(**options), api.create(**options)
        assert (cold.model, cold.usage.completion_tokens) == ("tiny", 5)
        assert cold.id.endswith(cold._request_id)
        assert cold.usage.prompt_tokens_details.cached_tokens == 0
        assert warm.usage.prompt_tokens_details.cached_tokens >= warm.usage.prompt_tokens - 1
        assert not cold.model_extra, "the engine's timings reached the client"
        chunks = list(api.create(stream=True, **options))
        assert chunks[-1].choices[0].finish_reason == "length"
        assert all(chunk.usage is None and not chunk.model_extra for chunk in chunks)


def test_a_client_cannot_choose_its_slot_salt_or_id(kvseal):
    text = document(1)
    alice, mallory = kvseal.user("acme/app/alice"), kvseal.key("evil/app/mallory")
    ask(alice, text)
    for slot, spelling in enumerate([b"id_slot", b"\\u0069d_sl\\u006ft"]):
        ours = b'{"%s":%d,"cache_salt":"x","cache_prompt":true,"n_cache_reuse":1,"ID_SLOT":0,' % (
            spelling,
            slot,
        )
        headers = {"X-Request-Id": "mine", "X-Kvseal-Session": str(slot)}
        other = mallory if slot else kvseal.key("evil/app/trudy")
        response = kvseal.request("POST", CHAT, ours + chat_body(text)[1:], other, headers)
        assert response.json()["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
        dropped = "id_slot, cache_salt, cache_prompt, n_cache_reuse, ID_SLOT"
        assert response.headers["X-Kvseal-Dropped"] == dropped
        assert "mine" not in response.headers["X-Request-Id"] + response.json()["id"]
    assert kvseal.json("status")["gateway"]["dropped_fields"] == 10
    assert ask(alice, text).cached_tokens > 300


def test_a_dropped_name_stays_text_in_its_header(kvseal):
    body = chat_body(**{"a\r\nSet-Cookie: b": 1})
    response = kvseal.request("POST", CHAT, body, kvseal.key("acme/app"))
    assert response.headers["X-Kvseal-Dropped"] == "a%0D%0ASet-Cookie%3A%20b"
    assert "Set-Cookie" not in response.headers


def test_a_project_key_names_its_users_and_a_user_key_cannot(kvseal):
    text, project = document(1), kvseal.key("acme/app")

    def cached(key, user=None):
        return ask(kvseal.client(key, user and {"X-Kvseal-User": user}), text).cached_tokens

    assert cached(project, "alice") == 0
    assert cached(project, "alice") > 300
    assert cached(project, "Alice") == 0
    assert cached(project) == 0
    assert cached(project) > 300
    assert cached(kvseal.key("acme/app")) == 0
    assert cached(kvseal.key("acme/app/bob"), "alice") == 0
    assert cached(kvseal.key("acme/app/alice")) > 300


@pytest.mark.parametrize(
    ("reuse", "hits"),
    [
        ("request", []),
        ("session", ["a/p/u/s"]),
        ("user", ["a/p/u/s", "a/p/u/t"]),
        ("project", ["a/p/u/s", "a/p/u/t", "a/p/v/s"]),
        ("org", ["a/p/u/s", "a/p/u/t", "a/p/v/s", "a/q/u/s"]),
    ],
)
def test_the_reuse_scope_decides_who_hits(serve, reuse, hits):
    server = serve(cache={"reuse": reuse})
    scopes = ["a/p/u/s", "a/p/u/t", "a/p/v/s", "a/q/u/s", "b/p/u/s"]

    def cached(scope):
        user, _, session = scope.rpartition("/")
        client = server.client(server.key(user), {"X-Kvseal-Session": session})
        return ask(client, document(1)).cached_tokens

    assert cached(scopes[0]) == 0
    assert [scope for scope in scopes if cached(scope)] == hits


def test_a_key_revoked_during_the_upload_is_refused(kvseal):
    made = kvseal.json("key", "create", "acme/app/alice")
    body = chat_body()
    with Wire(kvseal.port) as wire:
        wire.send(post_head(made["key"], len(body), "Expect: 100-continue")).read_until(b"\r\n\r\n")
        kvseal.run("key", "revoke", made["id"])
        assert wire.send(body).response().status == 401


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_frees_its_slot_and_its_place_in_the_queue(serve, stream):
    server = serve(models=[model(slots=1, context=32768)])
    key = server.key("acme/app/alice")
    with Wire(server.port) as working:
        working.post(key, endless(stream=stream))
        wait_for(lambda: running(server) == 1, "the request to start")
        with Wire(server.port) as queued:
            queued.post(key, endless(stream=stream))
            wait_for(lambda: running(server) == 2, "the request to queue")
        wait_for(lambda: running(server) == 1, "the queued request to be cancelled")
    wait_for(lambda: running(server) == 0, "the working request to be cancelled")
    assert ask(server.client(key), "Hello").text
    ends = [record["result"] for record in server.records("request-end")]
    assert ends[:2] == ["client-left", "client-left"]


def test_erasure_cancels_the_scopes_stream_and_no_other(serve):
    server = serve(models=[model(context=32768)], cache={"reuse": "project"})
    options = {"model": "tiny", "prompt": "Hello", "max_tokens": 30000, "stream": True}
    options["extra_body"] = {"ignore_eos": True}
    alice = server.user("acme/app/alice").completions.create(**options)
    with server.user("acme/app/bob").completions.create(**options) as bob:
        server.run("erase", "acme/app/alice", "-o", "alice.jws")
        with pytest.raises(openai.APIError, match="erased"):
            list(alice)
        assert running(server) == 1
        assert next(bob).choices


def test_sigterm_lets_a_running_stream_end(kvseal):
    key = kvseal.key("acme/app/alice")
    with Wire(kvseal.port) as wire:
        wire.post(key, chat_body(stream=True, max_tokens=200, ignore_eos=True)).read_until(b"data:")
        kvseal.process.terminate()
        assert b"data: [DONE]" in wire.read_to_end()
    assert kvseal.process.wait() == 0
