"""The audit log as docs/audit.md describes it, to make long logs and to spoil them."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from harness import Kvseal

SEGMENT = 65536


def save(kvseal: Kvseal, name: str, *words: object) -> str:
    """Keeps a command's output as that file, and returns it."""
    text = kvseal.run(*words).stdout
    (kvseal.folder / name).write_text(text)
    return text


def leaf(line: bytes) -> bytes:
    return hashlib.sha256(b"\0" + line).digest()


def append(kvseal: Kvseal, records: Iterable[dict[str, Any]]) -> None:
    """Adds records as if a server had written them just before it was killed. The next command
    that opens the state signs them."""
    kvseal.run("audit", "checkpoint")
    folder = kvseal.state / "audit"
    segments = sorted(folder.glob("*.jsonl"))
    last = segments[-1].read_bytes().splitlines()[-1] if segments else None
    first, previous = (json.loads(last)["seq"] + 1, leaf(last)) if last else (0, bytes(32))
    lines: dict[int, list[bytes]] = {}
    for seq, record in enumerate(records, first):
        opening = json.dumps({"seq": seq} | record, separators=(",", ":"))[:-1].encode()
        line = opening + b',"chain":"%s"}' % leaf(opening + previous)[:8].hex().encode()
        lines.setdefault(seq - seq % SEGMENT, []).append(line + b"\n")
        previous = leaf(line)
    for start, added in lines.items():
        with (folder / f"{start:016}.jsonl").open("ab") as segment:
            segment.writelines(added)
    kvseal.run("audit", "checkpoint")
