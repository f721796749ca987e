"""Renders the Helm chart with the real helm."""

import json

import yaml

from harness import ROOT
from installed import run

HELM = ROOT / ".deps/helm/bin/helm"
CHART = ROOT / "deploy/helm/kvseal"


def helm_words(example, values):
    words = ["--namespace", "llm", "--values", ROOT / f"deploy/helm/examples/{example}.yaml"]
    for name, value in values.items():
        words += ["--set-json", f"{name}={json.dumps(value)}"]
    return words


def render(example, values=None):
    """The objects by kind and name. `values` has dotted names, as --set takes them."""
    text = run(HELM, "template", "kvseal", CHART, *helm_words(example, values or {}), env={})
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}


def settings_of(objects):
    return objects["ConfigMap", "kvseal"]["data"]["kvseal.yaml"]


def pod_of(objects):
    return objects["StatefulSet", "kvseal"]["spec"]["template"]
