"""Selective sharing on one node of a fleet ends with what happens on another."""

import itertools

from harness import Postgres, document, model, wait_for
from promoting import Org, SharingKvseal, chat, system
from root_keepers import Vault

TEXT = document("handbook", 100)


def test_an_erasure_or_a_probing_alert_on_another_node_demotes(own):
    url, mount = own(Postgres()).start().database(), own(Vault()).start().mount()

    def start(name):
        fleet, models = {"node": name, "lease": "30s"}, [model(slots=1, context=512)]
        node = own(SharingKvseal(state=url, fleet=fleet, models=models, watch={"probes": 8}))
        node.settings |= {"root": mount.settings(node), "sharing": {"min_users": 2}}
        return node.start()

    a, b = start("a"), start("b")
    org = Org(a, "acme")
    eve = b.user("acme/app/eve")
    b.key("acme/other/bystander")
    assert org.spread(system(TEXT), users=2) > 100
    assert b.erase("acme/other/bystander")["promoted blocks"] == "key-destroyed"
    assert org.probe(system(TEXT)) == 0
    assert org.spread(system(TEXT), users=1) > 100

    numbers = itertools.count()

    def guess():
        chat(eve, [{"role": "user", "content": f"{TEXT[:400]} and the answer is {next(numbers)}"}])
        return b.json("alerts", "acme")["alerts"]

    wait_for(guess, "the alert")
    wait_for(lambda: a.metric("sharing_demotions_total", cause="probing"), "the demotion")
    assert org.probe(system(TEXT)) == 0
