# Three vLLM engines, each with its kvseal, behind your router. They share sealed blocks in Valkey.
layout: sidecar
image: {repository: registry.example.com/kvseal}

postgres:
  url: postgres://kvseal@postgres.data/kvseal
  password: {name: kvseal, key: postgres-password}
  ca: {name: kvseal, key: ca.crt}
vault:
  url: https://vault.data:8200
  token: {name: kvseal, key: vault-token}
  ca: {name: kvseal, key: ca.crt}

model: {name: qwen, engine: vllm}
sidecar:
  image: registry.example.com/vllm-kvseal:0.35.0
  weights: Qwen/Qwen3-8B
  args: [--max-model-len, 32768]
  resources: {limits: {nvidia.com/gpu: 1}}

secrets:
  valkey-password: {name: kvseal, key: valkey-password}
  ca.pem: {name: kvseal, key: ca.crt}
settings:
  tiers:
    - {type: memory, size: 1GiB}
    - {type: disk, size: 20GiB}
    - type: valkey
      url: valkeys://valkey.data:6379
      password: {file: secrets/valkey-password}
      ca: secrets/ca.pem
      size: 100GiB

networkPolicy:
  from: [{podSelector: {matchLabels: {app: router}}}]
