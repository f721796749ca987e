"""Valkey and S3 behind a real llama-server: warm through them, and right whatever they do."""

import base64
import json
import socket

import pytest
import trustme

from harness import ask, document, logprob_gap, model, wait_for
from harness.tiers import S3, Valkey
from test_sealing import TEXT, engine_state_samples
from test_tls import write_identity

BOTH = pytest.mark.parametrize("kind", [Valkey, S3])


def tier(kvseal, place=0):
    return kvseal.json("status", status=None)["tiers"][place]


class Site:
    """One slot, so that `again` can be warm only from a tier."""

    def __init__(self, serve, *tiers):
        self.kvseal = serve(models=[model(slots=1)], tiers=list(tiers))
        self.alice = self.kvseal.user("acme/app/zenobia")
        self.other = self.kvseal.user("globex/app/xanthippe")
        self.cold = ask(self.alice, TEXT, top_logprobs=5)
        self.whole = self.cold.prompt_tokens - 1
        assert self.cold.cached_tokens == 0
        self.settle()

    def settle(self):
        """The slot is handed on only once its saves have ended."""
        ask(self.other, "hello")

    def again(self):
        self.settle()
        reply = ask(self.alice, TEXT, top_logprobs=5)
        assert logprob_gap(self.cold, reply) < 0.1
        return reply.cached_tokens

    def becomes(self, state):
        wait_for(lambda: tier(self.kvseal)["state"] == state, f"the tier to be {state}")
        return tier(self.kvseal)


@BOTH
def test_it_holds_nothing_readable_and_serves_only_the_owner(
    kind, own, serve, bare_llama, tmp_path
):
    server = own(kind()).start()
    site = Site(serve, server.tier())
    kvseal, blocks = site.kvseal, site.whole // 32
    assert tier(kvseal)["misses"] <= blocks + 2, "guesses at a partial block count as misses"
    assert site.again() == site.whole
    site.settle()

    before = server.names()
    assert ask(site.other, TEXT).cached_tokens < 32
    site.settle()
    assert len(server.names()) >= len(before) + blocks, "equal prompts share a name"
    needles = engine_state_samples(bare_llama, tmp_path)
    needles += [b"marmalade", b"acme", b"globex", b"zenobia", b"xanthippe"]
    values = [server.read(name) for name in server.names()]
    assert [needle for needle in needles if any(needle in value for value in values)] == []
    assert len({value[4:76] for value in values}) == len(values), "labels link blocks"
    for name in server.names():
        assert name.startswith("kvseal/v1/") and len(bytes.fromhex(name[10:])) == 32

    kvseal.restart()
    wait_for(lambda: tier(kvseal)["used"] == sum(map(len, values)), "the census")
    assert site.again() == site.whole
    source = f"from_{server.tier()['type']}"

    def tallied(name):
        return sum(record.get("blocks", {}).get(name, 0) for record in kvseal.records())

    wait_for(lambda: tallied(source) >= 2 * blocks, "the tally")
    assert tallied("from_disk") == tallied("from_memory") == 0

    kvseal.run("erase", "acme/app/zenobia", "-o", "erased.jws")
    payload = (kvseal.folder / "erased.jws").read_text().split(".")[1]
    assert f'"tier {server.tier()["type"]}"' in base64.urlsafe_b64decode(payload + "==").decode()
    assert ask(kvseal.user("acme/app/zenobia"), TEXT).cached_tokens == 0
    assert server.secret not in kvseal.log() + json.dumps(tier(kvseal))


@BOTH
def test_damaged_killed_or_absent_at_the_start_it_costs_a_recompute(kind, own, serve):
    server = own(kind()).start()
    site = Site(serve, server.tier())
    values = {name: server.read(name) for name in server.names()}
    longest = max(map(len, values.values()))
    a, b, c, d = [name for name in values if len(values[name]) == longest][:4]
    server.write(a, values[b])
    server.write(b, values[a])
    server.write(c, values[c][:-1] + bytes([values[c][-1] ^ 1]))
    server.write(d, values[d][:1000])
    assert site.again() < site.whole - 32
    assert any("block-tampered" in record.values() for record in site.kvseal.records())
    wait_for(lambda: site.again() == site.whole, "the blocks to be written again")

    server.kill()
    assert site.again() == 0
    assert "check the server" in site.becomes("down")["error"]
    site.kvseal.restart()
    assert site.again() == 0
    server.start()
    site.becomes("ok")
    site.again()
    assert site.again() == site.whole


