"""Metering, as `kvseal usage` and /metrics show it, and the server's JSON log."""

import csv
import io
import json
from collections import Counter
from datetime import UTC, datetime

from prometheus_client.parser import text_string_to_metric_families

from harness import ask, document, wait_for
from harness.paths import ROOT
from harness.server import Server
from harness.wire import Wire, chat_body, post_head
from salted_mock import CHAT, COMPLETIONS, MESSAGES, RESPONSES, chat, engine_fixture  # noqa: F401

TOKENS = ("prompt_tokens", "cached_tokens", "completion_tokens")


def counts_of(response):
    usage = response.json()["usage"]
    return {name: (usage | usage["prompt_tokens_details"])[name] for name in TOKENS}


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text), strict=True))


def test_usage_equals_what_clients_were_told_in_each_form(engine, serve):
    mock = engine(routes=(CHAT,))
    server = serve(models=[mock.entry(name=name, proof="off") for name in "mn"], tiers=[])
    made = [server.json("key", "create", scope) for scope in ("a/p/u", "a/p", "a/q/u", "b/p/u")]
    wait_for(lambda: all(m["replicas"][0]["up"] for m in server.json("status")["models"]), "both")
    told = {}
    for size, key in enumerate(made):
        for model in "mmn":
            row = told.setdefault((*key["scope"].split("/")[:2], key["id"], model), Counter())
            row.update(counts_of(chat(server, key["key"], document(1, 40 + size), model)))
            row.update(requests=1, unnamed_requests=int(key["kind"] == "project"))
    total = sum(told.values(), Counter())
    assert total["cached_tokens"]
    server.stop()

    groups = ("org", "project", "key", "model")
    by = ("--by", ",".join(groups))
    rows = server.json("usage", *by)["usage"]
    names = [tuple(row[group] for group in groups) for row in rows]
    assert names == sorted(told)
    for name, row in zip(names, rows, strict=True):
        assert {count: row[count] for count in told[name]} == told[name]
    as_text = [{name: str(value) for name, value in row.items()} for row in rows]
    assert read_csv(server.run("usage", *by, "--format", "csv").stdout) == as_text
    table = [line.split() for line in server.run("usage", *by).stdout.splitlines()]
    assert table[1 : len(rows) + 1] == [list(row.values()) for row in as_text]
    assert table[len(rows) + 1][:3] == ["total", "12", str(total["prompt_tokens"])]

    def requests(*words):
        return [row["requests"] for row in server.json("usage", *words)["usage"]]

    assert requests("--by", "org") == [9, 3]
    assert requests("--by", "project") == [6, 3, 3]
    assert requests("a/p", "--by", "model") == [4, 2]
    first_day = server.json("usage")["usage"][0]["day"]
    assert requests("--by", "org", "--from", first_day[:7]) == [9, 3]
    assert requests("--to", "2001-01-31") == requests("--from", "9999-12") == requests("c") == []
    assert "such as 2026-01-31" in server.run("usage", "--from", "2026-02-30", status=1).stderr
    assert "takes day" in server.run("usage", "--by", "user", status=1).stderr


def test_names_stay_text_in_csv(engine, serve):
    server = serve(models=[engine(routes=(CHAT,)).entry(proof="off")], tiers=[])
    cells = {
        "=1+1": "'=1+1",
        "@SUM(A1)": "'@SUM(A1)",
        "+1;-2": "'+1;'-2",
        'say "hi", é': 'say "hi", é',
        "x'); DROP TABLE usage;--": "x'); DROP TABLE usage;'--",
        "a\u202eb": "a\\u202eb",
    }
    for name in cells:
        assert chat(server, server.key(f"o/{name}"), "hi").status == 200
    assert {row["project"] for row in server.json("usage")["usage"]} == set(cells)
    rows = read_csv(server.run("usage", "--format", "csv").stdout)
    assert {row["project"] for row in rows} == set(cells.values())


