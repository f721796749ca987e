"""Public preambles on real llama-server: who is warm on them, and on exactly what."""

import hashlib
import os
import signal
import sqlite3
from contextlib import closing

import pytest

from admin_port import KvsealWithAdmin
from harness import SMOL, ask, document, logprob_gap, model, wait_for

BLOCK = 32
HEAD = 3  # the template's tokens before a system prompt
TEXT = document("preamble", 150)
PUBLIC = HEAD + 150


def add(kvseal, *words, text=TEXT, status=0):
    (kvseal.folder / "prompt.txt").write_text(text + "\n")
    return kvseal.json("preamble", "add", "prompt.txt", *words, status=status)


def listed(kvseal):
    return kvseal.json("preamble", "list")["preambles"]


def await_ready(kvseal):
    def states():
        return {each["state"] for entry in listed(kvseal) for each in entry["models"]}

    wait_for(lambda: states() == {"ready"}, "the preambles to be computed")


def chat(client, private="question", system=TEXT, name="tiny", **options):
    user = {"role": "user", "content": document(private, 90)}
    return ask(client, [{"role": "system", "content": system}, user], name, **options)


def cached(kvseal, scope, **options):
    return chat(kvseal.user(scope), **options).cached_tokens


def test_min_batch_can_end_the_reuse_inside_a_preamble(serve):
    kvseal = serve(models=[model(slots=1, min_batch=64)])
    messages = [{"role": "system", "content": TEXT}, {"role": "user", "content": "Hello"}]
    cold = ask(kvseal.user("early/app/ann"), messages, top_logprobs=5)
    add(kvseal, "--everyone")
    warm = ask(kvseal.user("acme/web/ann"), messages, top_logprobs=5)
    assert (cold.cached_tokens, warm.cached_tokens) == (0, cold.prompt_tokens - 64)
    assert warm.cached_tokens < PUBLIC - BLOCK
    assert logprob_gap(cold, warm) < 0.1


def test_a_new_tenant_is_warm_on_the_preamble_and_on_nothing_private(serve):
    kvseal = serve(models=[model(slots=1)])
    assert cached(kvseal, "early/app/ann") == cached(kvseal, "early/app/bob") == 0
    (state,) = add(kvseal, "--everyone")["models"]
    assert (state["state"], state["tokens"]) == ("ready", PUBLIC)

    ann = kvseal.user("acme/web/ann")
    assert chat(ann).cached_tokens == PUBLIC
    assert cached(kvseal, "acme/web/bob") == cached(kvseal, "bolt/app/cy") == PUBLIC
    repeat = chat(ann)  # others have had the slot since
    assert repeat.cached_tokens == repeat.prompt_tokens - 1

    assert cached(kvseal, "bolt/app/di", system=f"{TEXT} {document('more', 70)}") == PUBLIC
    cut = " ".join(TEXT.split()[:70]) + " zebra"
    assert cached(kvseal, "bolt/app/ed", system=cut) == 2 * BLOCK
    assert cached(kvseal, "bolt/app/fay", system=f"zebra {TEXT}") == 0
    claude = {"model": "tiny", "max_tokens": 1, "system": TEXT}
    claude["messages"] = [{"role": "user", "content": "Hello"}]
    reply = kvseal.request("POST", "/v1/messages", claude, kvseal.key("bolt/app/gil")).json()
    assert reply["usage"]["cache_read_input_tokens"] == PUBLIC
    responses = kvseal.user("bolt/app/hal").responses
    usage = responses.create(
        model="tiny", instructions=TEXT, input="Hi", max_output_tokens=16
    ).usage
    assert usage.input_tokens_details.cached_tokens == PUBLIC
    assert listed(kvseal)[0]["models"] == [state], "tenants added nothing to it"
    assert "foreign-state" not in [record["alert"] for record in kvseal.records("alert")]


def test_only_blocks_wholly_inside_the_text_are_public(kvseal):
    for words, public in (2 * BLOCK - HEAD - 1, 2 * BLOCK - 1), (2 * BLOCK - HEAD, 2 * BLOCK):
        text = document(words, words)
        assert add(kvseal, "--everyone", text=text)["models"][0]["tokens"] == public
        assert cached(kvseal, f"acme/web/user{words}", system=text) == public
    (state,) = add(kvseal, "--everyone", text="Be brief.", status=1)["models"]
    assert state["state"] == "failed"
    assert "inside the first block" in state["problem"]


