"""Throughput when users' documents are ten times what the engine's own cache holds."""

import random
import time
from functools import partial

import openai

from harness import ALL_CORES, SMOL, BareLlama, Kvseal, ask, document, model
from measure import Ratio, Result, interleave

DOCUMENTS, DOCUMENT_TOKENS, QUESTION_TOKENS, REPLY_TOKENS = 10, 1000, 12, 8
CONTEXT = 1280  # of the one slot, which so holds one document
MOST_ROUNDS = 3


def ask_about(client: openai.OpenAI, user: int, question: object) -> None:
    text = f"{document(user, DOCUMENT_TOKENS)}\n{document(question, QUESTION_TOKENS)}?"
    ask(client, text, "smol", max_tokens=REPLY_TOKENS, extra_body={"ignore_eos": True})


def trial(row: str, clients: list[openai.OpenAI], number: int) -> dict[str, float]:
    """Users are drawn evenly, and each asks something new about their own document."""
    users = random.Random(number).choices(range(DOCUMENTS), k=DOCUMENTS)
    started = time.perf_counter()
    for turn, user in enumerate(users):
        ask_about(clients[user], user, (number, turn))
    return {row: 60 * len(users) / (time.perf_counter() - started)}


def run(rounds: int) -> Result:
    models = [model(SMOL, ALL_CORES, slots=1, context=CONTEXT)]
    with BareLlama() as bare, Kvseal(models=models, tiers=None) as kvseal:
        bare.start(SMOL, *ALL_CORES, *f"--parallel 1 --ctx-size {CONTEXT} --cache-ram 0".split())
        kvseal.start()
        users = [kvseal.user(f"acme/app/user{each}") for each in range(DOCUMENTS)]
        for number, client in enumerate(users):
            ask_about(client, number, "first")
        strangers = [bare.client("any")] * DOCUMENTS
        ask_about(strangers[0], DOCUMENTS - 1, "first")
        trials = [partial(trial, "kvseal", users), partial(trial, "bare engine", strangers)]
        samples = interleave(min(rounds, MOST_ROUNDS), list(trials))
    title = f"{DOCUMENTS} documents of {DOCUMENT_TOKENS:,} tokens, and room for one in the engine"
    return Result(
        title,
        "requests a minute",
        samples,
        [Ratio("kvseal", "bare engine", at_least=5)],
        form=".1f",
    )
