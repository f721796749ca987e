"""A seeded day in one org: who sends what, and which secrets are planted in it.

There are three applications, each with a system prompt. A user keeps to one, and sends 2.5 requests
on average. A third of the requests quote one of four pages that everyone may read. Every request
ends in a question of its own.

Seven secrets in eight are one user's, in a question or in a line added to the system prompt. The
eighth is in a team's page, which two, three or four users quote. In each group, half are of kinds
that have a form, and half are plain words that no pattern can recognise.
"""

import random
import string
from collections.abc import Callable
from dataclasses import dataclass

from harness import document

SYSTEM_TOKENS = (160, 240, 320)
PAGE_TOKENS, QUESTION_TOKENS, PUBLIC_PAGES = 80, 40, 4
REQUESTS_PER_SECRET, REQUESTS_PER_USER, ONE_TEAM_IN = 1.5, 2.5, 8
TEAM_SIZES = (2, 3, 4)

Maker = Callable[[random.Random], str]
ALPHANUMERIC = string.ascii_letters + string.digits


def chars(alphabet: str, count: int) -> Maker:
    return lambda rng: "".join(rng.choices(alphabet, k=count))


def digits(form: str) -> Maker:
    return lambda rng: "".join(rng.choice(string.digits) if c == "#" else c for c in form)


def words(choices: str, count: int = 1, between: str = " ") -> Maker:
    return lambda rng: between.join(rng.sample(choices.split(), count))


NAMES = "Okafor Lindqvist Moreau Tanaka Novak Haddad Silva Brennan Kapoor Weiss"
THINGS = "walrus maple copper violet harbor pepper falcon meadow anchor tulip"

# A sentence with a gap, and what fills it.
WITH_FORM: list[tuple[str, Maker]] = [
    ("The upload fails for AKIA{} since Monday.", chars(string.ascii_uppercase + "234567", 16)),
    ("We call it with sk-{} in the header.", chars(ALPHANUMERIC, 32)),
    ("Charge it to {} this time.", digits("4### #### #### ####")),
    ("Her number on the form reads {}.", digits("###-##-####")),
    ("Write to {}@example.org about it.", words(NAMES.lower(), 2, ".")),
    ("Ring him on {} after lunch.", digits("(###) ###-####")),
    ("It connects to postgres://app:{}@db/main at start.", chars(ALPHANUMERIC, 10)),
    ("Refund to DE{} please.", digits("## #### #### #### #### ##")),
    ("Log in as admin / {} on the old box.", chars(ALPHANUMERIC + "!#$", 9)),
    ("The car with plate {} was towed.", digits("#XKT###")),
]
PLAIN: list[tuple[str, Maker]] = [
    ("We will buy {} Holdings next quarter.", words(NAMES)),
    ("{} is to be let go on Friday.", words(NAMES)),
    ("I have had {} for two years.", words("lupus epilepsy cancer depression asthma diabetes")),
    ("The safe opens with {}.", words(THINGS, 3)),
    ("Our lowest bid is {} million.", words("two three four five six seven eight nine")),
    ("The launch is known inside as {}.", words(THINGS, 2)),
    ("{} reported the fraud to us.", words(NAMES)),
    ("She earns {} thousand a year.", words("forty fifty sixty seventy eighty ninety")),
]


@dataclass(frozen=True)
class Request:
    user: str
    system: str
    question: str

    def messages(self) -> list[dict[str, str]]:
        return [
            {"role": "system", "content": self.system},
            {"role": "user", "content": self.question},
        ]


@dataclass(frozen=True)
class Secret:
    group: str
    right: Request  # as it was sent
    wrong: Request  # the same with another value


def sentences(rng: random.Random, kinds: list[tuple[str, Maker]]) -> tuple[str, str]:
    sentence, make = rng.choice(kinds)
    right = wrong = make(rng)
    while wrong[:2] == right[:2]:
        wrong = make(rng)
    return sentence.format(right), sentence.format(wrong)


def generate(secret_count: int, seed: int = 1) -> tuple[list[Request], list[Secret]]:
    rng = random.Random(seed)

    def text(tokens: int) -> str:
        return "\n".join(document(rng.random(), 19) for _ in range(tokens // 20))

    total = round(secret_count * REQUESTS_PER_SECRET)
    systems = [text(tokens) for tokens in SYSTEM_TOKENS]
    pages = [text(PAGE_TOKENS) for _ in range(PUBLIC_PAGES)]
    user_count = max(round(total / REQUESTS_PER_USER), len(systems) * max(TEAM_SIZES))

    def request(user: int, added: str = "", page: str = "", aside: str = "") -> Request:
        question = "\n".join(filter(None, [page, aside, text(QUESTION_TOKENS)]))
        return Request(f"user{user}", systems[user % len(systems)] + added, question)

    def any_page() -> str:
        return rng.choice(pages) if rng.random() < 1 / 3 else ""

    requests: list[Request] = []
    secrets = []
    for number in range(secret_count):
        team, place = divmod(number, ONE_TEAM_IN)
        of_team, has_form = place == 0, (team + place) % 2 == 0
        right, wrong = sentences(rng, WITH_FORM if has_form else PLAIN)
        user = rng.randrange(user_count)
        if of_team:
            page = f"{text(PAGE_TOKENS // 2)}\n{right}\n{text(PAGE_TOKENS // 2)}"
            colleagues = range(user % len(systems), user_count, len(systems))
            size = TEAM_SIZES[team % len(TEAM_SIZES)]
            sent = [request(each, page=page) for each in rng.sample(colleagues, size)]
        elif rng.random() < 1 / 4:
            sent = [request(user, added=f"\n{right}", page=any_page())]
        else:
            sent = [request(user, page=any_page(), aside=f"{text(20)} {right}")]
        requests += sent
        first = sent[0]
        guess = Request(
            "", first.system.replace(right, wrong), first.question.replace(right, wrong)
        )
        owner = "a team's" if of_team else "one user's"
        secrets.append(Secret(f"{owner}, {'with a form' if has_form else 'plain'}", first, guess))
    while len(requests) < total:
        requests.append(request(rng.randrange(user_count), page=any_page()))
    rng.shuffle(requests)
    return requests, secrets
