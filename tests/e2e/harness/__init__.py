"""Runs real kvseal and llama-server processes for the tests, the demo and the benchmarks."""

from harness.chat import Reply, ask, document, logprob_gap
from harness.kvseal import Kvseal, Settings, model
from harness.llama import ALL_CORES, BareLlama
from harness.paths import KVSEAL, LLAMA_SERVER, ROOT, SHARED_DATA, SMOL, TINY, TOOLS_TEMPLATE
from harness.postgres import Postgres
from harness.server import Response, freeze, is_running, wait_for

__all__ = [
    "ALL_CORES",
    "KVSEAL",
    "LLAMA_SERVER",
    "ROOT",
    "SHARED_DATA",
    "SMOL",
    "TINY",
    "TOOLS_TEMPLATE",
    "BareLlama",
    "Kvseal",
    "Postgres",
    "Reply",
    "Response",
    "Settings",
    "ask",
    "document",
    "freeze",
    "is_running",
    "logprob_gap",
    "model",
    "wait_for",
]
