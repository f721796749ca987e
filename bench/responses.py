"""How often the semantic response cache answers a question that is not the same, and how many
paraphrases it finds. The pairs and their labels are model-written."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness import ROOT, Kvseal, model, wait_for
from measure import Result

PAIRS = Path(__file__).with_name("question_pairs.jsonl")
THRESHOLD = 0.8  # the default of cache.similarity
DIFFERENT = ("name", "number", "negation")


def is_hit(kvseal: Kvseal, key: str, user: str, question: str) -> bool:
    turns = [{"role": "user", "content": question}]
    body = {"model": "tiny", "temperature": 0, "max_tokens": 1, "messages": turns}
    reply = kvseal.request("POST", "/v1/chat/completions", body, key, {"X-Kvseal-User": user})
    mark = reply.headers["X-Kvseal-Cache"]
    if mark not in ("hit", "miss"):
        raise RuntimeError(f"the cache did not take the request: {reply.body!r}")
    return mark == "hit"


def outcomes(kvseal: Kvseal, key: str) -> Iterator[tuple[str, bool]]:
    """Each pair has a user of its own, and a stranger who repeats its first question."""
    client = kvseal.client(key)
    for number, line in enumerate(PAIRS.read_text().splitlines()):
        pair = json.loads(line)
        texts = [pair["first"], pair["second"]]
        is_hit(kvseal, key, f"owner {number}", texts[0])
        hit = is_hit(kvseal, key, f"owner {number}", texts[1])
        yield f"{pair['differs']}: hits", hit
        if pair["differs"] in DIFFERENT:
            yield "name, number or negation: hits", hit
        yield "another user, word for word: hits", is_hit(kvseal, key, f"other {number}", texts[0])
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