def test_the_real_model_gives_its_cold_log_probabilities(serve):
    kvseal = serve(models=[model(SMOL, context=512)])

    def send(scope, system):
        return chat(kvseal.user(scope), 1, system, "smol", max_tokens=1, top_logprobs=5)

    text = document("preamble", 70)
    cold = send("acme/web/ann", text)
    add(kvseal, "--everyone", text=text)
    warm = send("bolt/app/bob", text)
    assert (cold.cached_tokens, warm.cached_tokens) == (0, HEAD + 70)
    assert logprob_gap(cold, warm) < 0.1
    assert logprob_gap(cold, send("bolt/app/cy", document("other", 70))) > 0.1


def test_an_orgs_or_a_projects_is_cold_outside_it_and_dies_with_it(kvseal):
    other = "the " + document("project", 149)
    add(kvseal, "acme")
    add(kvseal, "acme/web", text=other)
    assert cached(kvseal, "acme/web/ann") == cached(kvseal, "acme/ops/ann") == PUBLIC
    assert cached(kvseal, "bolt/web/ann") == cached(kvseal, "ACME/web/ann") == 0
    assert cached(kvseal, "acme/web/bob", system=other) == PUBLIC
    assert cached(kvseal, "acme/ops/bob", system=other) == 0
    assert cached(kvseal, "bolt/web/bob", system=other) == 0

    kvseal.run("erase", "acme/web/bob", "-o", "user.jws")
    assert cached(kvseal, "acme/web/cy", system=other) == PUBLIC
    erased = kvseal.json("erase", "acme/web", "--yes", "-o", "project.jws")
    assert erased["generations_destroyed"] == 3, "ann's, cy's and the preamble's"
    assert cached(kvseal, "acme/web/di", system=other) == 0
    assert cached(kvseal, "acme/web/ed") == PUBLIC
    kvseal.restart()
    assert [entry["scope"] for entry in listed(kvseal)] == ["acme"]
    await_ready(kvseal)
    kvseal.run("erase", "acme", "--yes", "-o", "org.jws")
    assert listed(kvseal) == []
    assert cached(kvseal, "acme/web/fay") == 0


def test_it_is_recomputed_after_restarts_and_gone_once_removed(configure):
    kvseal = configure(models=[model(slots=1)])
    entry = add(kvseal, "--everyone")
    assert "models" not in entry, "no server runs"
    assert entry["sha256"] == hashlib.sha256(TEXT.encode()).hexdigest()
    await_ready(kvseal.start())
    ann = kvseal.user("acme/web/ann")
    assert chat(ann).cached_tokens == PUBLIC

    kvseal.restart()
    await_ready(kvseal)
    repeat = chat(ann)
    assert repeat.cached_tokens == repeat.prompt_tokens - 1, "her own blocks still follow it"
    os.kill(kvseal.engine_pid(), signal.SIGKILL)
    wait_for(lambda: len(kvseal.records("preamble-computed")) == 3, "a third computation")
    assert cached(kvseal, "acme/web/bob") == PUBLIC

    kvseal.settings["models"] = [model(slots=1, args=["--rope-freq-base", 5000])]
    kvseal.write_settings()
    os.kill(kvseal.pid, signal.SIGHUP)
    wait_for(lambda: len(kvseal.records("preamble-computed")) == 4, "the changed model's")
    await_ready(kvseal)
    assert cached(kvseal, "acme/web/cy") == PUBLIC

    assert add(kvseal, "--everyone")["added"] is False
    kvseal.run("preamble", "remove", entry["id"])
    assert cached(kvseal, "acme/web/di") == 0
    assert "no preamble" in kvseal.run("preamble", "remove", entry["id"], status=1).stderr
    assert [len(kvseal.records(f"preamble-{act}")) for act in ("add", "remove")] == [1, 1]
    kvseal.stop()
    assert listed(kvseal) == []
    for path in filter(os.path.isfile, kvseal.state.rglob("*")):
        assert TEXT[:60].encode() not in path.read_bytes(), path


def test_neither_a_flood_nor_idleness_takes_it(serve):
    kvseal = serve(tiers=[{"type": "memory", "size": "1MiB"}])
    add(kvseal, "acme")
    flooder = kvseal.user("acme/web/flood")
    for seed in range(100):
        ask(flooder, document(seed, 1000))
        if kvseal.json("status")["tiers"][0]["evictions"] > 32:
            break
    else:
        pytest.fail("the tier never filled")
    kvseal.run("policy", "set", "acme", "retention=1s")
    wait_for(lambda: kvseal.json("status")["keys"]["generations"] == 1, "the flooder's expiry")
    kvseal.run("policy", "unset", "acme", "retention")
    kvseal.run("policy", "set", "acme/ops", "reuse=request")
    assert cached(kvseal, "acme/web/ann") == PUBLIC
    forgetful = kvseal.user("acme/ops/bob")
    assert [chat(forgetful).cached_tokens for _ in range(2)] == [PUBLIC, PUBLIC]
    assert len(kvseal.records("preamble-computed")) == 1