@BOTH
def test_stalled_it_trips_the_breaker_and_holds_up_no_stop(kind, own, serve):
    server = own(kind()).start()
    site = Site(serve, server.tier(timeout="1s"))
    wait_for(lambda: site.again() == site.whole, "a warm reply")
    with server.stalled():
        assert site.again() == 0
        assert "did not answer in time" in site.becomes("down")["error"]
        assert site.again() == 0
    wait_for(lambda: site.again() == site.whole, "the tier to recover")
    with server.stalled():
        site.kvseal.stop()


@BOTH
def test_full_it_still_serves_what_it_has(kind, own, serve):
    server = own(kind()).start()
    site = Site(serve, server.tier())
    server.fill()
    fresh = document("no room")
    cold = ask(site.alice, fresh, top_logprobs=5)
    assert "it is full" in site.becomes("degraded")["error"]
    assert site.again() == site.whole
    reply = ask(site.alice, fresh, top_logprobs=5)
    assert reply.cached_tokens < 64 and logprob_gap(cold, reply) < 0.1


@pytest.mark.parametrize("kind", ["memory", "disk", Valkey, S3])
def test_a_flood_leaves_another_orgs_share_warm(kind, own, serve):
    entry = {"type": kind} if isinstance(kind, str) else own(kind()).start().tier()
    site = Site(serve, entry | {"size": "4MiB"})
    used = tier(site.kvseal)["used"]
    assert used < 4 * 2**20 * 3 / 8, "the prompt is larger than a share"
    first = document("flood", 1000)
    ask(site.other, first)
    for n in range(100):
        ask(site.other, document(n, 1000))
        if tier(site.kvseal)["evictions"] > 64:
            break
    assert ask(site.other, first).cached_tokens < 500
    assert tier(site.kvseal)["used"] <= 4 * 2**20
    assert site.again() == site.whole


def test_blocks_are_written_behind_to_every_tier_and_promoted(own, serve):
    valkey, s3 = own(Valkey()).start(), own(S3()).start()
    site = Site(serve, {"type": "memory", "size": "64MiB"}, valkey.tier(), s3.tier())
    site.kvseal.stop()
    assert valkey.names() == s3.names() != []
    valkey.command("FLUSHALL")
    site.kvseal.start()
    wait_for(lambda: tier(site.kvseal, 2)["blocks"] == len(s3.names()), "the census")
    assert site.again() == site.whole
    hits = tier(site.kvseal, 2)["hits"]
    assert hits >= site.whole // 32
    wait_for(lambda: tier(site.kvseal, 1)["promotions"] == hits, "the copies in Valkey")


@BOTH
def test_a_wrong_secret_is_named_and_a_corrected_file_needs_no_restart(kind, own, configure):
    server = own(kind()).start()
    (server.folder / "secret").write_text("not-the-secret")
    kvseal = configure(tiers=[server.tier()]).start()
    assert tier(kvseal)["state"] == "down"
    assert ("password" if kind is Valkey else "credentials") in tier(kvseal)["error"]
    assert "not-the-secret" not in kvseal.log()
    (server.folder / "secret").write_text(f"\ufeff{server.secret}\r\n")
    wait_for(lambda: tier(kvseal)["state"] == "ok", "the tier to open")


def test_valkey_over_tls_as_a_user_with_the_least_rights(own, serve, tmp_path):
    server = own(Valkey())
    good = write_identity(trustme.CA(), tmp_path, "good")
    write_identity(trustme.CA(), tmp_path, "other")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    files = ["--tls-cert-file", good["certificate"], "--tls-key-file", good["key"]]
    server.start("--tls-port", port, "--tls-auth-clients", "no", *files)
    rights = [f"+{verb}" for verb in "get getrange strlen pttl set unlink scan".split()]
    server.command("ACL", "SETUSER", "kv", "on", f">{server.secret}", "~kvseal/*", *rights)
    secure = {"url": f"rediss://127.0.0.1:{port}", "user": "kv"}
    site = Site(
        serve,
        server.tier(**secure, ca=tmp_path / "good-ca.pem"),
        server.tier(**secure, ca=tmp_path / "other-ca.pem", prefix="kvseal/2"),
    )
    assert site.again() == site.whole
    assert tier(site.kvseal, 0)["state"] == "ok"
    assert tier(site.kvseal, 1)["state"] == "down"
    assert "certificate" in tier(site.kvseal, 1)["error"]
