"""Deep audits: who is drawn, what an audit does and leaves alone, and who may see it."""

import json
from itertools import product

import pytest

from admin_port import KvsealWithAdmin
from harness import ask, document, model, wait_for
from reports import by_subject, marked
from salted_mock import CHAT, COMPLETIONS, chat, engine_fixture, replica  # noqa: F401


def audits(kvseal, *scope):
    return kvseal.json("audit", "plan", *scope)["audits"]


def probe(kvseal, key, guess):
    assert chat(kvseal, key, f"{document(1, 60)} {guess:04} {document(2, 30)}").status == 200


def test_an_audit_proves_a_real_engine_and_leaves_the_project_alone(serve):
    kvseal = serve(models=[model()], audit_plan={"period": "1s"})
    user = kvseal.user("acme/app/ann")
    kvseal.run("policy", "set", "acme/app", "requests_per_minute=2")
    first = ask(user, document(1))
    usage = kvseal.json("usage")
    done = len(audits(kvseal))
    latest = wait_for(lambda: len(now := audits(kvseal)) > done + 1 and now[0], "two audits")
    assert (latest["org"], latest["project"], latest["probability"]) == ("acme", "app", 1)
    assert (latest["verdict"], latest["proofs"], latest["routes"]) == ("isolated", 2, 2)
    assert "0 by another" in latest["evidence"]
    assert kvseal.json("usage") == usage
    assert ask(user, document(1)).cached_tokens >= first.prompt_tokens - 16

    assert any(record["verdict"] == "isolated" for record in kvseal.records("deep-audit"))
    report = json.loads(kvseal.run("report", "--json", status=None).stdout)
    assert by_subject(report, "audit") == {"acme/app": "isolated"}


def test_the_plan_follows_values_and_alerts_and_obeys_roles(own, engine):
    kvseal = own(KvsealWithAdmin(models=[engine().entry()], tiers=[])).start()
    keys = {}
    for scope, value in {"acme/pay": 10, "acme/wiki": 1, "globex/app": 5}.items():
        keys[scope] = kvseal.key(scope)
        kvseal.run("policy", "set", scope, f"value_at_risk={value}")
    plan = kvseal.json("audit", "plan")
    assert [each["project"] for each in plan["projects"]] == ["pay", "app", "wiki"]
    assert [each["probability"] for each in plan["projects"]] == pytest.approx([2 / 3, 1 / 3, 0])
    assert plan["summary"] == pytest.approx(
        {"level": 10 / 3, "uniform_level": 20 / 3, "gain": 0.5, "gini": 0.375}
    )
    text = kvseal.run("audit", "plan").stdout
    assert "66.7%" in text and "50.0% less" in text

    kvseal.restart()  # which draws one
    assert kvseal.json("audit", "plan") == plan
    assert "deep-audit" not in kvseal.run("audit", "export").stdout

    admin = kvseal.make_key("globex", "--role", "org-admin")
    seen = kvseal.admin.request("POST", "/v1/audit/plan", {}, admin)
    assert b"acme" not in seen.body and "summary" not in seen.json()
    assert seen.json()["projects"] == [plan["projects"][1]]

    kvseal.run("policy", "set", "globex/app", "reuse=project")
    for guess in range(100):
        probe(kvseal, keys["globex/app"], guess)

    def raised():
        (entry,) = kvseal.json("audit", "plan", "globex")["projects"]
        return entry["alerts"] and entry

    entry = wait_for(raised, "an alert")
    assert entry["payoff"] == 5 * (1 + entry["alerts"]) and entry["probability"] >= 0.5


def test_an_audit_alerts_at_half_the_threshold_and_starts_no_response(own, engine):
    settings = {"tiers": [], "cache": {"reuse": "project"}, "audit_plan": {"period": "1s"}}
    kvseal = own(KvsealWithAdmin(models=[engine().entry()], **settings))
    keys = {org: kvseal.key(f"{org}/app") for org in ("spared", "audited")}
    auditor = kvseal.make_key("--role", "auditor")
    kvseal.run("policy", "set", "spared", "value_at_risk=0")
    kvseal.run("policy", "set", "audited", "on_probing=suspend")
    kvseal.start()

    def alerts_after(*guesses):
        for guess, key in product(guesses, keys.values()):
            probe(kvseal, key, guess)
        listed = kvseal.admin.request("POST", "/v1/alerts", {"kind": "probing"}, auditor)
        return listed.json()["alerts"]

    alerts_after(*range(24))
    (alert,) = wait_for(lambda: alerts_after(23), "a repeat to fall in the watched part")
    assert alert["org"] == "audited" and "response" not in alert


def test_an_audit_finds_a_leak_on_the_projects_own_replica_only(own, engine):
    shared, reserved, unused = engine(), engine(), engine()
    models = [
        shared.entry(reserved=[{"org": "acme", "urls": [reserved.url]}]),
        unused.entry(name="forbidden"),
    ]
    settings = {"audit_plan": {"period": "1s"}, "policy": {"value_at_risk": 0}}
    kvseal = own(KvsealWithAdmin(models=models, tiers=[], **settings)).start()
    other = kvseal.key("globex/app")
    kvseal.key("acme/app")
    kvseal.run("policy", "set", "acme/app", "value_at_risk=1", "models=m")

    def audited(verdict, routes):
        def found():
            now = audits(kvseal)
            return now and (now[0]["verdict"], now[0]["routes"]) == (verdict, routes) and now[0]

        return wait_for(found, f"an audit that ends {verdict}")

    audited("isolated", 4)
    reserved.fails = 500
    failed = audited("inconclusive", 4)
    assert str(reserved.port) not in failed["evidence"]
    assert all(route["open"] for route in replica(kvseal, reserved)["routes"].values())

    untouched = len(shared.requests), len(unused.requests)
    reserved.fails, reserved.drops_salt = 0, (COMPLETIONS,)
    leak = wait_for(lambda: [a for a in audits(kvseal) if a["verdict"] == "leaks"], "the leak")[0]
    assert COMPLETIONS in leak["evidence"]
    routes = replica(kvseal, reserved)["routes"]
    assert not routes[COMPLETIONS]["open"] and routes[CHAT]["open"]
    audited("isolated", 3)
    assert (len(shared.requests), len(unused.requests)) == untouched
    assert chat(kvseal, other, "hello").status == 200

    assert not audits(kvseal, "globex")
    admin = kvseal.make_key("globex", "--role", "org-admin")
    assert b"acme" not in kvseal.admin.request("POST", "/v1/audit/plan", {}, admin).body
    assert not by_subject(kvseal.json("report", "globex", status=None), "audit")
    assert "audit" in marked(kvseal.json("report", "acme", status=None))
    auditor = kvseal.make_key("--role", "auditor")
    metrics = kvseal.admin.request("GET", "/metrics", key=auditor).body.decode()
    assert 'kvseal_audits_total{verdict="leaks"} 1\n' in metrics
