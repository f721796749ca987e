"""A rolling restart of three nodes with llama-server, behind HAProxy, fails no request."""

import http.client
import os
import signal
import time
from contextlib import closing

import pytest

from harness import document, freeze, model, wait_for
from harness.balancer import Balancer
from harness.fleet import Fleet
from harness.server import PATIENCE_S
from harness.tiers import Valkey
from salted_mock import CHAT, Mock
from steady_load import Answer, read_chat, repeating, send_chat

STOP_DELAY_S = 5
OPENING = 200  # tokens that every turn of a conversation starts with


@pytest.fixture(name="fleet", scope="module")
def fleet_fixture():
    """No lease runs out by chance, which would leave a node cold."""
    with Fleet("", tiers=(Valkey,), lease="60s", threads=1) as fleet:
        yield fleet


def connect(server):
    return http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_S)


class Talker:
    """One user's conversation, on one connection for as long as the other end allows."""

    def __init__(self, server, key, **members):
        self.connection, self.key, self.members = connect(server), key, members
        self.answers = []

    def talk(self):
        turns = [{"role": "user", "content": document(self.key, OPENING)}]
        turns += [{"role": "assistant", "content": "Noted."}]
        turns += [{"role": "user", "content": document(len(self.answers), 5)}]
        try:
            send_chat(self.connection, self.key, turns, **self.members)
            self.answers.append(read_chat(self.connection))
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            self.answers.append(Answer(problem=repr(error)))


def test_a_rolling_restart_fails_no_request_and_keeps_conversations_warm(fleet, own):
    settings = {"models": [model(context=1024)], "fleet": {"stop_delay": f"{STOP_DELAY_S}s"}}
    nodes = [fleet.add(name, **settings) for name in "abc"]
    fleet.start()
    balancer = own(Balancer()).start({node.name: node.port for node in nodes})
    kinds = ({}, {}, {"stream": True}, {"stream": True, "max_tokens": 24})
    talkers = [Talker(balancer, nodes[0].key(f"acme/app/u{n}"), **k) for n, k in enumerate(kinds)]
    for talker in talkers:
        before = len(fleet.tiers[0].names())
        talker.talk()
        wait_for(lambda n=before: len(fleet.tiers[0].names()) >= n + OPENING // 32, "the saves")

    def await_requests(node):
        def served():
            return int(balancer.counts(node.name)["hrsp_2xx"])

        balancer.await_up(node.name)
        goal = served() + len(talkers)
        wait_for(lambda: time.sleep(0.1) or served() >= goal, f"requests to reach {node.name}")

    with repeating(*((0.5, talker.talk) for talker in talkers)):
        for node in nodes:
            await_requests(node)
            signalled = time.monotonic()
            node.stop()
            assert time.monotonic() - signalled > STOP_DELAY_S - 0.1
            node.start()
            await_requests(node)
    for talker in talkers:
        talker.connection.close()
    answers = [answer for talker in talkers for answer in talker.answers[1:]]
    print(len(answers), "requests", fleet.log())
    assert [answer for answer in answers if answer.status != 200] == []
    assert [answer for answer in answers if answer.cached < OPENING - 32] == []
    counts = balancer.counts("BACKEND")
    assert [counts[name] for name in ("wretr", "wredis", "econ", "eresp")] == ["0"] * 4
    assert all(int(balancer.counts(node.name)["chkdown"]) >= 1 for node in nodes)
    for node in nodes:  # all wait out their delay together
        node.process.terminate()
    for node in nodes:
        assert node.process.wait(PATIENCE_S) == 0
        node.kill()


def test_a_stream_outlasts_the_listener_and_so_does_the_connection_that_it_promised(fleet):
    node = fleet.add("e", models=[model(context=1024)], tiers=[]).start()
    key, engine = node.key("acme/app/eve"), node.engine_pid()

    def refuses():
        try:
            node.request("GET", "/live")
        except ConnectionError:
            return True
        return False

    with closing(connect(node)) as connection:
        turns = [{"role": "user", "content": "Go on"}]
        send_chat(connection, key, turns, stream=True, max_tokens=400)
        connection.sock.sendall(b"GET /live HTTP/1.1\r\nHost: kvseal\r\n\r\n")
        with connection.sock.makefile("rb") as replies:
            assert b" 200 " in replies.readline()
            freeze(engine)
            try:
                node.process.terminate()
                wait_for(refuses, "the listener to close")
            finally:
                os.kill(engine, signal.SIGCONT)
            stream, _, following = replies.read().partition(b"data: [DONE]")
    assert b'"error"' not in stream and b"HTTP/1.1 200 " in following
    assert node.process.wait(PATIENCE_S) == 0
    node.kill()


@pytest.fixture(name="engines")
def engines_fixture():
    engines = [Mock(routes=(CHAT,)) for _ in range(2)]
    yield engines
    for engine in engines:
        engine.close()


def test_a_node_is_healthy_only_while_it_can_take_any_request(fleet, engines):
    quick, slow = engines
    quick.start()
    models = [quick.entry(), slow.entry() | {"name": "slow"}]
    node = fleet.add("d", models=models, tiers=[], fleet={"stop_delay": "5m"})
    with node.relay.stalled():
        node.start("/live")
        assert node.request("POST", CHAT, {}, "any key").status == 503, "it has no state open yet"
    wait_for(lambda: "is listening" in node.log(), "the admin socket")
    key = node.key("acme/app/di")
    turns = [{"role": "user", "content": "Hello"}]

    def chat(connection):
        send_chat(connection, key, turns, model="m")
        return read_chat(connection).status

    with closing(connect(node)) as kept:
        wait_for(lambda: chat(kept) == 200, "the first model")
        assert node.request("GET", "/health").status == 503
        slow.start()
        node.wait_until_ready()
        assert chat(kept) == 200 and kept.sock

        node.process.send_signal(signal.SIGTERM)
        wait_for(lambda: node.request("GET", "/health").headers["Connection"], "the signal")
        assert node.request("GET", "/health").status == 503
        assert chat(kept) == 200 and not kept.sock, "the kept connection serves, and then closes"
        assert chat(kept) == 200, "new connections are taken"
    node.stop()  # the second signal ends the delay
