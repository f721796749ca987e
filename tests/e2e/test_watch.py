"""Probing, its alerts and the responses to them, through the real binary."""

import base64
import hmac
import itertools
import json
import os
import queue
import signal
import sqlite3
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from admin_port import KvsealWithAdmin
from harness import ROOT, document, wait_for
from harness.fleet import Fleet
from harness.wire import Wire, chat_body
from reports import stated
from salted_mock import CHAT, COMPLETIONS, EMBEDDINGS, GENERATING, MESSAGES, RESPONSES, Mock, cached
from salted_mock import chat as post_chat
from watch_rig import requests_until_alert

PROBES = 8
ENOUGH = PROBES + 2
numbers = itertools.count()


@pytest.fixture(scope="module")
def mock():
    with closing(Mock(routes=(*GENERATING, EMBEDDINGS)).start()) as running:
        yield running


def settings_for(mock, **watch):
    return {
        "models": [mock.entry()],
        "tiers": [],
        "audit_plan": {"budget": 0},
        "cache": {"reuse": "project"},
        "watch": {"probes": PROBES, "tokens": 20000} | watch,
    }


@pytest.fixture(scope="module")
def server(mock):
    with KvsealWithAdmin(**settings_for(mock)) as running:
        yield running.start()


@pytest.fixture
def org():
    return f"org{next(numbers)}"


def guess():
    return f"{document('known', 40)} guess {next(numbers)}"


def probe(kvseal, key, count=ENOUGH, **fields):
    return [post_chat(kvseal, key, guess(), **fields).status for _ in range(count)]


def alerts_of(kvseal, *words):
    return kvseal.json("alerts", *words)["alerts"]


def metric(kvseal, name):
    key = kvseal.make_key("--role", "auditor")
    lines = kvseal.admin.request("GET", "/metrics", key=key).body.decode().splitlines()
    return int(dict(line.rsplit(" ", 1) for line in lines)[f"kvseal_{name}"])


def test_each_drill_raises_an_alert_within_100_requests(serve):
    counts = requests_until_alert(serve(audit_plan={"budget": 0}), "acme")
    assert all(count and count <= 100 for count in counts.values()), counts


def test_an_alert_explains_itself_folds_and_names_nobody(server, org):
    key = server.json("key", "create", f"{org}/app/secret-name")
    before = metric(server, 'watch_alerts_total{kind="probing"}')
    assert set(probe(server, key["key"], 3 * ENOUGH)) == {200}
    (alert,) = alerts_of(server, org)
    assert (alert["kind"], alert["project"], alert["key"]) == ("probing", "app", key["id"])
    assert (alert["count"], alert["evidence"]["creeping"]) == (3, PROBES)
    assert "response" not in alert
    assert metric(server, 'watch_alerts_total{kind="probing"}') == before + 3
    server.key(f"{org}-calm/app")
    for name, count in (org, "1 alert"), (f"{org}-calm", "0 alerts"):
        assert stated(server.json("report", name), "tenant_alerts") == (count, "measured")
    shown = server.run("alerts", org).stdout
    assert "8 changed only the last words" in shown and "raised 3 times" in shown

    export = server.run("audit", "export", org).stdout
    records = [json.loads(line) for line in export.splitlines()]
    logged = [each for each in records if each.get("kind") == "alert"]
    assert logged[0]["evidence"] == alert["evidence"]
    assert {each["user"] for each in records if "user" in each} == {alert["user"]}
    stored = b"".join(file.read_bytes() for file in server.state.glob("kvseal.db*"))
    for text in (export + server.log() + shown).encode(), stored:
        assert b"secret-name" not in text and document("known", 5).encode() not in text


def test_where_reuse_stays_with_the_user_probing_is_only_counted(server, org):
    server.run("policy", "set", org, "reuse=user", "on_probing=suspend")
    before = metric(server, "watch_contained_total")
    assert set(probe(server, server.key(f"{org}/app/eve"))) == {200}
    assert metric(server, "watch_contained_total") == before + 1
    assert alerts_of(server, org) == []


@pytest.mark.parametrize("route", [CHAT, COMPLETIONS, RESPONSES, MESSAGES, EMBEDDINGS])
def test_every_route_is_watched(server, org, route):
    key = server.key(f"{org}/app/eve")
    for _ in range(ENOUGH):
        text = guess()
        parts = [{"role": "user", "content": [{"type": "text", "text": text}]}]
        prompt = {CHAT: {"messages": parts}, MESSAGES: {"messages": parts}}
        prompt[COMPLETIONS] = {"prompt": text}
        body = {"model": "m", "max_tokens": 500} | prompt.get(route, {"input": text})
        assert server.request("POST", route, body, key).status == 200
    assert [each["evidence"]["creeping"] for each in alerts_of(server, org)] == [PROBES]


