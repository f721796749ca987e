"""Watching a real fleet: the dashboard and the alert rules through promtool, and the console."""

import json
import re
import subprocess
from contextlib import closing

import pytest
import yaml
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from browser import Console, chromium
from harness import ROOT
from harness.fleet import Fleet
from harness.server import Server
from salted_mock import CHAT, Mock, chat

PROMTOOL = ROOT / ".deps/promtool/promtool"
RULES = ROOT / "deploy/prometheus/kvseal-rules.yaml"
DASHBOARD = json.loads((ROOT / "deploy/grafana/kvseal.json").read_text())
ALERTS = {
    rule["alert"]: rule["expr"]
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
}
TARGET = {"job": "kvseal", "instance": "node"}

# For each alert, a real series and the values that must raise it, a minute apart.
FAULTS = {
    "KvsealDown": ("up", {}, "0x20"),
    "KvsealNotServing": ("kvseal_healthy", {}, "0x20"),
    "KvsealLogUnwritable": ("kvseal_log_writable", {}, "0x20"),
    "KvsealKeysUnavailable": ("kvseal_keys_ok", {}, "0x20"),
    "KvsealLeaseLost": ("kvseal_fleet_leased", {}, "0x20"),
    "KvsealReplicaDown": ("kvseal_replicas", {"state": "down"}, "1x20"),
    "KvsealRequestsFailing": ("kvseal_requests_total", {"result": "failed"}, "0+1x20"),
    "KvsealTierUnwell": ("kvseal_tier_ok", {"type": "memory"}, "0x20"),
    "KvsealRouteClosed": ("kvseal_routes", {"state": "closed"}, "1x20"),
    "KvsealBlocksDamaged": ("kvseal_tier_damaged_total", {"type": "memory"}, "0x15 1x4"),
    "KvsealSuspiciousTraffic": ("kvseal_watch_alerts_total", {"kind": "probing"}, "0x15 1x4"),
    "KvsealWebhookDropped": ("kvseal_webhook_deliveries_total", {"result": "dropped"}, "0+1x20"),
    "KvsealAlertRaised": ("kvseal_alerts_total", {}, "0x15 1x4"),
}


@pytest.fixture(scope="module")
def fleet():
    """Two nodes, of which the first has the admin listener `admin`."""
    with (
        closing(Mock(routes=(CHAT,)).start()) as mock,
        Server() as admin,
        Fleet("ab", tiers=(), lease="30s", models=[mock.entry()]) as nodes,
    ):
        nodes.nodes[0].settings["admin"] = {"listen": f"127.0.0.1:{admin.port}"}
        nodes.admin, (first, _) = admin, nodes.start()
        nodes.operator = first.json("key", "create", "--role", "operator")["key"]
        assert chat(first, first.key("acme/chat/alice"), "hello").status == 200
        first.request("GET", "/v1/models")
        yield nodes


@pytest.fixture(scope="module")
def samples(fleet):
    """(name, labels, value) of a healthy node that has served one request and refused one."""
    page = fleet.admin.request("GET", "/metrics", key=fleet.operator)
    families = text_string_to_metric_families(page.body.decode())
    found = [sample[:3] for family in families for sample in family.samples]
    return [(name, labels | TARGET, value) for name, labels, value in [*found, ("up", {}, 1)]]


def queries():
    """As Grafana sends them with All chosen."""
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            query = re.sub(r"\$(job|instance|model)", ".*", target["expr"])
            yield re.sub(r"\$__(rate_interval|range)", "5m", query)


def promtool(*words):
    done = subprocess.run([PROMTOOL, *words], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def evaluate(folder, cases):
    """Each case is (series, {query: [(labels, value)]}), and is evaluated after 20 minutes."""
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series],
            "promql_expr_test": [
                {
                    "expr": query,
                    "eval_time": "20m",
                    "exp_samples": [{"labels": labels, "value": value} for labels, value in result],
                }
                for query, result in expected.items()
            ],
        }
        for series, expected in cases
    ]
    path = folder / "cases.yaml"
    path.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", path)


def selector(name, labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def test_the_rules_are_valid():
    promtool("check", "rules", RULES)


def test_every_metric_and_label_that_is_named_exists(samples):
    variables = [each["query"] for each in DASHBOARD["templating"]["list"]]
    for query in [*ALERTS.values(), *queries(), *variables]:
        grouped = re.findall(r"\w+", " ".join(re.findall(r"(?:by|without) (\(.*?\))", query)))
        for name, matchers in re.findall(r"(kvseal_\w+)(\{.*?\})?", query):
            exact = dict(re.findall(r'(\w+)="(.*?)"', matchers))
            needed = {*grouped, *re.findall(r"(\w+)=~", matchers)}
            assert any(
                each == name and exact.items() <= labels.items() and needed <= labels.keys()
                for each, labels, _ in samples
            ), query


def test_every_query_of_the_dashboard_gives_data(samples, tmp_path):
    series = [(selector(name, labels), f"{value}+1x20") for name, labels, value in samples]
    expected = {f"count({query}) > bool 0": [("{}", 1)] for query in queries()}
    assert len(expected) > 20
    evaluate(tmp_path, [(series, expected)])


def test_each_alert_fires_on_its_fault_alone_and_none_on_a_healthy_node(samples, tmp_path):
    assert FAULTS.keys() == ALERTS.keys()
    firing = 'group by (alertname) (ALERTS{alertstate="firing"})'

    def case(alert):
        faulty, where, values = FAULTS.get(alert, ("", {}, ""))
        series = [
            (
                selector(name, labels),
                values if name == faulty and where.items() <= labels.items() else f"{value}x20",
            )
            for name, labels, value in samples
        ]
        return series, {firing: [(selector("", {"alertname": alert}), 1)] if alert else []}

    evaluate(tmp_path, [case(alert) for alert in [None, *FAULTS]])


def test_the_console_shows_the_nodes_and_what_each_erased(fleet):
    with chromium() as browser:
        console = Console(browser, fleet.admin.url).sign_in(fleet.operator)
        nodes = console.page.get_by_role("region", name="Nodes").locator("tbody tr")
        expect(nodes).to_contain_text(["athis nodelive", "blive"])
        console.open("Erasure").fill(Org="acme", Project="chat", User="alice")
        console.press("Preview")
        console.dialog.get_by_label("To confirm").fill("alice")
        console.press("Erase")
        expect(console.dialog).to_contain_text("b: acknowledged")
        assert console.faults == []
