"""Paced load from threads, with a client that never retries and costs little."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

CHAT = "/v1/chat/completions"


@dataclass
class Answer:
    status: int = 0  # 0 if the connection failed, or a stream broke off
    prompt: int = 0
    cached: int = 0
    recalled: bool = False  # by the response cache
    problem: str = ""


def send_chat(connection, key, turns, headers=None, **members):
    body = {"model": "tiny", "messages": turns, "max_tokens": 2, "temperature": 0} | members
    if body.get("stream"):
        body["stream_options"] = {"include_usage": True}
    sent = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    connection.request("POST", CHAT, json.dumps(body).encode(), sent | (headers or {}))


def read_chat(connection):
    reply = connection.getresponse()
    text = reply.read().decode()
    if reply.status != 200:
        return Answer(reply.status, problem=text)
    if text.startswith("data: "):
        events = [line.removeprefix("data: ") for line in text.splitlines() if line[:5] == "data:"]
        if events[-1] != "[DONE]" or any("error" in json.loads(each) for each in events[:-1]):
            return Answer(problem=text[-300:])
        text = events[-2]
    usage = json.loads(text)["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    return Answer(200, usage["prompt_tokens"], cached, reply.getheader("X-Kvseal-Cache") == "hit")


@contextmanager
def repeating(*paced):
    """For each (pause in seconds, step), a thread runs step() until the block ends."""
    over = threading.Event()

    def repeat(pause, step):
        while not over.wait(pause):
            step()

    with ThreadPoolExecutor(len(paced)) as pool:
        running = [pool.submit(repeat, *each) for each in paced]
        try:
            yield
        finally:
            over.set()
        for each in running:
            each.result()