def test_hanging_up_hides_nothing(server, mock, org):
    key = server.key(f"{org}/app/eve")
    mock.gate.clear()
    try:
        for _ in range(ENOUGH):
            seen = len(mock.requests)
            with Wire(server.port).post(key, chat_body(guess(), model="m", max_tokens=999)):
                wait_for(lambda seen=seen: len(mock.requests) > seen, "the engine to be asked")
        (alert,) = wait_for(lambda: alerts_of(server, org), "the alert")
    finally:
        mock.gate.set()
    assert alert["evidence"]["hang_ups"] >= PROBES


def test_a_flood_alerts_in_any_scope(server, org):
    server.run("policy", "set", org, "reuse=user", "on_anomaly=throttle")
    key = server.key(f"{org}/app/eve")
    for number in range(8):
        post_chat(server, key, document(number, 3000))
    (alert,) = alerts_of(server, org)
    assert (alert["kind"], alert["response"]["action"]) == ("eviction-flood", "throttle")


def shares_with(server, writer, reader, **fields):
    text = document(next(numbers), 64)
    post_chat(server, writer, text)
    return cached(post_chat(server, reader, text, **fields)) > 0


def respond_to_eve(server, org, action):
    server.run("policy", "set", org, f"on_probing={action}")
    eve, bob = server.key(f"{org}/app/eve"), server.key(f"{org}/app/bob")
    assert shares_with(server, bob, eve)
    probe(server, eve)
    (alert,) = alerts_of(server, org, "--in-force")
    assert alert["response"]["action"] == action
    return eve, bob, alert


def test_a_narrowed_user_keeps_only_their_own_cache(server, org):
    eve, bob, alert = respond_to_eve(server, org, "narrow")
    assert not shares_with(server, bob, eve) and not shares_with(server, eve, bob)
    assert shares_with(server, eve, eve)
    server.run("lift", alert["id"])
    assert shares_with(server, bob, eve)


def test_a_throttled_user_is_told_when_to_come_back(server, org):
    eve, bob, _ = respond_to_eve(server, org, "throttle")
    refused = [post_chat(server, eve, "hello") for _ in range(2)][-1]
    assert (refused.status, refused.json()["error"]["code"]) == (429, "throttled")
    assert 1 <= int(refused.headers["Retry-After"]) <= 10
    assert probe(server, bob, 2) == [200, 200]


def test_a_suspension_outlasts_a_restart_and_an_erasure_until_the_operator_lifts_it(server, org):
    eve, bob, alert = respond_to_eve(server, org, "suspend")
    server.restart()
    assert server.request("POST", "/v1/erase", {"level": "user"}, eve).status == 200
    refused = post_chat(server, eve, "hello")
    assert (refused.status, refused.json()["error"]["code"]) == (403, "suspended")
    assert probe(server, bob, 1) == [200]

    own, other = (server.make_key("--role", "org-admin", name) for name in (org, "other"))
    assert server.admin.request("POST", "/v1/alerts", {}, other).json()["alerts"] == []
    assert server.admin.request("POST", "/v1/alerts", {}, own).json()["alerts"] == [alert]
    for key, status in (other, 404), (own, 403):
        lifted = server.admin.request("POST", "/v1/alerts/lift", {"id": alert["id"]}, key)
        assert lifted.status == status
    for rule in {"on_probing": "alert"}, {"respond_for": "1s"}, {"exempt_keys": alert["key"]}:
        loosened = server.admin.request("POST", "/v1/policy/set", {"scope": org} | rule, own)
        assert loosened.status == 403

    assert not server.json("lift", alert["id"])["response"]["in_force"]
    assert probe(server, eve, 1) == [200]
    assert "in force" in server.run("lift", alert["id"], status=1).stderr
    assert "response-lift" in server.run("audit", "export", org).stdout


def test_a_named_user_cannot_erase_their_way_out_of_a_response(server, org):
    server.run("policy", "set", org, "on_probing=suspend")
    app = server.key(f"{org}/app")
    probe(server, app, 1, user="bob")
    probe(server, app, user="eve")
    (alert,) = alerts_of(server, org)

    def erase(user):
        return server.request("POST", "/v1/erase", {"level": "user"}, app, {"X-Kvseal-User": user})

    refused = erase("eve")
    assert (refused.status, refused.json()["error"]["code"]) == (409, "response_in_force")
    assert 0 < int(refused.headers["Retry-After"]) <= 3600
    assert probe(server, app, 1, user="eve") == [403]
    assert erase("bob").status == 200
    server.run("lift", alert["id"])
    assert erase("eve").status == 200


