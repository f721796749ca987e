"""What a report says, to whom, and that a change to it shows."""

import hashlib
import json
import quopri
import re
import textwrap
from urllib.parse import quote

import pytest
from jwcrypto import jwk, jws
from markdown_it import MarkdownIt

from admin_port import KvsealWithAdmin
from harness import ask, document, wait_for
from reports import FORMATS, Page, by_subject, facts, marked, stated, verify
from salted_mock import CHAT, COMPLETIONS, chat, engine_fixture, front_fixture, proofs  # noqa: F401

HOSTILE = (
    "<script>alert(1)</script><img src=x onerror=a> \\| `c` **b** _i_ ~~s~~ [l](http://e.example) "
    "![i](x) &amp; www.e.example caf\xe9 \U0001f511 #"
)
UNKNOWN = ("unknown", "unknown")


@pytest.fixture(scope="module")
def server():
    """acme and globex have each used the model, set policy, added a preamble and erased a user."""
    with KvsealWithAdmin() as kvseal:
        kvseal.start()
        (kvseal.folder / "prompt.txt").write_text(document("preamble", 100))
        for org, reuse in ("acme", "session"), ("globex", "project"):
            ask(kvseal.user(f"{org}/chat/alice"), document(org, 40))
            ask(kvseal.user(f"{org}/{org}-batch"), document(org, 40))
            kvseal.run("policy", "set", f"{org}/{org}-team", f"reuse={reuse}", "retention=1h")
            kvseal.run("preamble", "add", "prompt.txt", org, "--name", f"{org}-rules")
            kvseal.run("erase", f"{org}/chat/alice", "-o", f"{org}.jws")
        kvseal.run("hold", "set", "globex/chat")
        for name in FORMATS.values():
            kvseal.run("report", "acme", "-o", name)
        yield kvseal


def test_it_states_the_facts_of_a_llama_server(server):
    report = server.json("report", "acme")
    expected = {
        "prefix_caching": ("on", "measured"),
        "block_size": ("32 tokens", "configured"),
        "block_hash": ("none in the engine", "configured"),
        "engine_version": UNKNOWN,
        "proofs": ("required", "configured"),
        "salt_policy": ("set by kvseal", "configured"),
        "engine_logs_prompts": ("no", "configured"),
        "kvseal_logs_prompts": ("no", "configured"),
        "engine_shared_with": ("1 other org", "measured"),
        "gpu_shared_with": UNKNOWN,
        "root": ("file", "configured"),
        "unnamed": ("1 of 2 requests", "measured"),
        "erasures": ("1 certificate", "measured"),
        "holds": ("0 holds", "configured"),
    }
    assert {name: stated(report, name) for name in expected} == expected
    assert by_subject(report, "proof")[CHAT] == "isolated"
    assert by_subject(report, "reuse") == {None: "user", "acme/acme-team": "session"}
    assert by_subject(report, "retention") == {None: "1d", "acme/acme-team": "1h"}
    assert by_subject(report, "tier") == dict.fromkeys(["memory", "disk"], "XAES-256-GCM")
    assert by_subject(report, "preamble") == {"acme-rules": "shared by acme"}
    assert by_subject(report, "unnamed_in_project") == {"acme/acme-batch": "1 of 1 request"}
    (certificate,) = server.json("cert", "list", "acme")["certificates"]
    assert certificate["id"] in facts(report, "erasure")[0]["detail"]
    assert marked(report) - {"keys_locked"} == {"root", "unnamed"}


def test_an_org_learns_nothing_of_another_and_the_operator_all(server):
    for name in FORMATS.values():
        text = (server.folder / name).read_text()
        assert not re.search(rf"globex|alice|127\.0\.0|{server.folder.name}", text)
    whole = server.json("report")
    assert "org" not in whole
    assert '"acme", "globex"' in facts(whole, "engine_shared_with")[0]["detail"]
    assert by_subject(whole, "reuse")["globex/globex-team"] == "project"
    assert list(by_subject(whole, "erasure")) == ["globex/chat", "acme/chat"]
    assert stated(whole, "holds")[0] == "1 hold"
    assert "reuse" in marked(whole)


