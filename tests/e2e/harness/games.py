"""Audit games, solved by kvseal's own code."""

import json
import subprocess
from collections.abc import Sequence
from typing import Any

from harness.paths import KVSEAL
from harness.server import PATIENCE_S

# A budget, and what each target pays unaudited and audited.
Game = tuple[float, Sequence[tuple[float, float]]]


def solve(games: Sequence[Game]) -> list[dict[str, Any]]:
    lines = [json.dumps({"budget": budget, "targets": targets}) for budget, targets in games]
    done = subprocess.run(
        [KVSEAL.with_name("audit_game")],
        input="\n".join(lines),
        stdout=subprocess.PIPE,
        text=True,
        timeout=PATIENCE_S,
        check=True,
    )
    return [json.loads(line) for line in done.stdout.splitlines()]