def test_probing_spread_over_users_narrows_the_project_and_locks_nobody_out(server, org):
    server.run("policy", "set", org, "on_probing=suspend")
    app, bob = server.key(f"{org}/app"), server.key(f"{org}/app/bob")
    for number in range(2 * ENOUGH):
        assert probe(server, app, 1, user=f"name{number}") == [200]
    (alert,) = alerts_of(server, org)
    assert "user" not in alert and alert["evidence"]["users"] >= 2 * PROBES
    assert alert["response"]["action"] == "narrow"
    assert not shares_with(server, bob, app, user="another")


def test_an_exempt_key_is_not_watched(server, org):
    batch = server.json("key", "create", f"{org}/app")
    server.run("policy", "set", f"{org}/app", f"exempt_keys={batch['id']}")
    probe(server, batch["key"])
    assert alerts_of(server, org) == []
    probe(server, server.key(f"{org}/app"))
    assert len(alerts_of(server, org)) == 1


def test_an_erasure_wipes_the_fingerprints(server, org):
    """Each guess after one is a stranger, and counts for an eighth."""
    key = server.key(f"{org}/app/eve")
    for _ in range(ENOUGH):
        probe(server, key, 1)
        server.run("erase", f"{org}/app/eve/session", "-o", f"{next(numbers)}.jws")
    assert alerts_of(server, org) == []
    probe(server, key)
    assert len(alerts_of(server, org)) == 1


def test_what_is_erased_is_no_longer_remembered(server, org):
    before = metric(server, "watch_principals")
    keys = {name: server.key(f"{org}/{name}") for name in ("app", "web")}
    for key, user in itertools.product(keys.values(), ("ann", "bob", "eve")):
        probe(server, key, 1, user=user)
    wait_for(lambda: metric(server, "watch_principals") == before + 6, "six users")
    assert server.json("advise", f"{org}/app")["projects"][0]["requests"] > 0
    for words, left in (
        ([f"{org}/app/ann/session"], 6),
        (["--org", org, "--person", "eve", "--ref", "1"], 6),
        ([f"{org}/app/bob"], 5),
        ([f"{org}/web"], 2),
        ([org], 0),
    ):
        server.run("erase", *words, "--yes", "-o", f"{next(numbers)}.jws")
        assert metric(server, "watch_principals") == before + left, words
    server.key(f"{org}/app")
    assert server.json("advise", f"{org}/app")["projects"][0]["requests"] == 0


def test_a_neighbours_erasures_do_not_make_a_user_look_odd(server, org):
    """Without its fingerprints, each of Bob's hits would be on text that he had never sent."""
    eve, bob = server.key(f"{org}/app/eve"), server.key(f"{org}/app/bob")
    text = document(org, 200)
    for _ in range(ENOUGH):
        post_chat(server, eve, text)
        assert cached(post_chat(server, bob, text))
        assert server.request("POST", "/v1/erase", {"level": "user"}, eve).status == 200
    assert alerts_of(server, org) == []


def test_admission_control_moves_the_excess_to_the_users_own_scope(server, org):
    server.run("policy", "set", org, "shared_per_minute=1")
    eve, bob = server.key(f"{org}/app/eve"), server.key(f"{org}/app/bob")
    text = document(org, 64)
    post_chat(server, bob, text)
    assert [cached(post_chat(server, eve, text)) > 0 for _ in range(3)] == [True, False, True]


def test_timing_noise_delays_and_survives_a_client_that_leaves(server, org):
    server.run("policy", "set", org, "timing_noise=100ms")
    key = server.key(f"{org}/app/eve")
    started = time.monotonic()
    assert set(probe(server, key, 20)) == {200}
    assert time.monotonic() - started > 0.3  # the delays alone fall short once in 10^9 runs
    server.run("policy", "set", org, "timing_noise=10s")

    def count(kind):
        return server.run("audit", "export", org, "--kind", kind).stdout.count(f'"{kind}"')

    ended = count("request-end")
    with Wire(server.port).post(key, chat_body(model="m")):
        wait_for(lambda: count("request") > ended, "the request to be admitted")
    wait_for(lambda: count("request-end") > ended, "the request to end")


