"""Sealed puts and gets of 2 MiB blocks through libkvseal, beside the bare cipher, Valkey and fio.

A put is timed from a filled buffer until the buffer is wiped, and a get until the blocks have been
in the buffer and are wiped again. The engine's own copy into or out of it is left out, for the
peers too. "Per core" divides by the CPU time of client and server together, kernel included."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import count
from pathlib import Path
from threading import Barrier
from typing import NamedTuple

from harness import Kvseal, Settings
from harness.tiers import Valkey
from kvseal._library import Batch, Complaints, Connection
from measure import Ratio, Result, cpu_seconds, interleave
from offload import BLOCK, RAW, disk_for, encrypt
from offload_rig import rig_for

BATCH = 16  # what the Python client's buffer holds by default
CALLS = 8
MEGABYTES = BLOCK * BATCH * CALLS / 1e6
SEGMENT_BLOCKS = 32  # the disk tier syncs this often
VALKEY = "Valkey GET, unencrypted"
Rates = dict[str, float]


class Timing(NamedTuple):
    began: float
    ended: float
    cpu: float


class Mover:
    """A kvseal with one tier, and two connections to it."""

    def __init__(self, stack: ExitStack, tier: Settings, source: bytes) -> None:
        self.rig = rig_for(stack, lambda **it: stack.enter_context(Kvseal(**it)), tiers=[tier])
        self.key = self.rig.kvseal.key("bench/p/u")
        self.source = source
        self.numbers = count()
        path = os.fsencode(self.rig.socket)
        self.connections = [
            stack.enter_context(closing(Connection(path, len(source), Complaints())))
            for _ in range(2)
        ]
        if not all(connection.connect() for connection in self.connections):
            raise RuntimeError("cannot connect to the offload socket")

    def _call(self, call: str, salt: str, start: Barrier, link: Connection, number: int) -> Timing:
        keys = [f"{number}/{index}".encode() for index in range(BATCH)]
        buffer = link.view(0, link.size)
        if call == "put":
            buffer[:] = self.source
        start.wait()
        began, cpu = time.perf_counter(), time.thread_time()
        sizes = link.run(call, Batch(salt.encode(), b"bench", 0, 60_000), keys, [BLOCK] * BATCH)
        tail = bytes(buffer[-64:])
        link.wipe()
        timing = Timing(began, time.perf_counter(), time.thread_time() - cpu)
        if sizes != [BLOCK] * BATCH or tail != (bytes(64) if call == "put" else self.source[-64:]):
            raise RuntimeError(f"a {call} did not move every block")
        return timing

    def move(self, threads: int) -> Rates:
        """MB/s for each call, by the clock and per core."""
        turns = [[next(self.numbers) for _ in range(threads)] for _ in range(CALLS // threads)]
        rates: Rates = {}
        with self.rig.request(self.key) as salt, ThreadPoolExecutor(threads) as pool:
            for call in ("put", "get"):
                work = partial(self._call, call, salt, Barrier(threads))
                before = cpu_seconds(self.rig.kvseal.pid)
                done = [list(pool.map(work, self.connections, turn)) for turn in turns]
                cpu = cpu_seconds(self.rig.kvseal.pid) - before
                cpu += sum(each.cpu for turn in done for each in turn)
                wall = sum(max(t.ended for t in turn) - min(t.began for t in turn) for turn in done)
                rates |= {call: MEGABYTES / wall, f"{call}, per core": MEGABYTES / cpu}
        return rates


def valkey_getter(stack: ExitStack, source: bytes) -> Callable[[int], Rates]:
    """The cheapest client there can be: pipelined, and received in place with no parsing."""
    server = stack.enter_context(Valkey()).start()
    for index in range(BATCH * CALLS):
        server.command("SET", index, source[:BLOCK])
    link = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
    link.sendall(f"AUTH {server.secret}\r\n".encode())
    link.recv(64)
    reply = b"$%d\r\n%s\r\n" % (BLOCK, source[:BLOCK])
    buffer = bytearray(reply * BATCH)

    def get(_: int) -> Rates:
        before = cpu_seconds(server.pid)
        began, cpu = time.perf_counter(), time.thread_time()
        for first in range(0, BATCH * CALLS, BATCH):
            link.sendall(b"".join(b"GET %d\r\n" % (first + index) for index in range(BATCH)))
            if link.recv_into(buffer, 0, socket.MSG_WAITALL) != len(buffer):
                raise RuntimeError("Valkey hung up")
        wall, cpu = time.perf_counter() - began, time.thread_time() - cpu
        cpu += cpu_seconds(server.pid) - before
        if not buffer.endswith(reply):
            raise RuntimeError("Valkey did not return every block")
        return {VALKEY: MEGABYTES / wall, f"{VALKEY}, per core": MEGABYTES / cpu}

    return get


def run_memory(rounds: int) -> Result:
    source = os.urandom(BLOCK * BATCH)
    with ExitStack() as stack:
        full = Mover(stack, {"type": "memory", "size": "320MiB"}, source)
        full.move(2)  # not counted: it fills the tier, so that every put evicts, as it does in use
        full.move(2)

        def two_threads(_: int) -> Rates:
            rates = full.move(2)
            return {f"{call}, two threads": rates[call] for call in ("put", "get")}

        trials = [
            lambda _: {RAW: encrypt(source, CALLS)},
            lambda _: full.move(1),
            two_threads,
            valkey_getter(stack, source),
        ]
        samples = interleave(rounds, list(trials))
    ratios = [
        *(Ratio(f"{call}, per core", RAW, at_least=0.85) for call in ("put", "get")),
        *(Ratio(f"{call}, two threads", RAW, at_least=1.7) for call in ("put", "get")),
        Ratio("get, per core", f"{VALKEY}, per core", at_least=1.3),
        Ratio("get", VALKEY),
    ]
    return Result("Sealed blocks of 2 MiB in a full memory tier", "MB/s", samples, ratios)


def fio(folder: Path, number: int) -> Rates:
    """As the tier works: one write at a time to a new file, and two reads at a time. The file
    stays, as the tier's do: a virtual disk may be faster in places that it has just written."""
    path = folder / f"fio-{number}"
    shared = [f"--filename={path}", f"--size={BLOCK * BATCH * CALLS}", f"--bs={BLOCK}"]
    rates = {}
    for kind, flags in {
        "write": ["--ioengine=psync", f"--fdatasync={SEGMENT_BLOCKS}"],
        "read": ["--ioengine=libaio", "--iodepth=2"],
    }.items():
        command = ["fio", "--name=peer", "--direct=1", "--output-format=json", f"--rw={kind}"]
        report = json.loads(subprocess.check_output([*command, *shared, *flags]))
        rates[f"fio, {kind}"] = report["jobs"][0][kind]["bw_bytes"] / 1e6
    return rates


def run_disk(rounds: int) -> Result:
    """Blocks of this size never enter the page cache, so every read is cold."""
    with ExitStack() as stack:
        disk = Mover(stack, disk_for(rounds, BATCH * CALLS), os.urandom(BLOCK * BATCH))
        disk.move(1)  # not counted: it touches the buffers for the first time
        samples = interleave(rounds, [lambda _: disk.move(1), partial(fio, disk.rig.kvseal.folder)])
    ratios = [Ratio("put", "fio, write", at_least=0.85), Ratio("get", "fio, read", at_least=0.85)]
    title = "Sealed blocks of 2 MiB in a disk tier alone, beside fio with O_DIRECT"
    return Result(title, "MB/s", samples, ratios)
