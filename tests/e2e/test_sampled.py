"""Engines behind a router: `proof: sampled`."""

import http.client
import itertools
import json
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pytest

from harness import document
from reports import marked, stated
from salted_mock import (  # noqa: F401
    CHAT,
    Mock,
    alerts,
    cached,
    chat,
    engine_fixture,
    front_fixture,
    proofs,
    replica,
    wait_for_proof,
    words_in,
)


@dataclass(eq=False)
class Router(Mock):
    """Passes each prompt and each page to the next engine in turn, unless `choose` names one."""

    engines: tuple = ()
    choose: object = None

    def __post_init__(self):
        super().__post_init__()
        self.prompt_turns = itertools.cycle(self.engines)
        self.metrics_turns = itertools.cycle(self.engines)

    def metrics(self):
        return next(self.metrics_turns).metrics()

    def answer(self, route, body):
        engine = self.choose(body) if self.choose else next(self.prompt_turns)
        with closing(http.client.HTTPConnection(engine.host, engine.port)) as connection:
            connection.request("POST", route, json.dumps(body))
            reply = connection.getresponse()
            return reply.status, json.load(reply)


@pytest.fixture
def router(engine):
    """router(*fields) gives a running Router before an engine for each."""
    with ExitStack() as stack:

        def start(*fields):
            engines = tuple(engine(routes=(CHAT,), **each) for each in fields)
            return stack.enter_context(closing(Router(routes=(CHAT,), engines=engines))).start()

        yield start


LEAKING = {"drops_salt": (CHAT,)}


def test_sound_engines_are_called_sampled_in_status_report_and_certificate(router, front):
    pool = router({"kind": "sglang"}, {"kind": "sglang"})
    pool.kind = "sglang"
    kvseal = front(pool, proof="sampled")
    assert proofs(kvseal, pool) == {CHAT: "sampled"}
    assert "0 of 65 new scopes" in replica(kvseal, pool)["routes"][CHAT]["evidence"]
    assert "sampled" in kvseal.run("status").stdout

    alice, bob = kvseal.key("a/p/alice"), kvseal.key("a/p/bob")
    hits = [cached(chat(kvseal, key, document(1))) > 0 for key in [alice] * 4 + [bob] * 2]
    assert hits == [False, False, True, True, False, False]

    report = kvseal.json("report")
    assert stated(report, "proofs", "m") == ("sampled", "configured")
    assert "proofs" in marked(report)

    # A flush would reach one engine only, so none is claimed.
    kvseal.run("erase", "a/p/alice", "-o", "cert", "--purge-engines", "--yes")
    (kvseal.folder / "trust").write_text(kvseal.run("trust").stdout)
    verified = kvseal.run("verify", "cert", "--trust", "trust", "--json").stdout
    assert "is sampled" in verified
    assert "offers no further step" in verified


@pytest.mark.parametrize(("count", "leaking"), [(2, 0), (2, 1), (24, 23)])
def test_one_leaking_engine_closes_the_route(router, front, count, leaking):
    pool = router(*(LEAKING if index == leaking else {} for index in range(count)))
    kvseal = front(pool, proof="sampled")
    assert proofs(kvseal, pool) == {CHAT: "leaks"}
    assert alerts(kvseal, "route-leaks")
    assert chat(kvseal, kvseal.key("a/p/u"), "hello").status == 503


def test_a_router_that_chooses_by_prefix_is_sampled_with_many(router, front):
    pool = router({}, LEAKING)
    prefixes = {}

    def all_but_the_ninth_prefix_go_to_the_sound_one(body):
        prefix = tuple(words_in(body["messages"])[:16])
        return pool.engines[prefixes.setdefault(prefix, len(prefixes)) % 9 == 8]

    pool.choose = all_but_the_ninth_prefix_go_to_the_sound_one
    assert proofs(front(pool, proof="sampled"), pool) == {CHAT: "leaks"}


def test_a_probe_that_a_router_sent_twice_is_no_leak(router, front):
    pool = router({})
    (only,) = pool.engines
    turns = itertools.count()

    def resend_the_tenth(body):
        if next(turns) == 9:
            only.answer(CHAT, body)
        return only

    pool.choose = resend_the_tenth
    kvseal = front(pool, proof="sampled")
    wait_for_proof(kvseal, pool, CHAT, "sampled")
    assert not alerts(kvseal, "route-leaks")


def test_engines_that_report_no_hits_stay_closed(router, front):
    pool = router(LEAKING | {"counts": "zero"})
    pool.context = 200
    pool.metrics = str
    assert proofs(front(pool, proof="sampled"), pool) == {CHAT: "inconclusive"}


def test_offload_through_a_router_is_refused(configure):
    entry = {"name": "m", "engine": "vllm", "urls": ["http://127.0.0.1:1"], "proof": "sampled"}
    kvseal = configure(models=[entry | {"offload": "m.sock"}])
    assert "not a router's" in kvseal.run("serve", status=1).stderr