def test_an_orgs_auditor_gets_that_org_and_is_logged(server):
    made = server.json("key", "create", "--role", "auditor", "acme")
    remote = "--url", server.admin.url, "--admin-key", made["key"]
    report = server.json("report", *remote)
    assert report["org"] == "acme"
    assert "outside" in server.run("report", "globex", *remote, status=1).stderr
    (record,) = [each for each in server.records("report") if each["report"]["id"] == report["id"]]
    assert (record["org"], record["by"]["id"]) == ("acme", made["id"])


def test_wrong_requests_name_their_cause(server, configure):
    assert '"acme"' in server.run("report", "Acme", status=1).stderr
    server.run("report", "acme/chat", status=2)
    assert "--format" in server.run("report", "-o", "r.pdf", status=2).stderr
    assert "-o FILE" in server.run("report", "--json", "--format", "html", status=2).stderr
    assert "no server" in configure().run("report", status=1).stderr


@pytest.mark.parametrize("name", FORMATS.values())
def test_it_verifies_as_windows_saves_it_and_not_once_changed(server, name):
    text = (server.folder / name).read_text(encoding="ascii")

    def check(data, status):
        (server.folder / "copy").write_bytes(data)
        return verify(server, "copy", status=status)

    for encoding in "ascii", "utf-8-sig", "utf-16":
        saved = (text + "\n").replace("\n", "\r\n").encode(encoding)
        assert "the org acme" in check(saved, 0).stdout
        hidden = text.replace("measured", "meas\ufeffured", 1).encode(encoding, "replace")
        assert "changed" in check(hidden, 1).stderr
    assert "changed after signing" in check(text.replace("1 other", "0 other").encode(), 1).stderr
    check((text + "Approved.\n").encode(), 1)
    check(text[:-200].encode(), 1)
    wrapped = "\n".join(textwrap.fill(line, 72) for line in text.splitlines())
    assert "wraps lines" in check(wrapped.encode(), 1).stderr
    assert "mail" in check(quopri.encodestring(text.encode()), 1).stderr