def test_an_aborted_stream_is_metered_and_charged_on_each_route(kvseal):
    text = document(1)
    as_chat = ask(kvseal.user("a/whole"), text).prompt_tokens
    messages = {"messages": [{"role": "user", "content": text}], "max_tokens": 3500}
    for project, (path, fields, prompt_tokens) in enumerate(
        [
            (CHAT, messages, as_chat),
            (MESSAGES, messages, as_chat),
            (RESPONSES, {"input": text, "max_output_tokens": 3500}, as_chat),
            (COMPLETIONS, {"prompt": f" {text}", "max_tokens": 3500}, 300),
        ]
    ):
        key = kvseal.key(f"a/{project}")
        kvseal.run("policy", "set", f"a/{project}", f"tokens_per_day={prompt_tokens}")
        body = json.dumps({"model": "tiny", "stream": True, "temperature": 0} | fields).encode()
        with Wire(kvseal.port) as wire:
            seen = wire.send(post_head(key, len(body), path=path) + body).read_until(b"\n\n")
            while seen.count(b"data: ") < 10:
                seen += wire.read_until(b"\n\n")
        wait_for(lambda: kvseal.json("status")["gateway"]["running"] == 0, "the stream to end")
        used = kvseal.json("usage", f"a/{project}")["total"]
        assert (used["prompt_tokens"], used["estimated_tokens"]) == (prompt_tokens, 0), path
        assert 5 <= used["completion_tokens"] < 3500, path
        assert chat(kvseal, key, "hi", "tiny").status == 429
    assert kvseal.run("audit", "export").stdout.count('"client-left"') == 4


def test_a_request_cut_before_any_count_is_estimated(engine, serve):
    mock = engine(routes=(CHAT,))
    server = serve(models=[mock.entry(proof="off")], tiers=[])
    mock.gate.clear()
    with Wire(server.port) as wire:
        wire.post(server.key("a/p"), chat_body("x" * 4000, model="m"))
        wait_for(lambda: mock.bodies_with("xxxx"), "the request")
    used = wait_for(lambda: server.json("usage")["usage"], "its usage")[0]
    assert 1000 <= used["estimated_tokens"] == used["prompt_tokens"] < 1100


def test_metrics_and_logs_parse_and_name_no_tenant(own, serve):
    port = own(Server())
    server = serve(admin={"listen": f"127.0.0.1:{port.port}"})
    key, text = server.key("tenant-o/tenant-p/tenant-u"), document(1)
    server.run("policy", "set", "tenant-o", "tokens_per_month=500")
    assert [chat(server, key, text, "tiny").status for _ in range(3)] == [200, 200, 429]
    wait_for(lambda: server.json("status")["gateway"]["running"] == 0, "the saves")

    def scrape(*scope):
        auditor = server.json("key", "create", *scope, "--role", "auditor")["key"]
        return port.request("GET", "/metrics", key=auditor)

    assert server.request("GET", "/metrics", key=key).status == 404
    assert port.request("GET", "/metrics").status == 401
    assert scrape("tenant-o").status == 403
    page = scrape()
    assert page.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    families = list(text_string_to_metric_families(page.body.decode()))
    samples = [sample for family in families for sample in family.samples]
    values = {(s.name.removeprefix("kvseal_"), *s.labels.values()): s.value for s in samples}
    assert len(values) == len(samples)
    manual = (ROOT / "docs/metrics.md").read_text()
    for family in families:
        name = family.name.removeprefix("kvseal_") + "_total" * (family.type == "counter")
        assert family.documentation and family.type != "unknown" and f"`{name}`" in manual

    used = server.json("usage")["total"]
    for name in TOKENS:
        assert values["tokens_total", "tiny", name.removesuffix("_tokens")] == used[name] > 0
    assert values["requests_total", "tiny", "ok"] == 2
    assert values["requests_running", "tiny"] == 0
    assert values["refusals_total", "budget_exceeded"] == 1
    for histogram in ("first_byte_seconds", "request_duration_seconds"):
        buckets = [value for name, value in values.items() if name[0] == f"{histogram}_bucket"]
        assert (
            buckets == sorted(buckets) and buckets[-1] == values[f"{histogram}_count", "tiny"] == 2
        )
        assert values[f"{histogram}_sum", "tiny"] > 0
    assert values["replicas", "tiny", "up"] == values["routes", "tiny", CHAT, "open"] == 1
    for gauge in ("healthy", "log_writable", "keys_ok", "generations", "log_records_total"):
        assert values[gauge,] >= 1, gauge
    for name in ("ok", "size_bytes", "used_bytes", "blocks", "writes_total"):
        assert values[f"tier_{name}", "0", "memory"] > 0, name

    server.stop()
    for line in map(json.loads, server.log().splitlines()):
        assert list(line) == ["time", "level", "message"]
        assert datetime.fromisoformat(line["time"]).tzinfo == UTC
    assert "is listening" in server.log()
    for secret in ("tenant-", key, text[:40]):
        assert secret not in server.log() + page.body.decode()
