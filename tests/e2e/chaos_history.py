"""What clients saw of a fleet, and the oracle that judges it. The oracle knows only the order of
events, so a slow machine changes no verdict."""

import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from steady_load import Answer

# A chat template's opening is the same in every prompt, and shorter than this.
TEXT_IS_WARM = 64


@dataclass(eq=False, kw_only=True)
class Event:
    node: str
    begun: float = field(default_factory=time.monotonic)
    ended: float = math.inf

    def end(self):
        self.ended = time.monotonic()

    def precedes(self, other):
        return self.ended < other.begun

    def overlaps(self, other):
        return not self.precedes(other) and not other.precedes(self)


@dataclass(eq=False, kw_only=True)
class Request(Event):
    scope: str
    key: str = field(repr=False)
    text: int | None  # None: it only shows its key
    answer: Answer = field(default_factory=Answer)

    @property
    def warm(self):
        return self.answer.recalled or self.answer.cached >= TEXT_IS_WARM


@dataclass(eq=False, kw_only=True)
class Act(Event):
    kind: str  # create, revoke or erase
    scope: str
    key: str | None = field(repr=False)  # the one that it makes or ends
    done: bool = False  # acknowledged; one that was not may still take effect
    reply: dict = field(default_factory=dict, repr=False)


@dataclass(eq=False, kw_only=True)
class Fault(Event):
    name: str
    fails_requests: bool = False  # those to its node


class History:
    """Any thread may append."""

    def __init__(self):
        self.requests, self.acts, self.faults = [], [], []

    def acknowledged(self, *kinds):
        return [act for act in self.acts if act.done and act.kind in kinds]

    def judge(self):
        """Gives the violations, and counts of the requests that could have been one."""
        wrong, chances = [], Counter()
        for check in (self._hits, self._keys, self._service):
            for rule, broken, request in check():
                chances[rule, request.node] += 1
                if broken:
                    wrong.append(f"{rule}: {request}")
        return wrong, chances

    def _hits(self):
        """A hit needs an earlier request of its scope, with no whole erasure between the two."""
        chats = [each for each in self.requests if each.text is not None]
        by_scope, by_text = defaultdict(list), defaultdict(list)
        for each in chats:
            by_scope[each.scope].append(each)
            by_text[each.text].append(each)
        for read in (each for each in chats if each.answer.status == 200):
            erasures = [
                act
                for act in self.acknowledged("erase")
                if act.scope == read.scope and act.precedes(read)
            ]
            earlier = [w for w in by_scope[read.scope] if w is not read and not read.precedes(w)]
            living = [w for w in earlier if not any(w.precedes(act) for act in erasures)]
            if any(w.text == read.text for w in living):
                continue
            # With nothing of its scope left, not even the template may be warm.
            hit = read.warm or (not living and read.answer.cached > 0)
            hot = {w.scope for w in by_text[read.text] if w.warm and w.precedes(read)}
            if read.scope in hot:
                yield "read after a certificate", hit, read
            elif hot or hit:
                yield "hit across scopes", hit, read

    def _heard(self, act, use):
        """A node without its lease may not have heard of an act, but then it serves uncached. So
        one that has served a hit since has heard."""
        return any(
            each.node == use.node and act.precedes(each) and each.precedes(use) and each.warm
            for each in self.requests
        )

    def _keys(self):
        by_key = defaultdict(list)
        for each in self.requests:
            by_key[each.key].append(each)
        for act in self.acknowledged("create"):
            endings = [a for a in self.acts if a.key == act.key and a.kind != "create"]
            for use in by_key[act.key]:
                if all(use.precedes(ending) for ending in endings) and self._heard(act, use):
                    yield "credential lost", use.answer.status == 401, use
        for act in self.acknowledged("revoke", "erase"):
            uses = [use for use in by_key[act.key] if act.precedes(use)]
            for use in uses:
                refusals = [u for u in uses if u.node == use.node and u.answer.status == 401]
                if use.warm or self._heard(act, use) or any(u.precedes(use) for u in refusals):
                    yield "revoked key back", use.answer.status == 200, use

    def _service(self):
        """Only the death of its node may fail a request, or an erasure of its scope cancel it."""
        outages = [fault for fault in self.faults if fault.fails_requests]
        erasures = [act for act in self.acts if act.kind == "erase"]
        for each in self.requests:
            cancelled = "scope_erased" in each.answer.problem and any(
                act.scope == each.scope and not each.precedes(act) and not self._heard(act, each)
                for act in erasures
            )
            lost = any(fault.node == each.node and fault.overlaps(each) for fault in outages)
            if each.ended < math.inf and not cancelled and not lost:
                yield "request failed", each.answer.status not in (200, 401), each
