"""What a fleet does when its nodes race, disagree, die, or lose PostgreSQL or Vault. The engines
are mocks, one for each node."""

import json
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

import pytest

from erasure_rig import erase_own
from harness import ROOT, document, wait_for
from harness.fleet import Fleet, outcomes
from harness.server import PATIENCE_S, Server
from root_keepers import relay
from salted_mock import CHAT, Mock, cached, chat, chat_in_time

TEXT = document("faults", 100)
HURRIED = {"lease": "2s", "uncached_for": "2s"}


@pytest.fixture(name="shared", scope="module")
def shared_fixture():
    """The lease of a and b does not run out by chance; that of c is soon over."""
    with ExitStack() as stack, Fleet("", tiers=(), lease="60s") as fleet:
        for name, section in (("a", {}), ("b", {}), ("c", HURRIED)):
            engine, admin = Mock(routes=(CHAT,)), stack.enter_context(Server())
            stack.callback(engine.close)
            engine.start()
            listener = {"listen": f"127.0.0.1:{admin.port}"}
            node = fleet.add(name, models=[engine.entry()], fleet=section, admin=listener)
            node.engine, node.admin = engine, admin
        yield fleet


@pytest.fixture(name="fleet")
def fleet_fixture(shared):
    shared.start()
    yield shared
    print(shared.log())


def status_of(node, key):
    return node.request("GET", "/v1/models", key=key).status


def caches(node, key):
    chat_in_time(node, key, TEXT)
    reply = chat(node, key, TEXT)
    return reply.status == 200 and cached(reply) > 0


def certificates(fleet, node, org):
    """Waits for the first."""
    issued = f"SELECT 1 FROM certificates WHERE org = '{org}'"
    wait_for(lambda: fleet.sql(issued) or time.sleep(0.3), "a certificate")
    listed = node.json("cert", "list", org)["certificates"]
    return [fleet.verified(node, node.run("cert", "get", each["id"]).stdout) for each in listed]


def test_a_command_returns_only_when_every_node_has_applied_it(fleet):
    a, b, _ = fleet.nodes
    with ThreadPoolExecutor() as pool:
        with b.paused():
            creating = pool.submit(a.key, "acme/app/ann")
            wait_for(lambda: fleet.sql("SELECT 1 FROM credentials"), "the key's row")
            wait_for(lambda: a.standing()["nodes"][1]["lag"], "b to be behind")
            # As if the database's clock had jumped past the end of b's lease.
            fleet.sql("UPDATE nodes SET until_ms = 0 WHERE name = 'b'")
            wait_for(lambda: not a.standing()["nodes"][1]["lease_left_ms"], "a to see that")
            assert not wait([creating], timeout=1).done
        key = creating.result()
    assert caches(b, key)
    a.run("policy", "set", "acme/app", "reuse=request")
    assert not caches(b, key)
    b.run("policy", "unset", "acme/app", "reuse")
    assert caches(a, key)
    a.run("key", "revoke", key)
    assert status_of(b, key) == 401

    a.run("rotate")
    for node in (a, b):
        assert len(node.records("trust-rotate")) == 1
        assert len(json.loads((node.state / "signing-keys.json").read_text())["keys"]) == 4


@pytest.mark.parametrize("level", ["user", "session"])
def test_an_erasure_cancels_the_requests_on_other_nodes(fleet, level):
    a, b, _ = fleet.nodes
    key = a.key(f"bolt/{level}")

    def send(user, session):
        body = {
            "model": "m",
            "messages": [{"role": "user", "content": f"{level}-{user}-{session}"}],
        }
        return b.request(
            "POST", CHAT, body, key, {"X-Kvseal-User": user, "X-Kvseal-Session": session}
        )

    assert send("bo", "first").status == 200
    b.engine.gate.clear()
    with ThreadPoolExecutor() as pool:
        try:
            other = ("cy", "s") if level == "user" else ("bo", "t")
            erased, spared = pool.submit(send, "bo", "s"), pool.submit(send, *other)
            for names in (("bo", "s"), other):
                text = "-".join((level, *names))
                wait_for(lambda text=text: b.engine.bodies_with(text), "the request to run")
            assert erase_own(a, key, level, "bo", "s").status == 200
            assert erased.result(30).status != 200
        finally:
            b.engine.gate.set()
        assert spared.result().status == 200


