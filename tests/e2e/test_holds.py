"""Legal holds: what they block, what they leave alone, and who may set and release them."""

import pytest

from admin_port import KvsealWithAdmin
from erasure_rig import erase_own, in_state, is_warm, named, owners
from harness import wait_for

HELD = ["a", "a/p", "a/p/u", "a/p/u/s"]
BESIDE = ["b", "a/q", "a/p/v", "a/p/u/t"]


def test_a_hold_blocks_what_contains_it_or_lies_inside_and_no_more(own):
    server = own(KvsealWithAdmin(cache={"reuse": "session"})).start()
    for scope in "a/p/u/s", "a/p/u/t", "a/p/v/s", "a/q/u/s", "b/p/u/s":
        is_warm(named(server, server.key(scope[:3]), scope[4], scope[6]))
    operator = server.make_key("--role", "operator")

    def post(path, **body):
        return server.admin.request("POST", f"/v1/{path}", body, operator)

    for depth, held in enumerate(HELD):
        hold = post("holds/set", scope=held).json()["id"]
        assert [post("erase", scope=scope).status for scope in HELD] == [409] * 4
        assert post("erase", scope="a", person=["u"], secret="ab" * 32).status == 409
        for level, scope in enumerate(BESIDE):
            blocked = level > depth
            assert post("erase", scope=scope, dry_run=True).status == (409 if blocked else 200)
            assert len(post("holds/list", scope=scope).json()["holds"]) == blocked
        assert post("holds/release", id=hold).status == 200
    assert not server.records("erasure")
    assert is_warm(named(server, server.key("a/p"), "u", "s"))
    assert post("erase", scope="a").status == 200


def test_a_hold_says_who_set_it_is_logged_and_outlasts_a_restart(configure):
    server = configure(models=[]).start(ready="/live")
    key = server.key("acme/app/xanthippe")
    assert "did you mean" in server.run("hold", "set", "acme/app/Xanthippe", status=1).stderr
    words = ("hold", "set", "acme/app/xanthippe", "--by", "Legal <b>", "--reason", "case 26-114")
    hold = server.run(*words).stdout.strip()
    refused = erase_own(server, key, "user")
    assert (refused.status, refused.json()["error"]["code"]) == (409, "legal_hold")
    assert b"Legal <b>" not in refused.body
    server.kill()

    said = server.run("erase", "acme", "--yes", "-o", "c.jws", status=1).stderr
    assert hold in said
    assert "by Legal <b> (operator)" in said
    assert not list(server.folder.glob("c.jws*"))
    row = server.run("hold", "list").stdout.splitlines()[1]
    assert all(text in row for text in (hold, "acme/app/xanthippe", "Legal <b>", "case 26-114"))
    assert not in_state(server, "xanthippe")

    server.run("hold", "release", hold, "--by", "Counsel")
    server.run("hold", "release", hold, status=1)
    server.run("erase", "acme", "--yes", "-o", "c.jws")
    logged = server.records("hold-set", "erase-refused", "hold-release")
    assert [(r["kind"], r["hold"], r.get("by_name"), r["by"]["through"]) for r in logged] == [
        ("hold-set", hold, "Legal <b>", "state-folder"),
        ("erase-refused", hold, None, "gateway"),
        ("erase-refused", hold, None, "state-folder"),
        ("hold-release", hold, "Counsel", "state-folder"),
    ]


def test_a_held_cache_still_expires(serve):
    server = serve(cache={"retention": "1s"})
    alice = server.user("acme/app/alice")
    server.run("hold", "set", "acme/app/alice")
    is_warm(alice)
    wait_for(lambda: server.records("expiry"), "the expiry")
    assert not is_warm(alice)
    server.run("erase", "acme/app/alice", "-o", "-", status=1)


@pytest.mark.parametrize(("setter", "status"), [("operator", 403), ("org-admin", 200)])
def test_an_org_admin_releases_no_hold_of_an_operator(own, setter, status):
    server = own(KvsealWithAdmin(models=[])).start(ready="/live")
    server.key("acme/app")
    keys = {
        "operator": server.json("key", "create", "--role", "operator"),
        "org-admin": server.json("key", "create", "--role", "org-admin", "acme"),
    }

    def post(role, path, **body):
        return server.admin.request("POST", f"/v1/{path}", body, keys[role]["key"])

    hold = post(setter, "holds/set", scope="acme/app").json()
    assert hold["by"] == {"name": "", "role": setter, "id": keys[setter]["id"]}
    assert post("org-admin", "holds/release", id=hold["id"]).status == status
    post("org-admin", "erase", scope="acme/app")
    assert ("acme/app" in owners(server)) == (status == 403)
