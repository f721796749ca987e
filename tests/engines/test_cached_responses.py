"""The response cache replays what a real engine's own routes said, whole and streamed."""

import secrets

import pytest

from big import MODEL
from big.pair import RESPONSE_TOKENS, anthropic_client

TURNS = [{"role": "user", "content": "What is the capital of France?"}]


def chat(gateway, key, stream):
    raw = gateway.client(key).chat.completions.with_raw_response.create(
        model=MODEL, messages=TURNS, max_tokens=4, temperature=0, stream=stream
    )
    choices = [each for part in (raw.parse() if stream else [raw.parse()]) for each in part.choices]
    text = "".join((each.delta if stream else each.message).content or "" for each in choices)
    return raw.headers, text, choices[-1].finish_reason


def messages(gateway, key, stream):
    request = {"model": MODEL, "messages": TURNS, "max_tokens": 4, "extra_body": {"temperature": 0}}
    with anthropic_client(gateway, key) as client:
        if stream:
            with client.messages.stream(**request) as events:
                headers, reply = events.response.headers, events.get_final_message()
        else:
            raw = client.messages.with_raw_response.create(**request)
            headers, reply = raw.headers, raw.parse()
    return headers, reply.content[0].text, reply.stop_reason, reply.usage.output_tokens


def responses(gateway, key, stream):
    raw = gateway.client(key).responses.with_raw_response.create(
        model=MODEL, input=TURNS, max_output_tokens=RESPONSE_TOKENS, temperature=0, stream=stream
    )
    reply = list(raw.parse())[-1].response if stream else raw.parse()
    return raw.headers, reply.output_text, reply.status, reply.usage.output_tokens


@pytest.mark.parametrize("send", [chat, messages, responses])
def test_a_hit_equals_the_first_answer(gateway, send):
    org = secrets.token_hex(4)
    keys = {stream: gateway.key(f"{org}/app/{stream}") for stream in (False, True)}
    gateway.run("policy", "set", org, "responses=exact")
    for stream, key in keys.items():
        headers, *first = send(gateway, key, stream)
        assert headers["X-Kvseal-Cache"] == "miss" and first[0]
        for form in (False, True) if send is chat else (stream,):
            headers, *again = send(gateway, key, form)
            assert (headers["X-Kvseal-Cache"], again) == ("hit", first)