def test_a_hold_that_lands_after_an_erasures_first_look_still_bars_it(fleet):
    a, b, _ = fleet.nodes
    key = a.key("cogs/app/di")
    hold = a.json("hold", "set", "cogs/app", "--reason", "case 7")["id"]
    assert "legal hold" in b.run("erase", "cogs/app/di", "-o", "no.jws", status=1).stderr
    # The hold is taken away, and comes back when the erasure takes the key tree's lock.
    fleet.sql("""
        CREATE TABLE aside AS SELECT * FROM holds; DELETE FROM holds;
        CREATE FUNCTION put_back() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN INSERT INTO holds SELECT * FROM aside ON CONFLICT DO NOTHING; RETURN NEW; END';
        CREATE TRIGGER late AFTER UPDATE ON key_tree FOR EACH ROW EXECUTE FUNCTION put_back()""")
    refused = b.run("erase", "cogs/app/di", "-o", "no.jws", status=None)
    fleet.sql("DROP FUNCTION put_back CASCADE; DROP TABLE aside")
    assert refused.returncode == 1 and f"legal hold {hold}" in refused.stderr
    assert status_of(a, key) == 200
    b.run("hold", "release", hold)
    fleet.erase(a, "cogs/app/di")


@pytest.mark.parametrize("table", ["credentials", "holds"])
def test_no_key_or_hold_is_left_on_a_user_that_another_node_erases_meanwhile(fleet, table):
    a, b, c = fleet.nodes
    scope = f"dune/{table}/eve"
    a.key(scope)
    words = ("key", "create") if table == "credentials" else ("hold", "set", "--reason", "r")
    with ThreadPoolExecutor() as pool:
        # It has looked the user up under the key tree's lock, and has not stored its row yet.
        with c.relay.stalled(after=b"UPDATE key_tree SET writer = 0") as reached:
            acting = pool.submit(c.run, *words, scope, status=1)
            assert reached.wait(PATIENCE_S)
            fleet.erase(a, scope)
        assert "erased" in acting.result().stderr
    b.key("dune/other")  # unlike c's refusal, this waits until a has applied every change
    assert a.json("key", "list", f"dune/{table}")["keys"] == []
    assert a.json("hold", "list", "dune")["holds"] == []


def test_another_node_finishes_an_erasure_whose_node_died_before_the_keys_were_gone(fleet):
    a, _, c = fleet.nodes
    app = a.key("echo/app")
    fay = {"model": "m", "messages": [{"role": "user", "content": TEXT}], "user": "fay"}
    wait_for(lambda: cached(a.request("POST", CHAT, fay, app)), "a hit")

    def die_once_on_record():
        with dying:
            if c.process and armed and fleet.sql("SELECT 1 FROM erasures"):
                c.kill()

    dying, armed, root = threading.Lock(), False, c.settings["root"]
    with relay(fleet.vault, die_once_on_record) as port:
        c.settings["root"] = root | {"url": f"http://127.0.0.1:{port}"}
        c.restart()
        c.settings["root"], armed = root, True

        def died():
            """Without a lease, as on a busy machine, it refuses and lives."""
            c.run("erase", "echo/app/fay", "-o", "no.jws", status=1)
            with dying:
                return not c.process

        wait_for(died, "c to die")
    (erasure,) = certificates(fleet, a, "echo")
    assert outcomes(erasure) == {"a": "acknowledged", "b": "acknowledged", "c": "lease-expired"}
    assert cached(a.request("POST", CHAT, fay, app)) == 0
    assert fleet.sql("SELECT id FROM erasures UNION SELECT id FROM erasure_acks") == []


def test_an_erasing_node_that_wakes_after_a_takeover_certifies_nothing(fleet):
    a, b, c = fleet.nodes
    a.key("fern/app/gus")
    erasing = None

    def answered():
        """Without a lease, as on a busy machine, c refuses and is asked again."""
        nonlocal erasing
        if not erasing or (erasing.done() and "nothing was erased" in erasing.result().stderr):
            erasing = pool.submit(c.run, "erase", "fern/app/gus", "-o", "no.jws", status=1)
        return fleet.sql("SELECT 1 FROM erasure_acks")

    with ThreadPoolExecutor() as pool, ExitStack() as pauses:
        with b.paused():
            wait_for(answered, "the first answer")
            assert a.json("cert", "list", "fern")["certificates"] == [], "b has not answered"
            pauses.enter_context(c.paused())
        (erasure,) = certificates(fleet, a, "fern")
    assert f"kvseal cert get {erasure['id']}" in erasing.result().stderr
    logged = [r for node in fleet.nodes for r in node.records("erasure") if r["org"] == "fern"]
    assert len(logged) == 1


