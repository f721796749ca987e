state: postgres://kvseal@db1.example:5432,[::1],%2Frun/kvseal?sslmode=verify-full&sslrootcert=ca.pem
fleet: {node: a-1, folder: state, password: {env: DB_PASSWORD}, transport: verified, lease: 10s}
root: {type: vault, url: "https://vault.example:8200", token: {env: VAULT_TOKEN}}
