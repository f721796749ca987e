"""Three nodes with llama-server, under load and with erasures, new keys and revocations going on,
while each node and each server behind them fails in turn. chaos_history.py judges what was seen."""

import itertools
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial

from chaos_clients import Clients, admin
from chaos_history import Fault
from erasure_rig import claims_of
from harness import model, wait_for
from harness.fleet import Fleet, outcomes
from steady_load import repeating

RULES = ("hit across scopes", "read after a certificate", "credential lost", "revoked key back")


def patiently(condition, what):
    return wait_for(lambda: condition() or time.sleep(0.3), what)


def status_of(node):
    return admin(node, "/v1/status")[1]


@contextmanager
def killed(node):
    node.kill()
    try:
        yield
    finally:
        node.start()


@contextmanager
def down(server, end):
    end()
    try:
        yield
    finally:
        server.start()


class Ordeal:
    """Each fault begins with a user who is warm on every node, which shows that the fleet has
    recovered from the one before, and must leave a mark that shows it was felt."""

    def __init__(self, fleet):
        self.fleet, self.clients = fleet, Clients(fleet.start())
        self.history = self.clients.history
        self.unprobed, self.new_texts = [], itertools.count(1000)

    def warm_user(self):
        """Only now that the caches work again does it mean anything that erased users are cold."""
        user = self.clients.warm_up(self.clients.enrol(self.fleet.nodes[0]))
        while self.unprobed:
            self.clients.probe(self.unprobed.pop())
        return user

    def erase(self, node, user):
        act = self.clients.insist(node, "erase", user.scope, user.key)
        return claims_of(act.reply["certificate"])["erasure"]

    @contextmanager
    def fault(self, name, cause, node=None, **marks):
        self.history.faults.append(fault := Fault(name=name, node=node and node.name, **marks))
        self.clients.reachable = [each for each in self.fleet.nodes if each is not node]
        with cause:
            yield
        self.clients.reachable = self.fleet.nodes
        fault.end()

    def await_uncached(self, node):
        def cold_twice():
            twice = [self.clients.chat(node, self.clients.residents[0], 0).answer for _ in "12"]
            return all(each.status == 200 and not each.cached for each in twice)

        patiently(lambda: status_of(node)["fleet"]["state"] == "uncached", "the outage to show")
        patiently(cold_twice, f"{node.name} to serve uncached")

    def lose_node(self, name, node, cause, **marks):
        """The probe reaches a paused node before it wakes, and one that is cut off while it is."""
        user, revoked = self.warm_user(), self.clients.enrol(node)
        wait_for(lambda: self.clients.chat(node, revoked, 0, own_key=True).warm, "a hit")
        other = next(each for each in self.fleet.nodes if each is not node)
        with self.fault(name, cause, node, **marks):
            erasure = self.erase(other, user)
            answers = list(self.clients.begin_probes(user).values())
            self.clients.insist(other, "revoke", revoked.scope, revoked.key)
            answers.append(self.clients.begin_chat(node, revoked, 0, own_key=True))
            if name == "cut":
                self.judge(answers)
                self.await_uncached(node)
                assert not self.clients.act(node, "erase", revoked.scope, revoked.key).done
        self.judge(answers)
        assert outcomes(erasure)[node.name] == "lease-expired"

    def judge(self, answers):
        while answers:
            answers.pop()()
        assert not (wrong := self.history.judge()[0]), "\n".join(wrong)

    def lose_server(self, name, cause, refusal):
        """What was acknowledged just before must last; meanwhile nothing can be erased."""
        user, spared = self.warm_user(), self.clients.residents[0]
        self.erase(self.fleet.nodes[1], user)
        with self.fault(name, cause):
            for node in self.fleet.nodes:
                self.await_uncached(node)
                refused = self.clients.act(node, "erase", spared.scope)
                assert not refused.done and refusal in refused.reply["error"]["message"]
        self.unprobed.append(user)

    def lose_tier(self, place):
        """The erasure cannot delete the blocks there, and S3 returns with them."""
        tier, user = self.fleet.tiers[place], self.warm_user()

        resident = self.clients.residents[place]

        def counts(node):
            """After a request that stores a new text."""
            self.clients.chat(node, resident, next(self.new_texts))
            return status_of(node)["tiers"][place + 1]

        def await_more(count):
            for node in self.fleet.nodes:
                before = status_of(node)["tiers"][place + 1][count]
                patiently(lambda n=node, b=before: counts(n)[count] > b, f"the tier's {count}")

        with self.fault(type(tier).__name__, down(tier, tier.kill)):
            self.erase(self.fleet.nodes[2], user)
            await_more("errors")
        await_more("writes")
        self.unprobed.append(user)

    def run(self):
        fleet = self.fleet
        (a, b, c), postgres, vault = fleet.nodes, fleet.postgres, fleet.vault
        self.lose_node("cut", c, c.relay.stalled())
        self.lose_node("paused", b, b.paused())
        self.lose_tier(0)
        self.lose_tier(1)
        self.lose_server("Vault", down(vault, vault.kill), "root")
        self.lose_server("PostgreSQL stopped", down(postgres, postgres.stop), "PostgreSQL")
        self.lose_server("PostgreSQL crashed", down(postgres, postgres.crash), "PostgreSQL")
        assert "automatic recovery in progress" in postgres.log()
        # Last, so that this node knows only what the database has kept.
        self.lose_node("killed", a, killed(a), fails_requests=True)

    def look_back(self):
        """Every key on every node, and the erased texts that were kept for the end."""
        self.warm_user()
        for number, user in enumerate(self.clients.users):
            for node in self.fleet.nodes:
                self.clients.show_key(node, user)
            if user.spare is not None:
                self.clients.chat(self.fleet.nodes[number % 3], user, user.spare)