@pytest.mark.parametrize("missing", ["PostgreSQL", "root"])
def test_a_node_serves_uncached_then_refuses_and_recovers(fleet, missing):
    a, _, c = fleet.nodes
    key, operator = a.key("gale/app/hal"), a.json("key", "create", "--role", "operator")["key"]
    wait_for(lambda: caches(c, key), "a hit")
    with c.relay.cut() if missing == "PostgreSQL" else fleet.mount.away():
        assert missing in c.becomes("refusing")["problem"]
        assert chat(c, key, TEXT).status == c.request("GET", "/health").status == 503
        assert c.admin.request("POST", "/v1/keys/list", {}, operator).status == 503
        refused = c.run("erase", "gale/app/hal", "-o", "no.jws", status=1).stderr
        assert "nothing was erased" in refused and missing in refused
        wait_for(lambda: c.alerts("fleet-refusing"), "the alert")
        metrics = c.admin.request("GET", "/metrics", key=operator).body.decode()
        if missing == "PostgreSQL":
            assert "kvseal_fleet_leased 0" in metrics
            assert missing in c.run("key", "create", "gale/app/ivy", status=1).stderr
        else:
            a.becomes("uncached")
            assert chat(a, key, TEXT).status == 200 and not caches(a, key)
    for node in (a, c):
        wait_for(lambda node=node: caches(node, key), "caching to resume")
    manual = (ROOT / "docs/metrics.md").read_text()
    assert all(f"`{name}`" in manual for name in re.findall(r"TYPE kvseal_(fleet\w+)", metrics))


def test_a_node_that_is_too_far_behind_reloads(fleet):
    a, b, _ = fleet.nodes
    revoked, kept = a.key("hive/old/jo"), a.key("hive/new/jo")
    assert caches(b, kept)
    fleet.sql("""
        BEGIN;
        UPDATE credentials SET revoked_ms = 1 WHERE org = 'hive' AND project = 'old';
        INSERT INTO policies VALUES ('hive', 'new', 0, 'reuse', 'request');
        INSERT INTO changes SELECT max(number) + 20000, 99, '' FROM changes;
        COMMIT""")
    a.key("hive/other")
    assert status_of(b, revoked) == 401 and not caches(b, kept)
    assert fleet.sql("SELECT count(*) FROM changes") == [["2"]]


def test_nodes_whose_settings_differ_leave_each_others_generations_alone(fleet):
    a, b, _ = fleet.nodes
    key = a.key("isle/app/kim")

    def reload(cache):
        count = b.log().count("reloaded")
        b.settings["cache"] = cache
        b.write_settings()
        b.process.send_signal(signal.SIGHUP)
        wait_for(lambda: b.log().count("reloaded") > count, "the reload")

    reload({"reuse": "project"})
    wait_for(lambda: a.alerts("settings-differ"), "the alert")
    assert [node["settings_differ"] for node in a.standing()["nodes"]] == [False, True, False]
    assert caches(a, key) and caches(b, key)
    a.key("isle/other/lou")
    fleet.erase(b, "isle/other/lou")
    assert cached(chat(a, key, TEXT)) and cached(chat(b, key, TEXT))
    reload(None)


