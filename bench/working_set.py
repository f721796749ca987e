"""Throughput when users' documents are ten times what the engine's own cache holds."""

import random
import time
from contextlib import ExitStack
from functools import partial
from itertools import product

import openai

from harness import ALL_CORES, SMOL, BareLlama, Kvseal, ask, document, model
from measure import Ratio, Result, interleave

DOCUMENTS, DOCUMENT_TOKENS, QUESTION_TOKENS = 10, 1000, 12
REPLY_TOKENS = (1, 8)
CONTEXT = 1280  # of the one slot, which so holds one document
MOST_ROUNDS = 3
BARE, DEFAULTS, TUNED = "bare engine", "kvseal", "kvseal with min_batch"


def ask_about(client: openai.OpenAI, user: int, question: object, reply: int = 1) -> None:
    text = f"{document(user, DOCUMENT_TOKENS)}\n{document(question, QUESTION_TOKENS)}?"
    ask(client, text, "smol", max_tokens=reply, extra_body={"ignore_eos": True})


def row(side: str, reply: int) -> str:
    return f"{side}, {reply} out"


def trial(side: str, reply: int, clients: list[openai.OpenAI], number: int) -> dict[str, float]:
    """Users are drawn evenly, and each asks something new about their own document."""
    users = random.Random(number).choices(range(DOCUMENTS), k=DOCUMENTS)
    started = time.perf_counter()
    for turn, user in enumerate(users):
        ask_about(clients[user], user, (number, turn, reply), reply)
    return {row(side, reply): 60 * len(users) / (time.perf_counter() - started)}


def warm_users(stack: ExitStack, min_batch: int) -> list[openai.OpenAI]:
    entry = model(SMOL, ALL_CORES, slots=1, context=CONTEXT, min_batch=min_batch)
    kvseal = stack.enter_context(Kvseal(models=[entry], tiers=None)).start()
    users = [kvseal.user(f"acme/app/user{each}") for each in range(DOCUMENTS)]
    for number, client in enumerate(users):
        ask_about(client, number, "first")
    return users


def run(rounds: int) -> Result:
    with ExitStack() as stack:
        flags = f"--parallel 1 --ctx-size {CONTEXT} --cache-ram 0".split()
        anyone = stack.enter_context(BareLlama()).start(SMOL, *ALL_CORES, *flags).client("any")
        ask_about(anyone, DOCUMENTS - 1, "first")
        sides = {
            BARE: [anyone] * DOCUMENTS,
            DEFAULTS: warm_users(stack, 0),
            TUNED: warm_users(stack, 64),
        }
        cases = product(REPLY_TOKENS, sides)
        samples = interleave(
            min(rounds, MOST_ROUNDS),
            [partial(trial, side, reply, sides[side]) for reply, side in cases],
        )
    ratios = [
        Ratio(row(side, reply), row(BARE, reply), at_least=5 if side == TUNED else None)
        for reply, side in product(REPLY_TOKENS, (DEFAULTS, TUNED))
    ]
    title = f"{DOCUMENTS} documents of {DOCUMENT_TOKENS:,} tokens, and room for one in the engine"
    return Result(title, "requests a minute", samples, ratios, form=".1f")
