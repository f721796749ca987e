"""Sealed put and get rates through the client library on each tier, beside the bare cipher."""

import ctypes
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from harness import Kvseal, Settings
from harness.tiers import S3, Valkey
from kvseal import Client
from measure import Ratio, Result, interleave
from offload_rig import Rig, rig_for

BLOCK = 2 << 20
COUNT = 64
RAW = "AES-256-GCM alone"


def rate(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return BLOCK * COUNT / (time.perf_counter() - started) / 1e6


def encrypt(source: bytes, passes: int = 1) -> float:
    """MB per CPU-second, by the OpenSSL that kvseal links, into one block's room."""
    ssl = ctypes.CDLL("libcrypto.so.3")
    ssl.EVP_CIPHER_CTX_new.restype = ssl.EVP_aes_256_gcm.restype = ctypes.c_void_p
    context = ctypes.c_void_p(ssl.EVP_CIPHER_CTX_new())
    cipher = ctypes.c_void_p(ssl.EVP_aes_256_gcm())
    out, length = ctypes.create_string_buffer(BLOCK), ctypes.byref(ctypes.c_int())
    start = ctypes.cast(ctypes.c_char_p(source), ctypes.c_void_p).value or 0

    def work() -> None:
        for at in range(start, start + len(source), BLOCK):
            if not (
                ssl.EVP_EncryptInit_ex(context, cipher, None, os.urandom(32), os.urandom(12))
                and ssl.EVP_EncryptUpdate(context, out, length, ctypes.c_void_p(at), BLOCK)
                and ssl.EVP_EncryptFinal_ex(context, out, length)
            ):
                raise RuntimeError("OpenSSL could not encrypt")

    try:
        started = time.thread_time()
        for _ in range(passes):
            work()
        return passes * len(source) / (time.thread_time() - started) / 1e6
    finally:
        ssl.EVP_CIPHER_CTX_free(context)


def disk_for(rounds: int, blocks: int) -> Settings:
    """With room for all rounds, so that it evicts no block before that is read."""
    return {"type": "disk", "size": f"{max((rounds + 2) * blocks * BLOCK >> 20, 1024)}MiB"}


def move(name: str, rig: Rig, client: Client, source: bytes, number: int) -> dict[str, float]:
    keys = [f"{number}/{index}".encode() for index in range(COUNT)]
    returned = bytearray(b"\1") * len(source)

    def fill(run: range, view: memoryview) -> None:
        view[:] = memoryview(source)[run.start * BLOCK : run.stop * BLOCK]

    def take(run: range, view: memoryview) -> None:
        memoryview(returned)[run.start * BLOCK : run.stop * BLOCK] = view

    with rig.request(rig.kvseal.key("bench/p/u")) as salt:
        put = rate(lambda: client.put(salt, keys, BLOCK, fill, layout="bench", timeout=60))
        get = rate(lambda: client.get(salt, keys, BLOCK, take, layout="bench", timeout=60))
    if returned != source:
        raise RuntimeError(f"the {name} tier did not return every block")
    return {f"{name}, put": put, f"{name}, get": get}


def run(rounds: int) -> Result:
    source = os.urandom(BLOCK * COUNT)
    with ExitStack() as stack:
        tiers: list[Settings] = [
            {"type": "memory", "size": "512MiB"},
            disk_for(rounds, COUNT),
            stack.enter_context(Valkey()).start().tier(size="512MiB"),
            stack.enter_context(S3()).start().tier(),
        ]
        trials: list[Callable[[int], dict[str, float]]] = [lambda _: {RAW: encrypt(source)}]
        for tier in tiers:
            rig = rig_for(stack, lambda **given: stack.enter_context(Kvseal(**given)), tiers=[tier])
            client = stack.enter_context(closing(Client(rig.socket)))
            trials.append(partial(move, tier["type"], rig, client, source))
            trials[-1](-1)  # not counted: it touches the buffers for the first time
        samples = interleave(rounds, list(trials))
    title = f"Offload of {COUNT} blocks of 2 MiB through the Python client, on one connection"
    return Result(title, "MB/s", samples, [Ratio(row, RAW) for row in samples if row != RAW])
