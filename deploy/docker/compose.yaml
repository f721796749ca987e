# A fleet to try on one machine: three nodes, each with its llama-server, behind HAProxy.
# Checked with `docker compose config`, but never run with a container engine. See docs/install.md.
#
# Not for production: Vault is in development mode and forgets the root when it stops, and
# PostgreSQL and Valkey are reached without TLS, on a network that only these containers share.
name: kvseal

x-node: &node
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile, target: with-llama}
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {memlock: -1, core: 0}
  stop_grace_period: 90s
  restart: unless-stopped
  networks: [inside]
  environment:
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    VALKEY_PASSWORD: ${VALKEY_PASSWORD:?choose a password}
    VAULT_TOKEN: ${VAULT_TOKEN:?choose a token without dots}
  depends_on:
    postgres: {condition: service_healthy}
    vault: {condition: service_healthy}
    valkey: {condition: service_started}

x-settings: &settings {type: bind, source: ./kvseal.yaml, target: /etc/kvseal/kvseal.yaml, read_only: true}
x-model: &model {type: bind, source: "${MODEL:?give the absolute path of a GGUF file}", target: /etc/kvseal/model.gguf, read_only: true}
x-authority: &authority {type: volume, source: vault-tls, target: /etc/kvseal/vault, read_only: true}

services:
  # A node is named after its host.
  node1:
    <<: *node
    hostname: node1
    volumes: [*settings, *model, *authority, "node1:/var/lib/kvseal"]
  node2:
    <<: *node
    hostname: node2
    volumes: [*settings, *model, *authority, "node2:/var/lib/kvseal"]
  node3:
    <<: *node
    hostname: node3
    volumes: [*settings, *model, *authority, "node3:/var/lib/kvseal"]

  balancer:
    image: haproxy:2.8
    ports: ["127.0.0.1:8080:8080"]
    networks: [inside, outside]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: kvseal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kvseal]
      interval: 2s
      retries: 30
    networks: [inside]
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped

  vault:
    image: hashicorp/vault:2.0.1
    # After a crash, it could not replace its read-only certificates.
    entrypoint: [sh, -c, 'rm -f /vault/file/*.pem && exec docker-entrypoint.sh "$$@"', sh]
    command: [server, -dev-tls, -dev-tls-san=vault, -dev-tls-cert-dir=/vault/file, -dev-no-store-token]
    environment:
      VAULT_DEV_ROOT_TOKEN_ID: ${VAULT_TOKEN}
      VAULT_ADDR: https://127.0.0.1:8200
      VAULT_CACERT: /vault/file/vault-ca.pem
    healthcheck:
      test: [CMD, vault, status]
      interval: 2s
      retries: 30
    networks: [inside]
    volumes: ["vault-tls:/vault/file"]
    restart: unless-stopped

  valkey:
    image: valkey/valkey:9.1
    command: [valkey-server, --save, "", --maxmemory, 3gb, --maxmemory-policy, allkeys-lru, --requirepass, "${VALKEY_PASSWORD}"]
    networks: [inside]
    restart: unless-stopped

networks:
  inside: {internal: true}
  outside: {}

volumes:
  node1: {}
  node2: {}
  node3: {}
  postgres: {}
  vault-tls: {}
