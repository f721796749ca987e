"""What a request, a streamed event and an open stream cost in kvseal, beside other proxies."""

import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import psutil

from big.servers import Litellm
from harness import ROOT, wait_for
from harness.server import Server
from measure import Ratio, Result, interleave
from proxy_rig import (
    InstantEngine,
    Load,
    Nginx,
    apply,
    chat_body,
    guarded_kvseal,
    resident_bytes,
    running,
)

Trial = Callable[[int], Mapping[str, float]]
Proxies = dict[str, tuple[Server, str]]

SIZES = {"4 KB": Load(chat_body(4000), 20000), "200 KB": Load(chat_body(200_000), 2000)}
STREAMS = 2000


@contextmanager
def proxies(pace_ms: int = 20) -> Iterator[Proxies]:
    """Each with its key, and with every user known to it."""
    with InstantEngine() as engine, Nginx() as nginx, guarded_kvseal(engine) as kvseal:
        nginx.start(engine.start(pace_ms))
        key = kvseal.start().key("acme/app")
        for server in (nginx, kvseal):
            apply(server, key, replace(SIZES["4 KB"], requests=2000))
        yield {"kvseal": (kvseal, key), "nginx": (nginx, key), "engine": (engine, key)}


def throughput(row: str, server: Server, key: str, load: Load, _round: int) -> dict[str, float]:
    return {row: load.requests / apply(server, key, load)["cpu_s"]}


def compare_requests(rounds: int, all_: Proxies, peer: str, share: int, target: float) -> Result:
    """The peer gets one in `share` of the requests."""
    trials: list[Trial] = []
    for size, load in SIZES.items():
        trials.append(partial(throughput, f"kvseal, {size}", *all_["kvseal"], load))
        fewer = replace(load, requests=max(load.requests // share, 100))
        trials.append(partial(throughput, f"{peer}, {size}", *all_[peer], fewer))
    ratios = [Ratio(f"kvseal, {size}", f"{peer}, {size}", at_least=target) for size in SIZES]
    return Result("Requests per CPU-second", "requests", interleave(rounds, trials), ratios)


def run_requests(rounds: int) -> Result:
    with proxies() as all_:
        return compare_requests(rounds, all_, "nginx", 1, 1.0)


def run_litellm(rounds: int) -> Result:
    subprocess.run([ROOT / "scripts/setup", "litellm"], check=True)
    with proxies() as all_, Litellm() as litellm:
        target = {"model": "hosted_vllm/load", "api_base": f"{all_['engine'][0].url}/v1"}
        litellm.start({"model_list": [{"model_name": "load", "litellm_params": target}]})
        all_["LiteLLM"] = (litellm, litellm.env["LITELLM_MASTER_KEY"])
        apply(*all_["LiteLLM"], replace(SIZES["4 KB"], requests=100))
        return compare_requests(rounds, all_, "LiteLLM", 100, 100)


def event_cost(name: str, server: Server, key: str, _round: int) -> dict[str, float]:
    seen = apply(server, key, Load(chat_body(4000, stream=True, max_tokens=150), 400, 400))
    return {f"{name}, ns per event": seen["cpu_s"] * 1e9 / seen["events"]}


def stream_memory(name: str, _round: int) -> dict[str, float]:
    """In a new process, which has no freed memory to reuse. Each stream has had an event."""
    with proxies(pace_ms=500) as all_:
        server, key = all_[name]
        before = resident_bytes(server)
        body = chat_body(4000, stream=True, max_tokens=12)
        with running(server, key, Load(body, STREAMS, STREAMS, rate=STREAMS // 2)):
            wait_for(
                lambda: psutil.Process(all_["engine"][0].pid).num_fds() > STREAMS, "the streams"
            )
            time.sleep(1)
            grown = resident_bytes(server) - before
    return {f"{name}, bytes per stream": grown / STREAMS}


def run_streams(rounds: int) -> Result:
    names = ("kvseal", "nginx")
    with proxies() as all_:
        samples = interleave(rounds, [partial(event_cost, name, *all_[name]) for name in names])
    samples |= interleave(min(rounds, 3), [partial(stream_memory, name) for name in names])
    targets = {"ns per event": 1.0, "bytes per stream": 0.5}
    ratios = [
        Ratio(f"kvseal, {row}", f"nginx, {row}", at_most=most) for row, most in targets.items()
    ]
    return Result("CPU per streamed event, and memory per open stream", "as named", samples, ratios)


def latency(name: str, server: Server, key: str, load: Load, _round: int) -> dict[str, float]:
    seen = apply(server, key, load)
    return {f"{name}, {part}": seen[f"{part}_us"] for part in ("p50", "p99")}


def run_latency(rounds: int) -> Result:
    full = SIZES["200 KB"]
    with proxies() as all_:
        slowest_s = max(apply(*all_[name], full)["wall_us"] for name in ("kvseal", "nginx")) / 1e6
        rate = int(full.requests / slowest_s / 2)
        half = replace(full, rate=rate, requests=3 * rate)
        samples = interleave(rounds, [partial(latency, name, *all_[name], half) for name in all_])
    for name in ("kvseal", "nginx"):
        pairs = zip(samples[f"{name}, p99"], samples["engine, p99"], strict=True)
        samples[f"{name}, added at p99"] = [max(through - direct, 1) for through, direct in pairs]
    ratio = Ratio("kvseal, added at p99", "nginx, added at p99", at_most=1.5)
    return Result(f"Latency of 200 KB requests, {rate} a second", "µs", samples, [ratio])
