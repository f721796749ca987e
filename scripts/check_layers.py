"""Checks that includes point down the layout, and that only src/crypto reaches for ciphers."""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# Highest first. Folders of one layer may use each other, but not in a circle.
LAYERS = [
    "cli",
    "admin gateway check",
    "answers backup erase watch report preamble sharing",
    "fleet",
    "engine",
    "offload",
    "identity store audit",
    "keys db config client",
    "http json crypto stats base",
]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer.split()}
OWN_INCLUDE = re.compile(r'\s*#\s*include "(\w+)/')
CIPHER_INCLUDE = re.compile(r"\s*#\s*include <openssl/(aes|cmac|ec|ecdsa|evp|hmac|kdf|rand|sha)\.h")


def problems(source: Path) -> Iterator[str]:
    uses: dict[str, set[str]] = defaultdict(set)
    for path in sorted(source.rglob("*.[ch]")):
        folder = path.relative_to(source).parts[0]
        if folder not in DEPTH:
            yield f"{path}: src/{folder} has no layer; add it to scripts/check_layers.py"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if CIPHER_INCLUDE.match(line) and folder != "crypto":
                yield f"{path}:{number}: only src/crypto may call cipher primitives"
            include = OWN_INCLUDE.match(line)
            if not include or include[1] == folder or include[1] not in DEPTH:
                continue
            if DEPTH[include[1]] < DEPTH[folder]:
                yield f"{path}:{number}: src/{folder} may not use src/{include[1]}, above it"
            else:
                uses[folder].add(include[1])
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield f"these folders use each other in a circle: {', '.join(error.args[1])}"


def main() -> int:
    found = list(problems(Path(__file__).resolve().parents[1] / "src"))
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
