"""`kvseal advise`: its forecast against what a real engine then does, and what it asks for."""

import pytest

from admin_port import KvsealWithAdmin
from harness import document
from salted_mock import engine_fixture  # noqa: F401


def send(kvseal, key, user, system, question, model):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    body = {"model": model, "messages": messages, "max_tokens": 1}
    response = kvseal.request("POST", "/v1/chat/completions", body, key, {"X-Kvseal-User": user})
    assert response.status == 200, response.body
    return response.json()["usage"]["prompt_tokens_details"]["cached_tokens"]


def advice(kvseal, scope, *options):
    (project,) = kvseal.json("advise", scope, *options)["projects"]
    return project | {each["reuse"]: each for each in project["wider"]}


def test_the_forecast_comes_true_on_a_real_engine(kvseal):
    def replay(key):
        """Eight users send two questions each, after one of two long instructions."""
        return sum(
            send(kvseal, key, f"u{n % 8}", document(n % 2, 260), document(100 + n, 40), "tiny")
            for n in range(16)
        )

    key = kvseal.key("acme/app")
    before = replay(key)
    forecast = advice(kvseal, "acme/app")
    assert forecast["requests"] == 16 and forecast["project"]["advice"] == "too-little-data"
    assert forecast["project"]["critical_share"] is None
    assert "Too little data" in kvseal.run("advise").stdout

    kvseal.run("policy", "set", "acme/app", "reuse=project")
    gained = replay(key) - before
    print(f"forecast {forecast['project']['gain'] * 16:.0f}, gained {gained}")
    assert gained > 1000 and forecast["project"]["gain"] * 16 == pytest.approx(gained, rel=0.25)
    widened = advice(kvseal, "acme/app")
    assert [each["reuse"] for each in widened["wider"]] == ["org"] and not widened["org"]["gain"]


def test_advice_follows_its_inputs_and_changes_nothing(own, engine):
    kvseal = own(KvsealWithAdmin(models=[engine().entry()], tiers=[])).start()
    shared, private, _ = (kvseal.key(f"acme/{name}") for name in ("shared", "private", "idle"))
    for n in range(100):
        send(kvseal, shared, f"u{n}", document(0, 100), document(n + 1, 20), "m")
        send(kvseal, private, f"u{n}", document(n + 1, 100), "why", "m")
    assert advice(kvseal, "acme/private")["org"]["advice"] == "no-gain"
    assert advice(kvseal, "acme/idle")["project"]["advice"] == "too-little-data"
    unweighed = advice(kvseal, "acme/shared")["project"]
    assert unweighed["advice"] == "set-leak-loss" and 0.7 < unweighed["gain_share"] < 0.95

    kvseal.run("policy", "set", "acme", "leak_loss=4000", "detection_rate=87.5%")
    policy = kvseal.json("policy", "show", "acme/shared")
    assert policy["policy"]["detection_rate"]["value"] == "87.5%"
    gain = unweighed["gain"]
    weighed = advice(kvseal, "acme/shared", "--adversaries", "50%")["project"]
    assert weighed["advice"] == "pays-below-critical-share"
    assert weighed["critical_share"] == pytest.approx(gain / 500)
    assert weighed["advantage"] == pytest.approx(gain - 250)
    assert advice(kvseal, "acme/shared", "--leak-loss", 50)["project"]["advice"] == "always-pays"
    text = kvseal.run("advise", "acme/shared").stdout
    assert "L = 4000 tokens" in text and "r = 87.5%" in text and f"g = {gain:.1f} tokens" in text
    assert kvseal.json("policy", "show", "acme/shared") == policy

    for wrong in ("0.9", "90", "101%"):
        assert "percentage" in kvseal.run("advise", "--detection-rate", wrong, status=2).stderr
        refused = kvseal.run("policy", "set", "acme", f"detection_rate={wrong}", status=None)
        assert refused.returncode and "percentage" in refused.stderr
    assert "did you mean" in kvseal.run("advise", "acme/Shared", status=1).stderr

    kvseal.key("globex/app")
    admin = kvseal.make_key("globex", "--role", "org-admin")
    seen = kvseal.admin.request("POST", "/v1/advice", {}, admin).json()
    assert [each["org"] for each in seen["projects"]] == ["globex"]
    for rule in ("value_at_risk", "leak_loss"):
        body = {"scope": "globex/app", rule: "0"}
        assert kvseal.admin.request("POST", "/v1/policy/set", body, admin).status == 403

    def gains(user):
        def total():
            now = advice(kvseal, "acme/shared")
            return round(now["project"]["gain"] * now["requests"])

        before = total()
        send(kvseal, shared, user, document(0, 100), "why", "m")
        return total() > before

    assert gains("ann")
    kvseal.run("erase", "acme/shared/ann", "-o", "ann.jws")
    assert not gains("bob"), "the sketch outlived an erasure"
