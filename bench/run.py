"""Measures kvseal beside what it should be compared with, and says whether each target is met."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ablation
import audit_plan
import charts
import first_token
import growth
import no_reuse
import offload
import preamble
import proxy
import responses
import sessions
import sharing
import soak
import store_costs
import store_speed
import traces
import vllm_connector
import watch
import working_set
from measure import Ratio, Result, describe_machine

BENCHMARKS: dict[str, Callable[[int], Result]] = {
    "requests": proxy.run_requests,
    "streams": proxy.run_streams,
    "latency": proxy.run_latency,
    "first-token": first_token.run,
    "long-prompt": first_token.run_long,
    "no-reuse": no_reuse.run_llama,
    "working-set": working_set.run,
    "growth": growth.run,
    "salt": store_costs.run_salt,
    "memory-tier": store_speed.run_memory,
    "disk-tier": store_speed.run_disk,
    "store-scale": store_costs.run_scale,
    "traces": traces.run,
    "offload": offload.run,
    "preamble": preamble.run_llama,
    "sessions": sessions.run,
    "sharing": sharing.run,
    "responses": responses.run,
    "watch": watch.run,
    "audit-plan": audit_plan.run,
    "ablation": ablation.run_real,
    "ablation-simulated": ablation.run_simulated,
}
# These install a big server or take long, so they run only when named.
NAMED_ONLY: dict[str, Callable[[int], Result]] = {
    "requests-litellm": proxy.run_litellm,
    "no-reuse-vllm": no_reuse.run_vllm,
    "soak": soak.run,
    "vllm-connector": vllm_connector.run,
    "preamble-vllm": preamble.run_vllm,
}


def restore(saved: dict[str, Any]) -> Result:
    """As much of a saved result as the charts need."""
    ratios = [Ratio(**each) for each in saved["ratios"]]
    return Result(saved["title"], saved["unit"], saved["samples"], ratios)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    known = BENCHMARKS | NAMED_ONLY
    parser.add_argument(
        "--only", choices=known, action="append", help=f"default: all but {', '.join(NAMED_ONLY)}"
    )
    parser.add_argument("--rounds", type=int, default=8, help="default: %(default)s")
    parser.add_argument(
        "--output",
        type=Path,
        default="build/bench.json",
        help="every sample; other benchmarks' results stay in it, and the charts go beside it",
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    machine = describe_machine()
    print(machine)
    output, all_met = arguments.output, True
    saved = json.loads(output.read_text())["results"] if output.exists() else {}
    for name in arguments.only or BENCHMARKS:
        result = known[name](arguments.rounds)
        print(f"\n{result.markdown()}", flush=True)
        all_met &= result.met()
        saved[name] = asdict(result)
        output.write_text(json.dumps({"machine": machine, "results": saved}, indent=1))
    charts.draw({name: restore(saved[name]) for name in known if name in saved}, output.parent)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
