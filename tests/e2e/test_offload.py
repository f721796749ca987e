"""What a plug-in can store and fetch through the library, and what it cannot."""

import os
import signal
import stat
import subprocess
import sys

from harness import ROOT, freeze, wait_for
from offload_rig import LAYOUT, chain, get, lookup, put, rig_fixture  # noqa: F401

SIZE = 5000
KEYS = chain(6)
BLOCKS = [os.urandom(SIZE) for _ in KEYS]
NOTHING = [None] * len(KEYS)


def test_blocks_return_to_their_own_scope_model_layout_and_rank_alone(rig):
    r = rig(more=[{"name": "other"}])
    alice, bob = r.kvseal.key("a/p/alice"), r.kvseal.key("a/p/bob")
    worker, scheduler = r.client(buffer_size=2 * SIZE), r.client()
    assert stat.S_IMODE(r.socket.stat().st_mode) == 0o600
    with r.request(alice) as salt, r.request(bob) as bobs, r.request(alice, "other") as others:
        assert lookup(scheduler, salt, KEYS) == [0] * 6
        assert put(worker, salt, KEYS[:5], BLOCKS[:5]) == [True] * 5
        assert scheduler.lookup_soon(salt, KEYS, layout=LAYOUT, timeout=50).result() == (
            [SIZE] * 5 + [0]
        )
        assert get(worker, salt, KEYS[::-1], SIZE) == [None, *BLOCKS[4::-1]]
        for foreign in (bobs, others, "x" * 43, ""):
            assert lookup(scheduler, foreign, KEYS) == [0] * 6
            assert get(worker, foreign, KEYS, SIZE) == NOTHING
        assert get(worker, salt, KEYS, SIZE, layout="test/2") == NOTHING
        assert get(worker, salt, KEYS, SIZE, rank=1) == NOTHING
        assert get(worker, salt, KEYS, SIZE - 1) == NOTHING

        assert put(worker, bobs, KEYS[:1], [b"b" * SIZE]) == [True]
        assert get(worker, salt, KEYS[:1], SIZE) == BLOCKS[:1]
        assert put(worker, bobs, chain(2, "salted"), [b"1", b"22"]) == [True] * 2
        assert lookup(scheduler, None, chain(3, "salted")) == [1, 2, 0]
        assert lookup(scheduler, None, chain(3, "absent")) == [0, 0, 0]

        many, large = chain(2500, "many"), os.urandom(3 * SIZE)
        assert all(put(scheduler, salt, many, [key[-4:] for key in many]))
        assert get(scheduler, salt, many, 4) == [key[-4:] for key in many]
        assert put(worker, salt, [b"large"], [large]) == [True]
        assert get(worker, salt, [b"large"], len(large)) == [large]
    stored = b"".join(p.read_bytes() for p in r.kvseal.state.rglob("*") if p.is_file())
    assert len(stored) > 5 * SIZE
    for secret in (BLOCKS[0][:16], salt.encode(), b"salted0"):
        assert secret not in stored + r.kvseal.log().encode(errors="replace")


def test_a_salt_is_honoured_for_a_grace_and_the_closing_record_counts_its_blocks(rig):
    r = rig()
    alice, client = r.kvseal.key("a/p/alice"), r.client()
    with r.request(alice) as salt:
        assert put(client, salt, KEYS[:2], BLOCKS[:2]) == [True] * 2
        assert get(client, salt, KEYS[:1], SIZE) == BLOCKS[:1]
    assert put(client, salt, KEYS[:3], [b"", b"", BLOCKS[2]]) == [False, False, True]
    wait_for(lambda: not any(lookup(client, salt, KEYS)), "the grace to end")
    assert lookup(client, None, KEYS) == [0] * 6
    assert put(client, salt, KEYS, BLOCKS) == [False] * 6
    (record,) = wait_for(lambda: r.kvseal.records("request-end"), "the closing record")
    assert (record["blocks"]["written"], record["blocks"]["from_memory"]) == (3, 1)
    status = r.status()
    assert (status["clients"], status["blocks_written"], status["blocks_read"]) == (1, 3, 1)
    assert (status["requests"], status["refused"] > 0) == (0, True)
    assert "1 blocks read, 3 written" in r.kvseal.run("status").stdout


