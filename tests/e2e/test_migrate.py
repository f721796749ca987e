"""`kvseal migrate`, from SQLite and a root file to a real PostgreSQL and Vault."""

import shutil
import sqlite3
from contextlib import closing

import openai
import pytest

import log_files
from harness import ROOT, Postgres, ask, document
from root_keepers import Vault

pytestmark = pytest.mark.single_node


@pytest.fixture(scope="module")
def postgres():
    with Postgres().start() as server:
        yield server


@pytest.fixture(scope="module")
def vault():
    with Vault().start() as server:
        yield server


def aim(node, url, mount):
    node.settings |= {"state": url, "fleet": {"node": "a"}, "root": mount.settings(node)}
    node.write_settings()


def row_counts(node):
    with closing(sqlite3.connect(node.state / "kvseal.db")) as database:
        names = database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        counts = {n: database.execute(f"SELECT count(*) FROM {n}").fetchone()[0] for (n,) in names}
    return {name: count for name, count in counts.items() if count}


def test_the_whole_state_moves(serve, postgres, vault):
    node = serve()
    ann, bob, eve = (node.user(f"acme/web/{name}") for name in ("ann", "bob", "eve"))
    prompt = document(1)
    ask(ann, prompt)
    ask(bob, prompt)
    node.run("erase", "acme/web/bob", "-o", "bob.cert")
    node.run("policy", "set", "acme", "retention=12h")
    node.run("hold", "set", "acme/web/eve", "--reason", "case 1")
    (node.folder / "text").write_text(document(2))
    node.run("preamble", "add", "text", "acme")
    listings = [("key", "list"), ("hold", "list"), ("cert", "list"), ("policy", "show", "acme")]
    log_files.save(node, "checkpoint", "audit", "checkpoint")

    url, mount = postgres.database(), vault.mount()
    alone = dict(node.settings)
    aim(node, url, mount)
    assert "stop it first" in node.run("migrate", status=1).stderr
    node.stop()
    assert "kvseal migrate" in node.run("serve", status=1).stderr
    node.settings, in_fleet = alone, node.settings
    node.write_settings()
    before = [node.json(*words) for words in [*listings, ("usage",)]]
    counts = row_counts(node)
    assert {"credentials", "policies", "usage", "holds", "preambles", "certificates"} < set(counts)

    node.settings = in_fleet
    node.write_settings()
    assert node.json("migrate") == {"state": "migrated", "rows": counts}
    assert node.json("migrate")["state"] == "unchanged"
    assert not [*node.state.glob("kvseal.db*"), *node.state.glob("root*")]
    assert len(mount.roots()) == 1
    assert [node.json(*words) for words in [*listings, ("usage",)]] == before

    node.start()
    assert ask(ann, prompt).cached_tokens > 200
    assert ask(eve, prompt).cached_tokens == 0
    with pytest.raises(openai.AuthenticationError):
        ask(bob, prompt)
    assert ask(node.user("acme/web/bob"), prompt).cached_tokens == 0
    log_files.save(node, "trust.json", "trust")
    node.run("verify", "bob.cert", "--trust", "trust.json")
    node.run("audit", "verify", "--since", "checkpoint")
    assert "migrate" in {r["kind"] for r in node.exported("--node", "a")}
    assert "ask each node" in node.run("report", "--format", "json").stdout
    node.stop()
    node.settings = alone
    node.write_settings()
    assert "was moved to a fleet" in node.run("key", "list", status=1).stderr


def test_a_state_from_before_fleets_moves(configure, postgres, vault):
    node = configure(models=[], tiers=[])
    node.state.mkdir(mode=0o700)
    for name in "kvseal.db", "root":
        shutil.copy(ROOT / "tests/golden/erasure-v4" / name, node.state)
    counts = row_counts(node)
    aim(node, postgres.database(), vault.mount())
    assert node.json("migrate")["rows"] == counts
    (hold,) = node.json("hold", "list", "acme/chat/bob/draft")["holds"]
    assert hold["scope"] == "acme/chat/bob", "its name is in the key tree alone"


REFUSE = """
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not now''; END';
CREATE TRIGGER refuse BEFORE INSERT ON {} EXECUTE FUNCTION refuse();
"""


def test_it_can_be_repeated_after_a_failure_at_each_step(configure, postgres, vault):
    node = configure(models=[], tiers=[])
    node.key("acme/web/ann")
    keys = node.json("key", "list")
    url, mount = postgres.database(), vault.mount()
    aim(node, url, mount)
    with mount.away():
        assert "nothing was moved" in node.run("migrate", status=1).stderr
    for table, copied in (("transfers", "0"), ("key_changes", "1"), ("log_parts", "1")):
        postgres.sql(url, REFUSE.format(table))
        assert "run `kvseal migrate` again" in node.run("migrate", status=1).stderr
        postgres.sql(url, "DROP FUNCTION refuse CASCADE")
        assert postgres.sql(url, "SELECT count(*) FROM credentials") == [[copied]]
        assert "kvseal migrate" in node.run("key", "list", status=1).stderr
        if table == "transfers":
            shutil.copytree(node.state, node.folder / "copy")
    node.run("migrate")
    assert node.json("key", "list") == keys
    assert len(mount.roots()) == 1

    # The last copy that could be made of the old state, with the fleet's own access to Vault.
    (node.folder / "copy/migrated.json").unlink()
    fleet_roots = mount.roots()
    node.settings |= {"state": "copy", "fleet": None}
    node.start("/live")
    assert node.json("status", status=None)["keys"]["state"] == "lost"
    assert mount.roots() == fleet_roots


def test_a_database_in_use_is_refused_and_nothing_changes(configure, postgres, vault):
    first, node = configure(models=[]), configure(models=[])
    url, mount = postgres.database(), vault.mount()
    node.key("acme/web")
    assert "names no fleet" in node.run("migrate", status=1).stderr
    aim(first, url, mount)
    assert "has no kvseal.db" in first.run("migrate", status=1).stderr
    first.run("key", "list")
    files = {path: path.read_bytes() for path in node.state.rglob("*") if path.is_file()}
    aim(node, url, mount)
    assert "in use already" in node.run("migrate", status=1).stderr
    assert {path: path.read_bytes() for path in node.state.rglob("*") if path.is_file()} == files
