"""What the log records, and the ways to read it."""

import csv
import functools
import io
import json
import signal
import subprocess
from contextlib import contextmanager
from datetime import datetime

import pytest
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from admin_port import KvsealWithAdmin
from harness import KVSEAL, Kvseal, ask, document, freeze, wait_for
from harness.kvseal import check_sanitizers
from harness.wire import CHAT
from log_files import append, save

HOSTILE = '=1+1;@x,"\u00e9\u202e'
STRANGERS = 200


@pytest.fixture(scope="module")
def server():
    with KvsealWithAdmin() as kvseal:
        alert = {"kind": "alert", "alert": "block-tampered", "message": "damage in the disk tier"}
        append(kvseal, [{"time": "2020-01-01T00:00:00.000Z"} | alert])
        kvseal.start()
        people = "acme/app/alice", "acme/app/bob", "acme/web/alice", f"{HOSTILE}/app/alice"
        for key in map(kvseal.key, people):
            for _ in range(2):
                ask(kvseal.client(key), document(1))
            assert kvseal.request("POST", CHAT, {"model": "a-secret"}, key=key).status == 404
        assert kvseal.admin.request("POST", "/v1/audit/sync", key=key).status == 403
        assert kvseal.admin.request("GET", "/v1/status", key="kvs_wrong").status == 401
        for number in range(STRANGERS):
            assert kvseal.request("POST", CHAT, {}, key=f"kvs_{number}").status == 401
        kvseal.run("erase", "acme/app/bob", "-o", "bob.jws")
        kvseal.settings["tiers"] = []  # or their next record could fall between two exports
        kvseal.restart()  # which writes the tiers' sums
        yield kvseal


def as_csv(server, *words):
    text = server.run("audit", "export", "--format", "csv", *words).stdout
    return list(csv.DictReader(io.StringIO(text)))


def test_every_sort_of_event_is_recorded(server):
    of = server.records
    assert len(of("request")) == len(of("request-end")) == 8
    assert [each["user"] for each in of("allocation")] == [r["user"] for r in of("request")[::2]]
    assert sum(each["blocks"]["written"] for each in of("request-end")) > 0
    assert any(each["writes"] and each["type"] == "disk" for each in of("tier"))
    assert [each["org"] for each in of("erasure")] == ["acme"]
    assert of("key-create")
    assert of("admin-denied")

    refusals = {}
    for each in of("refusal"):
        refusals.setdefault((each["result"], each.get("org")), []).append(each["count"])
    assert {sort: sum(counts) for sort, counts in refusals.items()} == {
        ("model_not_found", "acme"): 3,
        ("model_not_found", HOSTILE): 1,
        ("admin_key_refused", None): 1,
        ("invalid_api_key", None): STRANGERS,
    }
    assert len(refusals["invalid_api_key", None]) < STRANGERS / 10
    whole = server.run("audit", "export").stdout
    assert not [word for word in ("a-secret", "alice", "kvs_") if word in whole]


@pytest.mark.parametrize("by_url", [False, True])
def test_filters(server, by_url):
    way = ("--url", server.admin.url, "--admin-key", server.make_key("--role", "auditor")) * by_url
    alice = server.exported("acme/app/alice", *way)
    every = server.records()
    asked = [each for each in every if each["kind"] == "request"]
    assert alice == [each for each in every if each.get("user") == asked[0]["user"]]
    assert every[-1]["kind"] == "pseudonym-lookup"
    assert server.exported("acme", *way) == [each for each in every if each.get("org") == "acme"]
    assert server.exported("acme/web", "--kind", "Request, erasure", *way) == asked[4:6]
    span = "--from", asked[2]["time"], "--to", asked[5]["time"]
    assert server.exported(*span, "--kind", "request", *way) == asked[2:6]
    assert server.exported("--to", "2020-01-01", *way) == every[:1]
    assert server.exported("--from", "1d", *way) == every[1:]
    assert server.exported("--start", 7, *way) == every[7:]
    assert "No record" in server.run("audit", "export", "ACME", *way).stderr
    for name in "bob", "Alice":
        done = server.run("audit", "export", f"acme/app/{name}", *way, status=1)
        assert "no such user" in done.stderr


@pytest.mark.parametrize(
    "words",
    [
        ("--from", "01/02/2026"),
        ("--from", "2026"),
        ("--from", "2026-02", "--to", "2026-01"),
        ("--format", "xml"),
        ("--format", "csv", "--json"),
        ("--kind", ""),
        ("--start", "2026-01-31"),
        ("--follow", "--to", "1h"),
        ("acme/app/alice/chat",),
    ],
)
def test_wrong_usage(server, words):
    server.run("audit", "export", *words, status=2)


def test_only_a_whole_export_verifies(server):
    save(server, "trust.json", "trust")
    whole = save(server, "log.jsonl", "audit", "export", "--format", "jsonl").splitlines()
    server.run("audit", "verify", "log.jsonl", "--trust", "trust.json")
    for words in ("acme",), ("--start", 0):
        assert set(save(server, "log.jsonl", "audit", "export", *words).splitlines()) < set(whole)
        done = server.run("audit", "verify", "log.jsonl", "--trust", "trust.json", status=1)
        assert "filtered" in done.stderr