def test_no_name_prompt_key_or_salt_reaches_the_database_or_its_wal(fleet):
    a, b, _ = fleet.nodes
    user, session, prompt = "wilhelmina@example.com", "divorce-papers", "quokka marmalade recipe"
    app, own = a.key("inlet/app"), a.key(f"inlet/app/{user}")
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
    headers = {"X-Kvseal-User": user, "X-Kvseal-Session": session}
    assert b.request("POST", CHAT, body, app, headers).status == 200
    (sent,) = b.engine.bodies_with(prompt)
    hold = b.json("hold", "set", f"inlet/app/{user}/{session}", "--reason", "case 8")
    a.run("hold", "release", hold["id"])
    assert erase_own(b, app, "session", user, session).status == 200
    erasure = fleet.erase(a, f"inlet/app/{user}")
    shipped = (
        f"SELECT DISTINCT origin FROM log_parts WHERE position('{erasure['id']}' IN lines) > 0"
    )
    wait_for(lambda: len(fleet.sql(shipped)) >= 2 or time.sleep(0.3), "the logs")

    # The dump shows what the log may hold compressed.
    dump = fleet.postgres.client_program("pg_dump", fleet.database)
    wal = b"".join(path.read_bytes() for path in fleet.postgres.folder.glob("data/pg_wal/0*"))
    assert b"inlet" in wal and b"inlet".hex() in dump
    for secret in map(str.encode, (user, session, prompt, app, own, sent["cache_salt"])):
        assert secret not in wal and secret.hex() not in dump


def test_a_revocation_that_the_database_lost_raises_an_alert(fleet):
    a, b, _ = fleet.nodes
    a.run("key", "revoke", a.key("iris/app"))
    assert not b.alerts("changes-lost")
    fleet.sql("""
        BEGIN;
        UPDATE credentials SET revoked_ms = NULL WHERE org = 'iris';
        DELETE FROM changes WHERE number = (SELECT max(number) FROM changes);
        COMMIT""")
    wait_for(lambda: all(node.alerts("changes-lost") for node in (a, b)), "the alert")


def test_a_lease_that_runs_out_during_a_query_counts_as_lost(fleet):
    c = fleet.nodes[2]
    before = c.log().count("the lease is regained")
    with ExitStack() as pause:
        with c.relay.stalled(after=b"WHEN max(number)") as reached:
            assert reached.wait(PATIENCE_S)
            pause.enter_context(c.paused())
        time.sleep(2)
    wait_for(lambda: c.log().count("the lease is regained") > before, "the loss to be noted")


def test_a_name_is_taken_once(fleet):
    twin = fleet.add("c")
    fleet.nodes.remove(twin)
    twin.settings["models"] = []
    twin.write_settings()
    assert "already named c" in twin.run("serve", status=1).stderr


@contextmanager
def namesakes(fleet, lease):
    """Two further nodes with one name, and a folder each."""
    twins = [fleet.add("twin", models=[], fleet={"lease": lease}) for _ in range(2)]
    del fleet.nodes[-2:]
    try:
        yield twins
    finally:
        for twin in twins:
            twin.stop()
        fleet.sql("DELETE FROM nodes WHERE state <> 0 AND name = 'twin'")


def test_of_two_namesakes_that_start_together_one_gives_up(fleet):
    with namesakes(fleet, "16s") as (first, second):
        with first.relay.stalled(after=b"FROM nodes ORDER BY") as reached:
            first.start(ready=None)
            assert reached.wait(PATIENCE_S)
            second.start(ready=None)
            waiting = "SELECT 1 FROM pg_locks WHERE NOT granted UNION SELECT 1 FROM nodes"
            wait_for(lambda: fleet.sql(f"{waiting} WHERE name = 'twin'"), "the second")
        wait_for(lambda: first.process.poll() or second.process.poll(), "one to give up")
        loser, winner = (first, second) if first.process.poll() else (second, first)
        loser.kill()
        winner.becomes("leased")


def test_a_namesake_does_not_answer_for_a_node_that_may_still_run(fleet):
    a = fleet.nodes[0]
    a.key("ivy/app/lee")
    with namesakes(fleet, "2s") as (first, second):
        first.start("/live").becomes("leased")
        with first.paused():
            second.start("/live").becomes("leased")
            erasure = fleet.erase(a, "ivy/app/lee")
    listed = [node["outcome"] for node in erasure["nodes"] if node["name"] == "twin"]
    assert len(listed) == 2 and listed[1] == "lease-expired"


def test_a_stopped_node_holds_nothing_up_and_its_commands_reach_the_others(fleet):
    a, b, _ = fleet.nodes
    b.stop()
    assert fleet.sql("SELECT state FROM nodes WHERE name = 'b'") == [["2"]]
    key = b.key("jade/app/max")
    assert caches(a, key)
    erasure = fleet.erase(b, "jade/app/max")
    assert status_of(a, key) == 401
    assert outcomes(erasure).items() >= {"a": "acknowledged", "b": "stopped"}.items()
    assert len(erasure["nodes"]) == 3
