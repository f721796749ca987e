"""How a node reaches PostgreSQL: passwords, TLS and several hosts."""

import socket
import subprocess

import pytest

from harness import Postgres
from harness.server import PATIENCE_S
from root_keepers import Vault


@pytest.fixture(scope="module")
def postgres():
    with Postgres("ssl=on", "ssl_cert_file=../db.pem", "ssl_key_file=../db.key") as server:
        for name in ("db", "other"):
            make = (
                f"/usr/bin/openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -days 1 "
                f"-keyout {name}.key -out {name}.pem -addext subjectAltName=IP:127.0.0.1"
            )
            subprocess.run(
                make.split(), cwd=server.folder, capture_output=True, check=True, timeout=PATIENCE_S
            )
        yield server.start()


@pytest.fixture(scope="module")
def mount():
    with Vault().start() as vault:
        yield vault.mount()


@pytest.fixture
def attempt(configure, mount):
    node = configure(models=[])

    def run(url, status, **fleet):
        node.settings |= {"state": url, "fleet": fleet, "root": mount.settings(node)}
        node.write_settings()
        return node.run("key", "list", status=status).stderr

    run.node = node
    return run


def test_the_password_comes_from_outside_the_settings(postgres, attempt):
    postgres.sql(postgres.url, "CREATE ROLE app LOGIN PASSWORD 'p@ss/word' IN ROLE kvseal")
    url = postgres.database().replace("kvseal@", "app@")
    assert "fleet.password" in attempt(url, 1, password={"env": "DB_PASSWORD"})
    attempt.node.env["DB_PASSWORD"] = "hunter2"
    refusal = attempt(url, 1, password={"env": "DB_PASSWORD"})
    assert "authentication failed" in refusal and "hunter2" not in refusal
    (attempt.node.folder / "password").write_bytes(b"\xef\xbb\xbfp@ss/word\r\n")
    attempt(url, 0, password={"file": "password"})


def test_the_servers_certificate_is_verified(postgres, attempt):
    url = postgres.database() + "?sslmode=verify-full&sslrootcert=ca.pem"
    authority = attempt.node.folder / "ca.pem"
    authority.write_bytes((postgres.folder / "other.pem").read_bytes())
    assert "certificate verify failed" in attempt(url, 1)
    authority.write_bytes((postgres.folder / "db.pem").read_bytes())
    assert "does not match host name" in attempt(url.replace("127.0.0.1", "localhost"), 1)
    attempt(url, 0)


def test_a_silent_host_is_passed_over(postgres, attempt):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        attempt(postgres.database().replace("@", f"@127.0.0.1:{port},"), 0)
        silent.setblocking(False)
        silent.accept()[0].close()


def test_a_read_only_database_is_refused(postgres, attempt):
    url = postgres.database()
    postgres.sql(url, f"ALTER DATABASE {url.split('/')[-1]} SET default_transaction_read_only = on")
    assert "read-only" in attempt(url, 1)
