"""The Helm chart and the Compose file, as far as they can be checked without a container engine."""

import json
import re
import shlex
import subprocess
from contextlib import closing

import kubernetes_validate
import pytest
import yaml

from chart import CHART, HELM, helm_words, pod_of, render, settings_of
from harness import ROOT
from installed import run
from salted_mock import Mock

DOCKER = ROOT / "deploy/docker"
EVERYTHING = {
    "model.engine": "sglang",
    "model.revision": 3,
    "sidecar.runAsUser": 2000000,
    "sidecar.env": [{"name": "A", "value": "b"}],
    "sidecar.volumeMounts": [{"name": "weights", "mountPath": "/weights"}],
    "volumes": [{"name": "weights", "emptyDir": {}}],
    "admin": {"enabled": True, "from": [{"podSelector": {}}]},
    "podAnnotations": {"a": "b"},
    "serviceAccount": "vault-agent",
    "podLabels": {"a": "b"},
    "storage.className": "fast",
    "secrets.server": {"name": "tls", "key": "tls.pem"},
    "settings.tls": {"certificate": "secrets/server", "key": "secrets/server"},
    "settings.cache.max_scopes": 5000000,
    "settings.root.token": {"env": "VAULT_TOKEN"},
}


@pytest.fixture(scope="module")
def rendered():
    plain = {name: render(name) for name in ("sidecar", "gateway")}
    return plain | {"everything": render("sidecar", EVERYTHING)}


def check_accepted(kvseal, text):
    """`status` loads the settings and looks for a local server, and calls none of their hosts."""
    (kvseal.folder / "kvseal.yaml").write_text(text.replace("/var/lib/kvseal", "var"))
    assert "no server is running" in kvseal.run("status", status=1).stderr


@pytest.mark.parametrize("name", ["sidecar", "gateway", "everything"])
def test_kubernetes_and_kvseal_accept_what_the_chart_renders(rendered, configure, name):
    objects = rendered[name]
    for each in objects.values():
        kubernetes_validate.validate(each, "1.33", strict=True)
    check_accepted(configure(), settings_of(objects))

    pod = pod_of(objects)["spec"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    sources = volumes["settings"]["projected"]["sources"][1:]
    mounted = {source["secret"]["items"][0]["path"] for source in sources}
    assert set(re.findall(r"secrets/[\w.-]+", settings_of(objects))) <= mounted
    for container in pod["containers"] + pod.get("initContainers", []):
        assert {mount["name"] for mount in container["volumeMounts"]} <= {"state", *volumes}


def test_helm_lints_the_chart():
    run(HELM, "lint", "--strict", CHART, *helm_words("gateway", {}), env={})


@pytest.mark.parametrize(("name", "kind"), [("sidecar", "vllm"), ("everything", "sglang")])
def test_a_sidecars_engine_has_the_flags_that_init_prints(rendered, configure, name, kind):
    kvseal = configure()
    with closing(Mock(kind=kind).start()) as mock:
        printed = kvseal.json("init", "--engine", mock.url, "-c", "new.yaml")["engine_flags"]
    wanted = shlex.split(printed.replace(str(kvseal.folder), "/run/kvseal"))
    (engine,) = pod_of(rendered[name])["spec"]["initContainers"]
    assert engine["args"][-len(wanted) - 2 :] == ["--host=127.0.0.1", "--port=8000", *wanted]
    (model,) = yaml.safe_load(settings_of(rendered[name]))["models"]
    assert model["offload"] == "/run/kvseal/engine.sock"
    assert model["offload_user"] == str(engine["securityContext"]["runAsUser"])
    # It gets neither kvseal's state nor its secrets.
    assert not {"state", "settings"} & {mount["name"] for mount in engine["volumeMounts"]}


def admitted(policy, pods):
    """The names of those of `pods`, each a namespace and labels, that the policy lets in."""

    def matches(peer, namespace, labels):
        named = peer.get("namespaceSelector", {}).get("matchLabels", {})
        there = named.get("kubernetes.io/metadata.name", policy["metadata"]["namespace"])
        return there == namespace and peer["podSelector"]["matchLabels"].items() <= labels.items()

    (rule,) = policy["spec"]["ingress"]
    assert rule["from"], "an empty list admits everyone"
    return {name for name, pod in pods.items() if any(matches(p, *pod) for p in rule["from"])}


def test_only_kvseal_reaches_engines(rendered):
    rules = rendered["sidecar"]["NetworkPolicy", "kvseal"]["spec"]["ingress"]
    assert [rule["ports"] for rule in rules] == [[{"port": 8080}]]

    objects = rendered["gateway"]
    assert yaml.safe_load(settings_of(objects))["models"][0]["proof"] == "sampled"
    labels = pod_of(objects)["metadata"]["labels"]
    pods = {
        "kvseal": ("llm", labels),
        "look-alike": ("inference", labels),
        "neighbour": ("llm", {"app": "router"}),
        "router": ("inference", {"app": "router"}),
        "engine": ("inference", {"app": "vllm"}),
    }
    engines, router = (objects["NetworkPolicy", f"kvseal-{part}"] for part in ("engines", "router"))
    assert engines["spec"]["podSelector"] == {"matchLabels": {"app": "vllm"}}
    assert admitted(engines, pods) == {"kvseal", "router", "engine"}
    assert admitted(router, pods) == {"kvseal"}


@pytest.mark.parametrize(
    ("example", "values", "message"),
    [
        ("sidecar", {"layout": "gateway", "gateway.url": "http://a"}, "set gateway.engines"),
        ("gateway", {"postgres.password": "in clear"}, "password"),
        ("sidecar", {"model.engine": "tensorrt-llm"}, "use layout: gateway"),
        ("sidecar", {"settings.fleet.node": "one"}, "remove them from settings"),
        ("sidecar", {"stopDelaySeconds": 60}, "terminationGracePeriodSeconds must cover"),
        ("sidecar", {"networkPolicy.form": []}, "form"),
    ],
)
def test_the_chart_refuses_wrong_values_by_name(example, values, message):
    with pytest.raises(AssertionError, match=f"(?s)Error: .*{message}"):
        render(example, values)


def test_compose_and_kvseal_accept_the_fleet(configure):
    compose = [ROOT / ".deps/compose/bin/docker-compose", "-f", DOCKER / "compose.yaml", "config"]
    env = dict.fromkeys(("POSTGRES_PASSWORD", "VALKEY_PASSWORD", "VAULT_TOKEN"), "secret")
    assert subprocess.run(compose, env=env, capture_output=True, check=False).returncode != 0
    services = json.loads(run(*compose, "--format=json", env=env | {"MODEL": "/m"}))["services"]
    text = (DOCKER / "kvseal.yaml").read_text()
    check_accepted(configure(), text)
    balanced = re.findall(r"server \w+ (\w+):8080", (DOCKER / "haproxy.cfg").read_text())
    assert [services[name]["hostname"] for name in balanced] == ["node1", "node2", "node3"]
    assert set(re.findall(r"{env: (\w+)}", text)) <= set(services["node1"]["environment"])
    assert [name for name, service in services.items() if "ports" in service] == ["balancer"]
