"""Tenants and administrators of a fleet, who note all that they do in a history."""

import http.client
import itertools
import json
import random
import re
import socket
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial

from chaos_history import Act, History, Request
from harness import document, wait_for
from harness.server import PATIENCE_S
from steady_load import Answer, read_chat, send_chat

PROJECTS = ("acme/app", "acme/lab", "bolt/app")
BROKEN = (OSError, http.client.HTTPException)
# Only for want of a lease, the key tree or the database; a tier's fault must stop no erasure.
LEFT_TO_THE_FLEET = re.compile(r"cert get (\w+).*(lease|another node|key tree|PostgreSQL)")


def admin(node, path, body=None):
    """(status, reply) from the node's own socket. A command would run even with the node dead."""
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(PATIENCE_S)
        try:
            connection.sock.connect(str(node.state / "admin.sock"))
            connection.request("GET" if body is None else "POST", path, body and json.dumps(body))
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())
        except BROKEN as error:
            return 0, {"error": {"message": repr(error)}}


def collect_certificate(node, act):
    """An erasure whose error names a certificate counts as acknowledged once that is there."""
    named = not act.done and LEFT_TO_THE_FLEET.search(act.reply["error"]["message"])
    if named:
        status, kept = admin(node, "/v1/certificates/get", {"id": named[1]})
        if status == 200:
            act.end()
            act.reply, act.done = {"id": named[1], "certificate": kept["certificate"]}, True


@dataclass
class User:
    """All users send the same texts. An erasure ends `key`; the project's key outlives it."""

    scope: str
    key: str
    texts: itertools.count = field(default_factory=itertools.count)
    warm: dict = field(default_factory=dict)  # by node: a text that was a hit there
    spare: int | None = None  # a text that is sent again only when all is over


class Clients:
    def __init__(self, nodes):
        self.nodes, self.history = nodes, History()
        self.reachable = list(nodes)  # where the administrator in the background works
        self.users = []
        self._numbers, self._random = itertools.count(), random.Random(8)
        self._project_keys = {project: nodes[0].key(project) for project in PROJECTS}
        self.residents = [self.enrol(node) for node in nodes]

    def act(self, node, kind, scope, key=None):
        act = Act(node=node.name, kind=kind, scope=scope, key=key)
        self.history.acts.append(act)
        path = "/v1/erase" if kind == "erase" else f"/v1/keys/{kind}"
        status, act.reply = admin(
            node, path, {"key": key} if kind == "revoke" else {"scope": scope}
        )
        act.end()
        act.done, act.key = status == 200, key or act.reply.get("key")
        return act

    def insist(self, node, *what):
        """On a busy machine a node can lose its lease by chance. It then refuses, or leaves an
        erasure for the fleet to finish."""
        tries = []

        def acknowledged():
            tries.append(self.act(node, *what))
            for act in tries:
                collect_certificate(node, act)
            return next((act for act in tries if act.done), None)

        return wait_for(acknowledged, f"{what[:2]}")

    def enrol(self, node, insist=True):
        """A new user, with a namesake in each other project."""
        number, project = divmod(next(self._numbers), len(PROJECTS))
        act = (self.insist if insist else self.act)(
            node, "create", f"{PROJECTS[project]}/u{number}"
        )
        if not act.done:
            return None
        self.users.append(user := User(act.scope, act.key))
        return user

    def begin_chat(self, node, user, text, own_key=False, recall=True):
        """Sends the request, and gives a function that waits for its answer."""
        project, name = user.scope.rsplit("/", 1)
        key = user.key if own_key else self._project_keys[project]
        request = Request(node=node.name, scope=user.scope, key=key, text=text)
        self.history.requests.append(request)
        headers = {"X-Kvseal-User": name} | ({} if recall else {"Cache-Control": "no-cache"})
        turns = [{"role": "user", "content": document(text, 80)}]
        connection = http.client.HTTPConnection("127.0.0.1", node.port, timeout=PATIENCE_S)
        with suppress(*BROKEN):
            send_chat(connection, key, turns, headers, stream=self._random.random() < 0.5)

        def finish():
            with closing(connection):
                try:
                    request.answer = read_chat(connection) if connection.sock else Answer()
                except BROKEN as error:
                    request.answer = Answer(problem=repr(error))
            request.end()
            return request

        return finish

    def chat(self, *what, **how):
        return self.begin_chat(*what, **how)()

    def show_key(self, node, user):
        request = Request(node=node.name, scope=user.scope, key=user.key, text=None)
        self.history.requests.append(request)
        with suppress(*BROKEN):
            request.answer = Answer(node.request("GET", "/v1/models", key=user.key).status)
        request.end()
        return request.answer.status

    def warm_up(self, user):
        """Waits until each node serves, from both caches, a text that another node stored."""
        cold = dict(zip(self.nodes, self.nodes[1:] + self.nodes[:1], strict=True))
        pauses = (min(0.2 * 2**tries, 3) for tries in itertools.count())

        def all_moved():
            for reader, writer in cold.items():
                user.warm[reader] = next(user.texts)
                self.chat(writer, user, user.warm[reader])
            time.sleep(next(pauses))  # for the saves: a second look would find the reader's own
            for reader in list(cold):
                look = partial(self.chat, reader, user, user.warm[reader])
                if look(recall=False).warm and look().answer.recalled:
                    del cold[reader]
            return not cold

        wait_for(all_moved, "hits on every node of what another stored")
        user.spare = next(user.texts)
        wait_for(lambda: self.chat(self.nodes[0], user, user.spare).warm, "a hit")
        return user

    def begin_probes(self, user, own_key=False):
        """Sends each node the text that was warm there."""
        return {n: self.begin_chat(n, user, text, own_key) for n, text in user.warm.items()}

    def probe(self, user, own_key=False):
        for finish in self.begin_probes(user, own_key).values():
            finish()

    def visit(self, node):
        """A step of the load on one node: a resident's request, and a look at a recent key."""
        pick = self._random.choice
        self.chat(node, pick(self.residents), pick((0, 1)), True, recall=pick((True, False)))
        self.show_key(node, pick(self.users[-6:]))

    def administer(self):
        """A step of the churn: a user comes, works on one node, and is ended through another."""
        pick = self._random.choice
        if not (user := self.enrol(pick(self.reachable), insist=False)):
            return
        node, kind = pick(self.reachable), pick(("erase", "erase", "revoke", None))
        user.warm[node] = 0
        self.probe(user)
        self.probe(user)
        if kind and self.act(pick(self.reachable), kind, user.scope, user.key).done:
            self.probe(user, own_key=kind == "revoke")
