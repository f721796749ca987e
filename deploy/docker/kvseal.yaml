# The settings of every node in compose.yaml.
listen: 0.0.0.0:8080
state: postgres://kvseal@postgres/kvseal
fleet:
  folder: /var/lib/kvseal
  password: {env: POSTGRES_PASSWORD}
  transport: any
root:
  type: vault
  url: https://vault:8200
  ca: vault/vault-ca.pem
models:
  - {name: model, engine: llama-server, file: model.gguf, args: [--threads, "2"]}
tiers:
  - {type: memory, size: 512MiB}
  - {type: valkey, url: "valkey://valkey:6379", password: {env: VALKEY_PASSWORD}, size: 2GiB}
