"""Clients that crash, stall or lie harm nobody, and shared memory keeps nothing."""

import fcntl
import json
import os
import shlex
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from harness import ROOT, wait_for
from offload_rig import (  # noqa: F401
    DOWN,
    GET,
    INVALID,
    LOOKUP,
    MISMATCH,
    OK,
    POLL,
    PUT,
    REFUSED,
    batch,
    get,
    hello,
    put,
    rig_fixture,
)
from salted_mock import alerts, engine_fixture  # noqa: F401

SIZE = 1 << 16
BLOCK = os.urandom(SIZE)


def is_blank(memory):
    return not memory[:].strip(b"\0")


def test_a_client_that_lies_is_turned_away_with_the_cause_and_others_carry_on(rig):
    r = rig()
    good = r.client()
    with r.request(r.kvseal.key("a/p/alice")) as salt:
        assert put(good, salt, [b"k"], [BLOCK]) == [True]
        r.raw(None)  # silent
        lies = [
            (None, hello(0, version=2), MISMATCH, b"version 2"),
            (None, hello((1 << 30) + 1), INVALID, b"at most"),
            (None, batch(LOOKUP, salt, [(b"k", 0)]), INVALID, b"hello"),
            (None, b"GET / HTTP/1.1\r\n\r\n", INVALID, b"no request number"),
            (SIZE, hello(SIZE), INVALID, b"hello"),
            (SIZE - 1, batch(GET, salt, [(b"k", SIZE)]), INVALID, b"larger than"),
            (SIZE, batch(PUT, salt, [(b"a", 2**32 - 1), (b"b", 2)]), INVALID, b"larger than"),
            (SIZE, batch(PUT, salt, [(b"a", 1)])[:-1], INVALID, b"as long as"),
            (SIZE, batch(PUT, salt, [(b"a", 1)]) + bytes(150_000), INVALID, b"as long as"),
            (SIZE, batch(LOOKUP, salt, [(b"a", 0)] * 1025), INVALID, b"at most 1024"),
            (SIZE, struct.pack("<BIQ", POLL, 0, 99), INVALID, b"not asked for"),
        ]
        for size, message, status, cause in lies:
            liar = r.raw(size)
            answer = liar.ask(message)
            assert (answer[0], cause in answer[1]) == (status, True), answer
            assert liar.socket.recv(1) == b""
        wait_for(lambda: r.status()["turned_away"] >= len(lies), "status to count them")

        deaf = r.raw(SIZE)
        with pytest.raises(ConnectionError):
            while True:
                deaf.socket.send(batch(LOOKUP, salt, [(b"k", 0)]))

        greedy = [r.raw(None).ask(hello(1 << 30))[0] for _ in range(9)]
        assert (greedy[0], greedy[-1]) == (OK, DOWN)
        assert get(good, salt, [b"k"], SIZE) == [BLOCK]


def test_a_buffer_cannot_be_resized_and_changing_it_garbles_only_that_block(rig):
    r = rig()
    raw, stop = r.raw(16 * SIZE), threading.Event()
    for size in (0, 32 * SIZE):
        with pytest.raises(PermissionError):
            os.ftruncate(raw.fd, size)
    with pytest.raises(PermissionError):
        fcntl.fcntl(raw.fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)

    def scribble():
        while not stop.is_set():
            os.pwrite(raw.fd, BLOCK * 16, 0)
            with suppress(OSError):
                raw.memory.madvise(9)  # MADV_REMOVE

    with r.request(r.kvseal.key("a/p/alice")) as salt:
        thread = threading.Thread(target=scribble)
        thread.start()
        try:
            for number in range(20):
                items = [(bytes([number]), 16 * SIZE)]
                for op in (PUT, GET):
                    assert raw.ask(batch(op, salt, items)) == (OK, struct.pack("<I", 16 * SIZE))
        finally:
            stop.set()
            thread.join()
    assert not alerts(r.kvseal, "block-tampered")


