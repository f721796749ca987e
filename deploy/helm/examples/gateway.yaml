# Three kvseal nodes before a router that you already have, in another namespace.
layout: gateway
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
gateway:
  url: http://router.inference:8000
  apiKey: {name: kvseal, key: engine-key}
  namespace: inference
  router: {app: router}
  engines: {app: vllm}