def test_either_side_may_start_first_and_blocks_outlive_all_but_erasure(rig):
    r = rig(start=False)
    client = r.client()
    assert lookup(client, "x" * 43, KEYS) == [0] * 6
    r.kvseal.start()
    alice, bob = r.kvseal.key("a/p/alice"), r.kvseal.key("a/p/bob")
    with r.request(alice) as salt, r.request(bob) as bobs:
        assert all(put(client, salt, KEYS, BLOCKS) + put(client, bobs, KEYS, BLOCKS))
    r.kvseal.kill()
    assert get(client, salt, KEYS, SIZE) == NOTHING
    r.kvseal.start()
    with r.request(alice) as salt:
        assert get(client, salt, KEYS, SIZE) == BLOCKS
        r.kvseal.run("erase", "a/p/alice", "-o", "certificate")
        assert get(client, salt, KEYS, SIZE) == NOTHING
        assert put(client, salt, KEYS, BLOCKS) == [False] * 6
    with r.request(r.kvseal.key("a/p/alice")) as salt, r.request(bob) as bobs:
        assert get(client, salt, KEYS, SIZE) == NOTHING
        assert get(client, bobs, KEYS, SIZE) == BLOCKS

    r.kvseal.settings["models"][0]["revision"] = "2"
    r.kvseal.write_settings()
    os.kill(r.kvseal.pid, signal.SIGHUP)

    def new_salt():
        with r.request(bob) as salt:
            return salt != bobs and (get(client, salt, KEYS, SIZE), put(client, salt, KEYS, BLOCKS))

    assert wait_for(new_salt, "the reload") == (NOTHING, [True] * 6)
    client.close()
    r.kvseal.stop()
    assert not r.socket.exists()


def test_the_client_never_raises_and_a_failed_copy_stores_nothing(rig, caplog):
    r = rig()
    client = r.client()

    def broken(run, view):
        view[:4] = b"half"
        raise RuntimeError("no such page")

    with r.request(r.kvseal.key("a/p/alice")) as salt:
        assert client.put(salt, KEYS, SIZE, broken, layout=LAYOUT) == [False] * 6
        assert lookup(client, salt, KEYS) == [0] * 6
        assert all(put(client, salt, KEYS, BLOCKS))
        assert client.get(salt, KEYS, SIZE, broken, layout=LAYOUT, timeout=50) == [False] * 6
        for keys in ([b""], [b"k" * 65], ["text"], [7]):
            assert lookup(client, salt, keys) == [0]
        assert client.get(salt, KEYS, -1, broken, layout=LAYOUT) == [False] * 6
        assert lookup(client, salt, KEYS, layout="l" * 5000) == [0] * 6
        assert lookup(client, salt + "\0", KEYS) == [0] * 6
        assert lookup(client, salt, []) == []
        assert get(client, salt, KEYS, SIZE) == BLOCKS
        client.close()
        assert client.lookup_soon(salt, KEYS, layout=LAYOUT).result() == [0] * 6
    assert "no such page" in caplog.text
    assert salt not in caplog.text


def test_a_put_that_timed_out_never_stores_other_bytes(rig):
    r = rig()
    client = r.client()
    with r.request(r.kvseal.key("a/p/alice")) as salt:

        def fill_and_stall(run, view):
            view[:] = BLOCKS[0]
            freeze(r.kvseal.pid)
            os.waitid(os.P_PID, r.kvseal.pid, os.WSTOPPED | os.WNOWAIT)

        assert put(client, salt, KEYS[1:], BLOCKS[1:]) == [True] * 5
        try:
            done = client.put(salt, KEYS[:1], SIZE, fill_and_stall, layout=LAYOUT, timeout=1.5)
        finally:
            os.kill(r.kvseal.pid, signal.SIGCONT)
        assert done == [False]
        wait_for(lambda: r.status()["clients"] == 0, "the late put to end")
        assert get(client, salt, KEYS, SIZE) in (BLOCKS, [None, *BLOCKS[1:]])


FORKING = """
import os, sys
from kvseal import Client
client = Client(sys.argv[1])
def get(take):
    return client.get(sys.argv[2], [b"k"], 5, take, layout="test/1", timeout=50)
def fork(run, view):
    if (child := os.fork()) == 0:
        get(lambda run, view: print("child", bytes(view), flush=True))
        return
    os.waitpid(child, 0)
    print("parent", bytes(view))
get(fork)
"""


def test_the_installed_package_works_and_a_forked_child_leaves_its_parent_alone(rig, tmp_path):
    checkout, venv = tmp_path / "checkout", tmp_path / "venv"
    checkout.mkdir()
    subprocess.run(
        ["cp", "-r", ROOT / "python", ROOT / "include", ROOT / "src", checkout], check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    python = venv / "bin/python"
    install = ["-m", "pip", "--disable-pip-version-check", "--python", python, "install", "-q"]
    subprocess.run([sys.executable, *install, "./python"], cwd=checkout, check=True)
    assert list(venv.glob("lib/*/site-packages/kvseal/py.typed"))
    r = rig()
    with r.request(r.kvseal.key("a/p/alice")) as salt:
        assert put(r.client(), salt, [b"k"], [b"block"]) == [True]
        said = subprocess.check_output([python, "-c", FORKING, r.socket, salt], env={}, cwd=venv)
    assert said.decode().splitlines() == ["child b'block'", "parent b'block'"]
