"""How often the semantic response cache answers a question that is not the same, and how many
paraphrases it finds. The pairs and their labels are model-written."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from harness import ROOT, Kvseal, model, wait_for
from measure import Result

PAIRS = Path(__file__).with_name("question_pairs.jsonl")
THRESHOLD = 0.8  # the default of cache.similarity
DIFFERENT = ("name", "number", "negation")
LOOKUP_S = 3  # after which kvseal gives a lookup up
ATTEMPTS = 5


def is_hit(kvseal: Kvseal, key: str, user: str, question: str) -> bool:
    turns = [{"role": "user", "content": question}]
    body = {"model": "tiny", "temperature": 0, "max_tokens": 1, "messages": turns}
    started = time.monotonic()
    reply = kvseal.request("POST", "/v1/chat/completions", body, key, {"X-Kvseal-User": user})
    mark = reply.headers["X-Kvseal-Cache"]
    if mark not in ("hit", "miss"):
        raise RuntimeError(f"the cache did not take the request: {reply.body!r}")
    if mark == "miss" and time.monotonic() - started >= LOOKUP_S:
        raise TimeoutError
    return mark == "hit"


def try_pair(kvseal: Kvseal, key: str, name: str, first: str, second: str) -> list[bool]:
    """Whether there is a hit for `first` with a space added, which shows that it is in the semantic
    index; for `second`; and for a stranger who repeats `first`. A slow miss proves nothing."""
    for attempt in range(ATTEMPTS):
        owner, stranger = f"owner {name} {attempt}", f"stranger {name} {attempt}"
        asks = [(owner, first), (owner, first + " "), (owner, second), (stranger, first)]
        with suppress(TimeoutError):
            return [is_hit(kvseal, key, user, text) for user, text in asks][1:]
    raise RuntimeError("lookups keep running out of time; use a machine with less load")


def outcomes(kvseal: Kvseal, key: str) -> Iterator[tuple[str, bool]]:
    client = kvseal.client(key)
    for number, line in enumerate(PAIRS.read_text().splitlines()):
        pair = json.loads(line)
        texts = [pair["first"], pair["second"]]
        indexed, hit, leaked = try_pair(kvseal, key, str(number), *texts)
        yield "first questions that enter the semantic index", indexed
        if hit == (pair["differs"] != "nothing"):
            print("false hit:" if hit else "not found:", *texts, sep="\t", file=sys.stderr)
        yield f"{pair['differs']}: hits", hit
        if pair["differs"] in DIFFERENT:
            yield "name, number or negation: hits", hit
        yield "another user, word for word: hits", leaked
        a, b = (
            item.embedding for item in client.embeddings.create(model="minilm", input=texts).data
        )
        yield f"{pair['differs']}: by the cosine alone", bool(np.dot(a, b) >= THRESHOLD)


def run(_rounds: int) -> Result:
    embeddings = model(ROOT / ".deps/models/minilm.gguf", ["--embeddings"], context=512)
    cache = {"reuse": "project", "responses": "semantic", "embeddings_model": "minilm"}
    rows: dict[str, list[bool]] = defaultdict(list)
    with Kvseal(models=[model(), embeddings], cache=cache) as kvseal:
        key = kvseal.start().key("acme/app")
        wait_for(lambda: "pending" not in kvseal.run("status", "--json").stdout, "the proofs")
        wait_for(
            lambda: all(each["replicas"][0]["up"] for each in kvseal.json("status")["models"]),
            "both models",
        )
        for row, hit in outcomes(kvseal, key):
            rows[row].append(hit)
    named = {row: f"{row} ({sum(hits)} of {len(hits)})" for row, hits in rows.items()}
    return Result(
        "Pairs of questions that the semantic response cache takes for the same, by what differs",
        "%",
        {named[row]: [100 * float(np.mean(rows[row]))] for row in sorted(rows)},
        [],
        ceilings={named["another user, word for word: hits"]: 0},
        form=".1f",
    )