def test_stock_libraries_verify_it_from_the_manual(server):
    keys = jwk.JWKSet.from_json(server.run("trust").stdout)

    def signed_hash(token):
        signed = jws.JWS.from_jose_token(token)
        signed.verify(keys)
        return json.loads(signed.payload)["report"]["sha256"]

    report = json.loads((server.folder / "r.json").read_text())
    token = report.pop("signature")
    canonical = json.dumps(report, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    assert signed_hash(token) == hashlib.sha256(canonical.encode()).hexdigest()
    for name in "r.html", "r.md":
        text = (server.folder / name).read_text()
        lines = re.search(r"(?s)BEGIN KVSEAL REPORT SIGNATURE-----\n(.*)-----END", text)[1]
        digest = hashlib.sha256(text.replace(lines, "").encode()).hexdigest()
        assert signed_hash(lines.replace("\n", "")) == digest


def test_a_report_and_a_certificate_never_pass_for_each_other(server):
    assert set(json.loads(verify(server, "r.json", "--json").stdout)) == {"valid", "report"}
    assert "not a certificate" in verify(server, "r.md").stdout
    asked = verify(server, "r.md", "alice", "--person", "--secret", "none", status=1)
    assert "not a certificate" in asked.stderr
    report = json.loads((server.folder / "r.json").read_text())
    (server.folder / "bare.jws").write_text(report["signature"])
    assert "its type" in verify(server, "bare.jws", status=1).stderr
    report["signature"] = (server.folder / "acme.jws").read_text().strip()
    (server.folder / "dressed.json").write_text(json.dumps(report))
    assert "its type" in verify(server, "dressed.json", status=1).stderr


def test_hostile_names_stay_text(engine, front):
    mock = engine(version="<b>1</b>|*")
    kvseal = front(mock)
    proofs(kvseal, mock)
    pages = {}
    for org in "plain", HOSTILE + "\u202e":
        scope = org.replace("/", quote("/", safe=""))
        assert chat(kvseal, kvseal.key(f"{scope}/{scope}"), "hello").status == 200
        kvseal.run("policy", "set", f"{scope}/{scope}", "reuse=org")
        for name in FORMATS.values():
            kvseal.run("report", scope, "-o", name)
            verify(kvseal, name)
        markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
        source = (kvseal.folder / "r.md").read_text()
        pages[org] = Page((kvseal.folder / "r.html").read_text()), Page(markdown.render(source))
    assert "http://" not in source and "www.e" not in source
    for plain, hostile in zip(*pages.values(), strict=True):
        assert hostile.tags == plain.tags
        assert HOSTILE + "\\u202e" in hostile.text
        assert mock.version in hostile.text


@pytest.mark.parametrize(
    ("kind", "block_size", "block_hash"),
    [
        ("vllm", ("16 tokens", "measured"), ("sha256", "measured")),
        ("sglang", ("16 tokens", "measured"), UNKNOWN),
        ("tensorrt-llm", UNKNOWN, UNKNOWN),
    ],
)
def test_what_an_engine_does_not_report_is_unknown(engine, front, kind, block_size, block_hash):
    mock = engine(kind=kind)
    kvseal = front(mock, proof="off")
    proofs(kvseal, mock)
    report = kvseal.json("report")
    assert (stated(report, "block_size"), stated(report, "block_hash")) == (block_size, block_hash)
    caching = UNKNOWN if kind == "tensorrt-llm" else ("on", "measured")
    assert stated(report, "prefix_caching") == caching
    assert stated(report, "engine_logs_prompts") == UNKNOWN
    assert {(it["value"], it["basis"]) for it in facts(report, "proof")} == {
        ("waived", "configured")
    }
    assert "proofs" in marked(report)
    mock.kill()
    wait_for(lambda: "replicas" in marked(kvseal.json("report")), "the replica to be down")
    assert stated(kvseal.json("report"), "block_size") == UNKNOWN


def test_an_org_sees_only_the_engines_that_it_reaches(engine, configure):
    shared, banks = engine(drops_salt=(COMPLETIONS,)), engine(block=32)
    reserved = [{"org": "bank", "urls": [banks.url]}]
    models = [
        shared.entry(reserved=reserved),
        shared.entry(name="twin", offload="twin.sock"),
        shared.entry(name="bank-tuned"),
    ]
    kvseal = configure(models=models, tiers=[], policy={"models": ["m", "twin"]}).start()

    def proven():
        replicas = [it for each in kvseal.json("status")["models"] for it in each["replicas"]]
        verdicts = [route["proof"] for it in replicas for route in it["routes"]]
        return len(replicas) == 4 and all(it["up"] for it in replicas) and "pending" not in verdicts

    wait_for(proven, "the proofs")
    kvseal.run("policy", "set", "bank/app", "models=m,bank-tuned")
    for org, name in ("acme", "m"), ("bank", "m"), ("initech", "twin"):
        assert chat(kvseal, kvseal.key(f"{org}/app/u"), "hello", model=name).status == 200

    acme, bank, whole = (kvseal.json("report", *org) for org in (["acme"], ["bank"], []))
    assert not re.search(r"bank|initech|127\.0", json.dumps(acme["sections"]))
    assert stated(acme, "engine_shared_with", "m")[0] == "1 other org"
    assert stated(acme, "block_size", "m")[0] == "16 tokens"
    assert by_subject(acme, "proof", "m")[COMPLETIONS] == "leaks"
    assert stated(acme, "offload", "m") == ("off", "configured")
    assert stated(acme, "offload", "twin") == ("no plug-in connected", "measured")
    assert {"proof", "offload"} <= marked(acme)
    assert stated(bank, "tenancy", "m")[0] == "reserved"
    assert stated(bank, "engine_shared_with", "m")[0] == "0 other orgs"
    assert set(by_subject(bank, "proof", "m").values()) == {"isolated"}
    assert stated(bank, "tenancy", "bank-tuned")[0] == "shared"
    assert sorted(by_subject(whole, "block_size", "m").values()) == ["16 tokens", "32 tokens"]