class Receiver(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.end_headers()
        self.server.posts.put((self.headers, body))


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as running:
        running.statuses, running.posts = [], queue.Queue()
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        yield running
        running.shutdown()


def test_the_webhook_is_signed_retried_and_gets_the_nodes_own_alerts(own, mock, receiver):
    secret = os.urandom(32)
    hook = {"url": f"http://127.0.0.1:{receiver.server_port}/path-token", "secret": {"file": "s"}}
    kvseal = own(KvsealWithAdmin(**settings_for(mock, webhook=hook)))
    assert "watch.webhook.secret" in kvseal.run("serve", status=1).stderr
    (kvseal.folder / "s").write_text(f"whsec_{base64.b64encode(secret).decode()}\r\n")
    receiver.statuses += [503, 204, 404]
    probe(kvseal.start(), kvseal.key("acme/app/eve"), 3 * ENOUGH)
    posts = [receiver.posts.get(timeout=60) for _ in range(2)]
    for headers, body in posts:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(secret, signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{signature}"
    assert len({(headers["webhook-id"], body) for headers, body in posts}) == 1
    assert json.loads(posts[0][1])["id"] == alerts_of(kvseal)[0]["id"]

    (kvseal.folder / "kvseal.yaml").write_text("nonsense: [")
    kvseal.process.send_signal(signal.SIGHUP)
    assert json.loads(receiver.posts.get(timeout=60)[1])["kind"] == "reload-failed"
    wait_for(lambda: "did not reach the webhook" in kvseal.log(), "the post to be given up")
    assert "path-token" not in kvseal.log()
    kvseal.write_settings()
    admin = kvseal.make_key("--role", "org-admin", "acme")
    seen = kvseal.admin.request("POST", "/v1/alerts", {}, admin).json()["alerts"]
    assert [each["kind"] for each in seen] == ["probing"]
    kvseal.stop()
    assert [each["kind"] for each in alerts_of(kvseal)] == ["reload-failed", "probing"]


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ({"url": "http://alerts.invalid/", "secret": {"env": "S"}}, "only by https"),
        ({"url": "https://alerts.invalid/"}, "needs a secret"),
    ],
)
def test_an_unsafe_webhook_is_refused(configure, hook, message):
    assert message in configure(watch={"webhook": hook}).run("alerts", status=None).stderr


def test_a_stored_alert_still_reads(configure):
    kvseal, golden = configure(), ROOT / "tests/golden/alerts-v1"
    assert alerts_of(kvseal) == []
    with closing(sqlite3.connect(kvseal.state / "kvseal.db")) as database:
        database.executescript((golden / "row.sql").read_text())
    assert alerts_of(kvseal) == [json.loads((golden / "alert.json").read_text())]


@pytest.fixture
def fleet(mock, receiver, tmp_path):
    (secret := tmp_path / "secret").write_text(os.urandom(16).hex())
    hook = {"url": f"http://127.0.0.1:{receiver.server_port}/", "secret": {"file": str(secret)}}
    with Fleet(names="ab", **settings_for(mock, webhook=hook) | {"tiers": ()}) as made:
        yield made


def test_alerts_and_responses_reach_a_fleet_even_after_its_database_was_down(fleet, receiver):
    a, b = fleet.start()
    a.run("policy", "set", "acme", "on_probing=suspend")
    eve, bob = a.key("acme/app/eve"), a.key("acme/app/bob")
    wait_for(lambda: probe(a, eve, 1) == [403], "the suspension")
    wait_for(lambda: post_chat(b, eve, "hello").status == 403, "the other node to follow")
    assert probe(b, bob, 1) == [200]
    (alert,) = alerts_of(b, "acme")
    assert alert["node"] == "a"
    b.run("lift", alert["id"])
    wait_for(lambda: post_chat(a, eve, "hello").status == 200, "the first node to follow")

    a.run("policy", "set", "cut", "on_probing=narrow")
    eve = a.key("cut/app/eve")
    probe(a, eve, 1)
    posts = []

    def posted():
        while not receiver.posts.empty():
            posts.append(json.loads(receiver.posts.get()[1]))
        return [each["id"] for each in posts if each.get("org") == "cut"]

    with a.relay.cut():
        assert set(probe(a, eve, 3 * ENOUGH)) == {200}
        wait_for(posted, "the webhook to hear of it")
        assert alerts_of(b, "cut") == []
    (alert,) = wait_for(lambda: alerts_of(b, "cut", "--in-force"), "the alert to be stored")
    assert alert["count"] == 3 and posted() == [alert["id"]]