def test_no_byte_of_a_damaged_block_reaches_shared_memory(rig):
    r = rig(tiers=[{"type": "disk", "path": "blocks", "size": "256MiB"}])
    raw = r.raw(SIZE)
    with r.request(r.kvseal.key("a/p/alice")) as salt:
        assert put(r.client(), salt, [b"k"], [BLOCK]) == [True]
        segment = max((r.kvseal.folder / "blocks").iterdir(), key=lambda path: path.stat().st_size)
        with segment.open("r+b") as file:
            file.seek(SIZE // 2)
            file.write(b"damage")
        raw.memory[:] = b"\xee" * SIZE  # opening in place would end by zeroing this
        assert raw.ask(batch(GET, salt, [(b"k", SIZE)])) == (OK, bytes(4))
        assert raw.memory[:] == b"\xee" * SIZE
    wait_for(lambda: alerts(r.kvseal, "block-tampered"), "the alert")


def test_a_batch_with_gaps_is_wiped_after_a_put_and_keeps_them_after_a_get(rig):
    r = rig(tiers=[{"type": "disk", "path": "blocks", "size": "256MiB"}])
    size = (1 << 20) + 1  # large enough to go past the page cache
    raw, blocks = r.raw(4 * size), [os.urandom(size) for _ in range(4)]
    items = [(bytes([number]), size) for number in range(4)]
    with r.request(r.kvseal.key("a/p/alice")) as salt:
        assert put(r.client(), salt, [items[2][0]], [blocks[2]]) == [True]
        raw.memory[:] = b"".join(blocks)
        assert raw.ask(batch(PUT, salt, items)) == (OK, struct.pack("<4I", *[size] * 4))
        assert is_blank(raw.memory)

        (segment,) = (r.kvseal.folder / "blocks").iterdir()
        with segment.open("r+b") as file:
            file.seek(size // 2)
            file.write(b"damage")
        assert raw.ask(batch(GET, salt, items)) == (OK, struct.pack("<4I", size, size, 0, size))
        assert raw.memory[:] == b"".join([*blocks[:2], bytes(size), blocks[3]])


CRASHING = """
import os, sys
from kvseal import Client
Client(sys.argv[1]).get(sys.argv[2], [b"k"], 1 << 16, lambda *_: os._exit(9), layout="test/1")
"""


def test_released_shared_memory_holds_nothing(rig):
    r = rig()
    with r.request(r.kvseal.key("a/p/alice")) as salt:
        raw = r.raw(64 * SIZE)
        for used_salt, status in ((salt, OK), ("x" * 43, REFUSED)):
            raw.memory[:SIZE] = BLOCK
            assert raw.ask(batch(PUT, used_salt, [(b"k", SIZE)]))[0] == status
            assert is_blank(raw.memory)

        client, views = r.client(), []
        keep = {"layout": "test/1", "timeout": 50}
        client.get(salt, [b"k"], SIZE, lambda _, view: views.extend([bytes(view), view]), **keep)
        assert views[0] == BLOCK
        assert is_blank(views[1].tobytes())

        def fail_half_way(_, view):
            view[:] = BLOCK
            raise RuntimeError

        assert client.put(salt, [b"j"], SIZE, fail_half_way, **keep) == [False]
        assert is_blank(views[1].tobytes())

        assert raw.ask(batch(GET, salt, [(b"k", SIZE)]))[0] == OK
        raw.memory[-SIZE:] = BLOCK
        assert raw.memory[:SIZE] == BLOCK
        raw.socket.close()
        wait_for(lambda: is_blank(raw.memory), "the server to wipe what a client left")

        crash = [sys.executable, "-c", CRASHING, r.socket, salt]
        env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
        assert subprocess.run(crash, env=env, check=False).returncode == 9
        wait_for(lambda: r.status()["clients"] == 1, "the crash to be noticed")


def test_a_server_that_stops_leaves_a_delivered_block_intact(rig):
    r = rig()
    raw = r.raw(SIZE)
    with r.request(r.kvseal.key("a/p/alice")) as salt:
        assert put(r.client(), salt, [b"k"], [BLOCK]) == [True]
        assert raw.ask(batch(GET, salt, [(b"k", SIZE)]))[0] == OK
        r.kvseal.run("erase", "a/p/alice", "-o", "certificate")  # so that there is no grace
    r.kvseal.stop()
    assert raw.memory[:] == BLOCK


def test_the_socket_is_for_the_engines_user_alone(rig, caplog):
    r = rig(start=False)
    model = r.kvseal.settings["models"][0]

    def refusal():
        r.kvseal.write_settings()
        return r.kvseal.run("serve", status=1).stderr

    r.socket.write_text("precious")
    assert "is no socket" in refusal()
    assert r.socket.read_text() == "precious"
    r.socket.unlink()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as other:
        other.bind(str(r.socket))
        other.listen()
        assert "another program listens" in refusal()
    model["offload_user"] = "no-such-user"
    assert "there is no user no-such-user" in refusal()

    model["offload_user"] = str(os.getuid() + 1)
    r.kvseal.start()
    assert r.socket.stat().st_mode & 0o007 == 0
    assert r.socket.stat().st_uid == os.getuid() + 1 or "system.posix_acl_access" in os.listxattr(
        r.socket
    )
    reply = r.raw(None).socket.recv(1024)
    assert (reply[0], b"set the model's `offload_user`" in reply) == (DOWN, True)
    client = r.client()
    assert not any(put(client, "x" * 43, [b"k"], [b"block"])[0] for _ in range(50))
    assert ["set the model's `offload_user`" in line for line in caplog.messages] == [True]


@pytest.mark.parametrize("kind", ["vllm", "sglang", "tensorrt-llm"])
def test_init_prints_the_flags_that_name_the_socket(configure, engine, kind):
    kvseal, url = configure(), engine(kind=kind).url
    folder = kvseal.folder.resolve() / 'o\'k "a"'
    folder.mkdir()
    flags = kvseal.json("init", "-c", folder / "a.yaml", "--engine", url).get("engine_flags")
    said = kvseal.run("init", "-c", folder / "b.yaml", "--engine", url).stdout
    if kind == "tensorrt-llm":
        assert (flags, "offload" in said + (folder / "a.yaml").read_text()) == (None, False)
        return
    assert shlex.split(said[said.index("  --") :].replace("\\\n", "")) == shlex.split(flags)
    (config,) = [json.loads(word) for word in shlex.split(flags) if '"socket"' in word]
    assert config.get("kv_connector_extra_config", config)["socket"] == str(folder / "engine.sock")
    assert "\n    offload: engine.sock" in (folder / "a.yaml").read_text()
