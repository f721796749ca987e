"""A fleet's database as an earlier kvseal left it, taken up by a new node.

In tests/golden/fleet-v1, nodes a and b both died during the erasure of acme/app/cy, which only a
had acknowledged."""

import json
import time

import pytest

from harness import ROOT, wait_for
from harness.fleet import Fleet, outcomes

GOLDEN = ROOT / "tests/golden/fleet-v1"


def golden(name):
    return json.loads((GOLDEN / name).read_text())


def finished(fleet):
    """The id of that erasure, once it has its certificate."""
    issued = "SELECT encode(id, 'hex') FROM certificates WHERE ref = 'pending'"
    return wait_for(lambda: fleet.sql(issued) or time.sleep(0.3), "the certificate")[0][0]


@pytest.fixture(name="fleet", scope="module")
def fleet_fixture():
    with Fleet("c", tiers=(), lease="60s", models=[]) as fleet:
        fleet.sql((GOLDEN / "dump.sql").read_text())
        fleet.sql("UPDATE nodes SET until_ms = now_ms()")  # whatever the date is
        for name, secret in golden("vault.json").items():
            fleet.vault.call("POST", f"{fleet.mount.name}/data/kvseal/{name}", {"data": secret})
        fleet.nodes[0].start("/live").becomes("leased")
        yield fleet


def test_the_key_tree_opens_and_the_keys_work(fleet):
    (c,) = fleet.nodes
    assert [key["scope"] for key in c.json("key", "list")["keys"]] == ["acme/app/ann"]
    statuses = {
        name: c.request("GET", "/v1/models", key=key).status
        for name, key in golden("keys.json").items()
    }
    assert statuses == {"ann": 200, "bo": 401, "cy": 401}


def test_the_certificate_verifies(fleet):
    (c,) = fleet.nodes
    verified = c.json("verify", GOLDEN / "certificate.jws", "--trust", GOLDEN / "trust.json")
    erasure = verified["claims"]["erasure"]
    assert outcomes(erasure) == {"a": "acknowledged", "b": "acknowledged", "gone": "stopped"}
    assert c.run("cert", "get", erasure["id"]).stdout == (GOLDEN / "certificate.jws").read_text()
    assert all(key in c.json("trust")["keys"] for key in golden("trust.json")["keys"])


def test_the_shipped_logs_verify_and_export_unchanged(fleet):
    (c,) = fleet.nodes
    assert {log["node"] for log in c.json("audit", "verify")["logs"]} == {"a", "b", "c", "gone"}
    assert c.run("audit", "export", "--node", "b").stdout == (GOLDEN / "b.jsonl").read_text()


def test_the_erasure_is_finished_with_the_acknowledgement_on_record(fleet):
    (c,) = fleet.nodes
    erasure = fleet.verified(c, c.run("cert", "get", finished(fleet)).stdout)
    assert outcomes(erasure) == {
        "a": "acknowledged",
        "b": "lease-expired",
        "c": "acknowledged",
        "gone": "stopped",
    }
    (cache,) = [place for place in erasure["places"] if place["name"] == "engine m KV cache"]
    assert (cache["status"], cache["nodes"]) == ("unreachable", ["a"])


def test_changes_are_written_as_they_were(fleet):
    (c,) = fleet.nodes
    shapes = "SELECT DISTINCT kind, length(body) FROM changes WHERE number {} ORDER BY kind"
    last = int(fleet.sql("SELECT max(applied) FROM nodes WHERE name = 'a'")[0][0])
    finished(fleet)
    made = c.json("key", "create", "bolt/app")
    c.run("policy", "set", "bolt", "retention=1h")
    c.run("rotate")
    assert fleet.sql(shapes.format(f"> {last}")) == fleet.sql(shapes.format(f"<= {last}"))
    bodies = fleet.sql("SELECT kind, encode(body, 'hex') FROM changes ORDER BY number")
    assert ["1", made["id"]] in bodies
    assert [row for row in bodies[last:] if row[0] == "4"] == [bodies[last - 1]]