def check_evidence(fleet, erasures):
    a = fleet.nodes[0]
    for node in fleet.nodes:
        node.run("audit", "checkpoint")
    logged = {r["erasure"]["id"] for node in fleet.nodes for r in node.records("erasure")}
    for act in erasures:
        kept = admin(a, "/v1/certificates/get", {"id": act.reply["id"]})[1]
        assert kept["certificate"] == act.reply["certificate"] and act.reply["id"] in logged
    for act in {act.node: act for act in erasures}.values():
        assert fleet.verified(a, act.reply["certificate"])["id"] == act.reply["id"]
    for node in fleet.nodes:
        logs = node.json("audit", "verify")["logs"]
        assert sorted(log["node"] for log in logs if log["records"]) == ["a", "b", "c"]
    wait_for(lambda: not fleet.sql("SELECT 1 FROM erasures"), "interrupted erasures to be finished")


def test_the_promises_hold_through_every_fault():
    settings = {"cache": {"responses": "exact"}, "models": [model(context=512)], "threads": 1}
    with Fleet(lease="3s", **settings) as fleet:
        try:
            ordeal = Ordeal(fleet)
            clients, history = ordeal.clients, ordeal.history
            load = [(1.2, partial(clients.visit, node)) for node in fleet.nodes]
            with repeating(*load, (1.5, clients.administer)):
                ordeal.run()
            ordeal.look_back()
        finally:
            print(fleet.log())
        wrong, chances = history.judge()
        acts = Counter((act.kind, act.done) for act in history.acts)
        print(len(history.requests), "requests", acts, chances)
        assert not wrong, "\n".join(wrong)
        assert all(chances[rule, node] >= 5 for rule in RULES for node in "abc"), chances
        for fault in history.faults:
            assert any(fault.overlaps(r) and r.answer.status == 200 for r in history.requests)
        assert any(r.node == "a" and not r.answer.status for r in history.requests)
        check_evidence(fleet, history.acknowledged("erase"))