def test_what_does_not_fit_is_refused_with_the_cause(serve):
    kvseal = serve(models=[model(context=1024)], cache={"preamble_memory": "1MiB"})
    (state,) = add(kvseal, "acme", text=document(1, 900), status=1)["models"]
    assert "cache.preamble_memory" in state["problem"]
    assert cached(kvseal, "acme/web/ann", system=document(1, 900)) == 0, "no part of it is kept"
    (state,) = add(kvseal, "acme", text=document(2, 1100), status=1)["models"]
    assert "context length" in state["problem"]
    assert "256 KiB" in add(kvseal, "acme", text="a" * 300_000, status=1)["error"]["message"]
    assert "no text" in add(kvseal, "acme", text=" \n", status=1)["error"]["message"]
    assert "no such model" in add(kvseal, "acme", "--model", "big", status=1)["error"]["message"]
    for audience in [], ["acme", "--everyone"], ["acme/web/ann"]:
        add(kvseal, *audience, status=2)

    kvseal.settings["cache"] = {"preamble_memory": "1GiB"}
    kvseal.write_settings()
    os.kill(kvseal.pid, signal.SIGHUP)
    wait_for(lambda: listed(kvseal)[0]["models"][0]["state"] == "ready", "a retry with more room")


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_file_is_read_as_editors_save_it(configure, encoding, line_end):
    kvseal, text = configure(), "Sei höflich.\n\n\tAntworte kurz 😀"
    saved = (text + "\n\n").replace("\n", line_end)
    (kvseal.folder / "prompt.txt").write_bytes(saved.encode(encoding))
    entry = kvseal.json("preamble", "add", "prompt.txt", "acme")
    assert entry["sha256"] == hashlib.sha256(text.encode()).hexdigest()
    assert "prompt.txt" in kvseal.run("preamble", "list", "acme").stdout


def test_an_org_admin_shares_only_inside_its_org_and_its_models(own):
    kvseal = own(KvsealWithAdmin(models=[model(), model(name="private")])).start()
    kvseal.run("policy", "set", "acme", "models=tiny")
    admin = kvseal.make_key("--role", "org-admin", "acme")

    def post(verb, **body):
        return kvseal.admin.request("POST", f"/v1/preambles/{verb}", body, admin)

    assert post("add", text=TEXT, everyone=True).status == 403
    assert post("add", text=TEXT).status == 400
    assert post("add", text=TEXT, scope="acme", model="private").status == 404
    ours = post("add", text=TEXT, scope="acme").json()
    assert [each["name"] for each in ours["models"]] == ["tiny"]
    shared = add(kvseal, "--everyone", "--model", "tiny", text=document("all", 40))
    assert [each["name"] for each in shared["models"]] == ["tiny"]
    assert [each["id"] for each in post("list").json()["preambles"]] == [ours["id"]]
    foreign = add(kvseal, "bolt", "--model", "tiny", text=document("bolt", 40))
    assert post("remove", id=shared["id"]).status == post("remove", id=foreign["id"]).status == 404
    assert post("remove", id=ours["id"]).status == 200
    assert kvseal.records("preamble-add")[0]["by"]["role"] == "org-admin"


@pytest.mark.single_node
def test_after_a_lost_key_tree_it_is_listed_for_adding_again(configure):
    kvseal = configure()
    add(kvseal, "acme")
    add(kvseal, "bolt")
    (kvseal.state / "root").unlink()
    kvseal.start().run("key", "reset")
    assert ["add it again" in entry["problem"] for entry in listed(kvseal)] == [True, True]
    assert add(kvseal, "acme")["added"]
    assert cached(kvseal, "acme/web/ann") == PUBLIC
    kvseal.run("erase", "acme", "--yes", "-o", "org.jws")
    assert [entry["scope"] for entry in listed(kvseal)] == ["bolt"]


@pytest.mark.single_node
def test_a_row_moved_to_another_owner_shares_nothing(configure):
    kvseal = configure()
    entry = add(kvseal, "acme")
    with closing(sqlite3.connect(kvseal.state / "kvseal.db")) as database, database:
        database.execute("UPDATE preambles SET org = x''")
    kvseal.start()
    (moved,) = listed(kvseal)
    assert "add it again" in moved["problem"]
    assert moved["models"] == []
    kvseal.run("preamble", "remove", entry["id"])
    assert listed(kvseal) == []
