"""Prompts of a chosen length, and one streamed chat request with what it revealed."""

import random
import time
from dataclasses import dataclass, field
from typing import Any

import openai

# Each is one token of SmolLM2's vocabulary when it follows a space.
WORDS = """account amount bank board budget case claim client contract cost court credit data debt
fund growth income interest land law loan loss market money notice offer office order owner party
payment plan policy price profit record report risk sale share staff stock tax term trade trust
value work year""".split()


def document(seed: object, tokens: int = 300) -> str:
    """Random words, the same for the same seed. A chat template adds about 30 tokens."""
    return " ".join(random.Random(str(seed)).choices(WORDS, k=tokens))


@dataclass
class Reply:
    text: str = ""
    prompt_tokens: int = 0
    cached_tokens: int = 0
    first_token_s: float = 0.0
    # For each token of the reply, the likeliest candidates and their log-probabilities.
    logprobs: list[dict[str, float]] = field(default_factory=list)


def ask(client: openai.OpenAI, prompt: Any, model: str = "tiny", **options: Any) -> Reply:
    """Sends a text or a list of messages, by default for four greedy tokens. With
    `top_logprobs=N` the reply has log-probabilities. Other options go to the client."""
    messages: Any = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    defaults: dict[str, Any] = {"max_tokens": 4, "temperature": 0}
    if "top_logprobs" in options:
        defaults["logprobs"] = True
    reply = Reply()
    started = time.perf_counter()
    with client.chat.completions.create(
        model=model,
        messages=messages,
        stream=True,
        stream_options={"include_usage": True},
        **(defaults | options),
    ) as stream:
        for chunk in stream:
            for choice in chunk.choices:
                # The first token may be the one that ends the reply, which has no text.
                if (choice.delta.content or choice.finish_reason) and not reply.first_token_s:
                    reply.first_token_s = time.perf_counter() - started
                reply.text += choice.delta.content or ""
                for token in (choice.logprobs and choice.logprobs.content) or []:
                    reply.logprobs.append({top.token: top.logprob for top in token.top_logprobs})
            if chunk.usage:
                details = chunk.usage.prompt_tokens_details
                assert details and details.cached_tokens is not None, "usage lacks cached_tokens"
                reply.prompt_tokens = chunk.usage.prompt_tokens
                reply.cached_tokens = details.cached_tokens
    assert reply.prompt_tokens, "the stream ended without usage"
    return reply


def logprob_gap(one: Reply, other: Reply) -> float:
    """The largest difference for a candidate first token that both name; infinite if none is.
    Later tokens are left out, since a near tie sends two right answers different ways."""
    first, second = one.logprobs[0], other.logprobs[0]
    shared = first.keys() & second.keys()
    return max((abs(first[token] - second[token]) for token in shared), default=float("inf"))


def reused(client: openai.OpenAI, tokens: list[int]) -> int | None:
    """How many tokens of a raw prompt came from the cache."""
    usage = client.completions.create(model="tiny", prompt=tokens, max_tokens=1).usage
    assert usage and usage.prompt_tokens_details
    return usage.prompt_tokens_details.cached_tokens