def test_csv_loses_nothing_and_runs_nothing(server):
    rows = as_csv(server)
    for row, record in zip(rows, server.records(), strict=True):
        cells = {name: text for name, text in row.items() if text}
        read = json.loads(cells.pop("details")) | cells | {"seq": int(row["seq"])}
        if record.get("org") == HOSTILE:
            assert row["org"] == "'=1+1;'@x,\"\u00e9\\u202e"
        else:
            assert read | {"chain": record["chain"]} == record
    assert any(row["org"].startswith("'=") for row in rows)


@functools.cache
def ocsf_validator(version, class_uid):
    ocsf = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=version))
    return Draft202012Validator(ocsf.get_class_schema(ocsf.lookup_class_name_from_uid(class_uid)))


def test_ocsf_events_fit_the_schema(server):
    events = server.exported("--format", "ocsf")
    for event, record in zip(events, server.records(), strict=True):
        validator = ocsf_validator(event["metadata"]["version"], event["class_uid"])
        validator.validate(event)
        assert event["type_uid"] == event["class_uid"] * 100 + event["activity_id"]
        assert event["time"] == round(datetime.fromisoformat(record["time"]).timestamp() * 1000)
        assert event["metadata"].get("tenant_uid") == record.get("org")
        assert json.loads(event["raw_data"]) == record
    assert not validator.is_valid(event | {"invented": 1})
    assert len({event["metadata"]["uid"] for event in events}) == len(events)
    last = {event["metadata"]["event_code"]: event for event in events}
    assert events[0]["finding_info"]["title"] == "block-tampered"
    assert [last[kind]["status_id"] for kind in ("request-end", "refusal")] == [1, 2]
    assert last["request"]["actor"]["user"]["uid"] in last["request"]["raw_data"]
    assert last["key-create"]["actor"]["user"]["name"] == "operator"


@contextmanager
def following(kvseal, *words):
    """Gives the process, and a function for the whole lines that it has printed."""
    path = kvseal.folder / "followed"
    command = [KVSEAL, "audit", "export", "--follow", *map(str, words)]
    with (
        path.open("w") as out,
        subprocess.Popen(
            command,
            cwd=kvseal.folder,
            env=kvseal.env,
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        try:
            yield process, lambda: [json.loads(line) for line in path.read_text().split("\n")[:-1]]
        finally:
            process.kill()


def last_words(process, status):
    said = process.communicate(timeout=60)[1]
    check_sanitizers(said)
    assert process.returncode == status, said
    return said


def test_an_orgs_auditor_sees_only_that_org(server):
    way = "--url", server.admin.url, "--admin-key", server.make_key("--role", "auditor", "acme")
    own = server.exported("acme")
    assert {each["org"] for each in own} == {"acme"}
    assert server.exported(*way) == server.exported("--start", 0, *way) == own
    assert as_csv(server, *way) == as_csv(server, "acme")
    ocsf = server.exported("--format", "ocsf", *way)
    assert [json.loads(event["raw_data"]) for event in ocsf] == own
    assert not server.exported("--kind", "tier,alert", *way)
    with following(server, *way) as (_, printed):
        wait_for(lambda: own[-1] in printed(), "the follower")
        assert printed() == own

    theirs = server.exported(HOSTILE, "--kind", "request")[0]["user"]
    assert not server.admin.request(
        "POST", "/v1/audit/export", {"user": theirs}, key=way[-1]
    ).json()["lines"]
    for scope in HOSTILE, f"{HOSTILE}/app/alice", f"{HOSTILE}/app/nobody":
        assert server.json("audit", "export", scope, *way, status=1)["error"]["code"] == "denied"


@pytest.mark.parametrize("by_url", [False, True])
def test_a_follower_resumes_without_gap_or_repeat(server, by_url):
    way = ("--url", server.admin.url, "--admin-key", server.make_key("--role", "auditor")) * by_url
    seen, start = [], 0
    for org in f"first-{by_url}", f"second-{by_url}":
        with following(server, "--start", start, *way) as (process, printed):
            wait_for(printed, "the backlog")
            if by_url and start:
                server.restart()
            server.key(f"{org}/app")
            wait_for(lambda org=org: org in [r.get("org") for r in printed()], "the new record")
            process.terminate()
            start = int(last_words(process, 0).split("--start ")[1].strip(".\n"))
            seen += printed()
        server.key("meanwhile/app")
    assert seen == server.records()[:start]


def test_a_follower_holds_no_lock_and_notices_another_log():
    with Kvseal() as kvseal, Kvseal() as other:
        kvseal.key("acme/app")
        with following(kvseal) as (process, printed):
            wait_for(printed, "the backlog")
            kvseal.key("acme/web")
            wait_for(lambda: "web" in [r.get("project") for r in printed()], "the new record")
            for project in "abc":
                other.key(f"acme/{project}")
            freeze(process.pid)
            kvseal.state.rename(kvseal.folder / "former")
            other.state.rename(kvseal.state)
            process.send_signal(signal.SIGCONT)
            last_words(process, 1)
            assert [each["project"] for each in printed()] == ["app", "web"]
