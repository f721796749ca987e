apiVersion: v2
name: kvseal
description: Isolates, seals and erases the KV cache of LLM servers. Linted, but never run on a cluster.
type: application
version: 0.1.0
appVersion: 0.1.0
# For sidecar containers that stop after the main one.
kubeVersion: ">=1.29.0-0"
