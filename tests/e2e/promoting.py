"""An org that shares selectively, and a kvseal whose checks can be waited for."""

import base64
import itertools
import json
import re
from functools import cached_property
from typing import Any

import openai

from admin_port import KvsealWithAdmin
from harness import Reply, ask, document, wait_for

BLOCK = 32
Messages = list[dict[str, Any]]
strangers = itertools.count()


class SharingKvseal(KvsealWithAdmin):
    @cached_property
    def auditor(self) -> str:
        return self.make_key("--role", "auditor")

    def metric(self, name: str, **labels: str) -> int:
        """The sum of the samples that have those labels."""
        page = self.admin.request("GET", "/metrics", key=self.auditor).body.decode()
        samples = re.findall(rf"^kvseal_{name}(\{{.*\}})? (\d+)$", page, re.MULTILINE)
        assert samples, f"there is no metric {name}"
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(int(value) for have, value in samples if all(each in have for each in wanted))

    def settle(self) -> None:
        wait_for(lambda: not self.metric("sharing_waiting"), "the checks to end")

    def erase(self, scope: str) -> dict[str, str]:
        """What the certificate says of each place."""
        path = self.folder / f"certificate{next(strangers)}"
        self.run("erase", scope, "--yes", "-o", path)
        claims = json.loads(base64.urlsafe_b64decode(path.read_text().split(".")[1] + "=="))
        return {each["name"]: each["status"] for each in claims["erasure"]["places"]}


def system(text: str, private: object = None) -> Messages:
    """The question after it is one that nobody else asks, unless `private` names it."""
    question = f"{private or next(strangers)} {document(private, 40)}"
    return [{"role": "system", "content": text}, {"role": "user", "content": question}]


def chat(client: openai.OpenAI, messages: Messages, **options: Any) -> Reply:
    return ask(client, messages, max_tokens=1, **options)


def fact(kvseal: SharingKvseal, org: str, name: str) -> Any:
    path = kvseal.folder / f"report{next(strangers)}.json"
    kvseal.run("report", org, "-o", path)
    sections = json.loads(path.read_text())["sections"]
    return next((it for each in sections for it in each["facts"] if it["id"] == name), None)


class Org:
    """Its project `app` names its users."""

    def __init__(self, kvseal: SharingKvseal, name: str, opt_in: bool = True) -> None:
        self.kvseal, self.name = kvseal, name
        self.client = kvseal.user(f"{name}/app")
        if opt_in:
            kvseal.run("policy", "set", name, "sharing=selective")

    def user(self, name: str | None = None) -> openai.OpenAI:
        """By default, a new one."""
        headers = {"X-Kvseal-User": name or f"stranger{next(strangers)}"}
        return self.client.with_options(default_headers=headers)

    def send(self, messages: Messages, user: str | None = None, **options: Any) -> Reply:
        """Returns once the prompt has been checked."""
        reply = chat(self.user(user), messages, **options)
        self.kvseal.settle()
        return reply

    def probe(self, messages: Messages, **options: Any) -> int:
        """What a new user finds cached."""
        return self.send(messages, **options).cached_tokens

    def spread(self, messages: Messages, users: int = 3, **options: Any) -> int:
        """The same, after that many others have sent all but the last message's end."""
        last = messages[-1]

        def own() -> Messages:
            return [*messages[:-1], last | {"content": f"{next(strangers)} {last['content']}"}]

        for _ in range(users):
            self.send(own(), **options)
        return self.probe(own(), **options)
