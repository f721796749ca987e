"""Changes to the log's past: those that must show, and pruning."""

import json
import shutil

import pytest

from admin_port import KvsealWithAdmin
from harness import Kvseal, wait_for
from log_files import SEGMENT, append, save

OFFLINE = ("log.jsonl", "--trust", "trust.json")


def fill(kvseal, count, time="2020-01-01T00:00:00.000Z", org="acme"):
    append(kvseal, [{"time": time, "kind": "request", "org": org}] * count)


def refusal(kvseal, *words):
    return kvseal.run("audit", "verify", *words, status=1).stderr


def operator(kvseal):
    return "--url", kvseal.admin.url, "--admin-key", kvseal.make_key("--role", "operator")


def start(kvseal, url):
    kvseal.start("/live")
    wait_for(lambda: kvseal.run("trust", *url, status=None).returncode == 0, "the admin port")


@pytest.fixture
def node():
    with KvsealWithAdmin() as kvseal:
        save(kvseal, "trust.json", "trust")
        yield kvseal


SPOILERS = {
    "edited": lambda lines: [*lines[:4], lines[4].replace("acme", "acne"), *lines[5:]],
    "dropped": lambda lines: lines[:4] + lines[5:],
    "reordered": lambda lines: [*lines[:4], lines[7], *lines[5:7], lines[4], *lines[8:]],
    "shortened": lambda lines: lines[:4] + [line for line in lines if '"seq"' not in line],
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_the_first_bad_record_is_named(node, spoil):
    fill(node, 9)
    save(node, "log.jsonl", "audit", "export")
    for file in node.folder / "log.jsonl", node.state / "audit" / f"{0:016}.jsonl":
        file.write_text("".join(spoil(file.read_text().splitlines(keepends=True))))
    assert "record 4 " in refusal(node)
    assert "record 4 " in refusal(node, *OFFLINE)
    filtered = node.run("audit", "export", "acme", "--format", "ocsf", status=1)
    assert "record 4 " in filtered.stderr
    assert not filtered.stdout


def test_a_filtered_export_checks_more_than_the_chain(node):
    fill(node, 9)
    with Kvseal() as other:
        fill(other, 9, org="acne")
        shutil.copy(other.state / "audit" / f"{0:016}.jsonl", node.state / "audit")
    done = node.run("audit", "export", "--kind", "request", status=1)
    assert "not the ones that the checkpoint signs" in done.stderr
    assert not done.stdout


def test_a_kept_checkpoint_shows_a_cut_or_rewritten_log(node):
    url = operator(node)
    fill(node, 5)
    save(node, "early", "audit", "checkpoint")
    shutil.copytree(node.state / "audit", node.folder / "copy")
    fill(node, 5)
    save(node, "late", "audit", "checkpoint")
    early, late = (int((node.folder / name).read_text().split()[1]) for name in ("early", "late"))

    def verdicts():
        """Each way to check finds the log valid by itself. What does it say given `late`?"""
        start(node, url)
        save(node, "log.jsonl", "audit", "export")
        for way in (), OFFLINE, url, (*url, "--trust", "trust.json"):
            assert node.json("audit", "verify", *way, "--since", "early")["since"] == early
            done = node.run("audit", "verify", *way, "--since", "late", status=None)
            yield done.returncode, done.stdout + done.stderr
        node.stop()

    assert all(status == 0 and f"first {late} " in said for status, said in list(verdicts()))

    shutil.rmtree(node.state / "audit")
    shutil.copytree(node.folder / "copy", node.state / "audit")
    save(node, "log.jsonl", "audit", "export")
    for way in (), OFFLINE:
        node.run("audit", "verify", *way)
        assert f"record {early} is missing" in refusal(node, *way, "--since", "late")

    fill(node, 20, org="acne")
    assert all(status == 1 and "rewritten" in said for status, said in list(verdicts()))

    shutil.rmtree(node.state / "audit")
    fill(node, 20)
    assert "was replaced" in refusal(node, "--since", "late")


def test_a_checkpoint_as_people_keep_it(node):
    save(node, "empty", "audit", "checkpoint")
    fill(node, 3)
    note = node.run("audit", "checkpoint").stdout
    as_json = node.json("audit", "checkpoint")
    assert as_json["checkpoint"] == note
    export = save(node, "log.jsonl", "audit", "export")
    kept = node.folder / "kept"
    for form in (
        note.replace("\n", "\r\n").encode("utf-16"),
        note.strip().encode("cp1252"),
        note.replace("\n\n", "\n").encode("utf-8-sig"),
        json.dumps(as_json, indent=2).encode(),
        f"# Monday\n```\n{note}```\n".encode(),
        export.encode(),
    ):
        kept.write_bytes(form)
        assert node.json("audit", "verify", "--since", kept)["since"] == as_json["records"]
    for way in (), OFFLINE:
        assert node.json("audit", "verify", *way, "--since", "empty")["since"] == 0

    with Kvseal() as other:
        foreign = other.run("audit", "checkpoint").stdout
    for text, cause in (
        (note.replace(f"\n{as_json['records']}\n", "\n1\n"), "signature does not match"),
        (note.split("\n\n")[0], "not a whole checkpoint"),
        ("", "not a whole checkpoint"),
        (export.splitlines()[0], "holds no checkpoint"),
        (foreign, "not signed by a trusted key"),
    ):
        kept.write_text(text)
        assert cause in refusal(node, "--since", kept)


def test_pruning_keeps_proofs_and_cannot_be_feigned(node):
    fill(node, 2)
    save(node, "oldest", "audit", "checkpoint")
    fill(node, SEGMENT)
    node.key("acme/app/alice")
    node.run("erase", "acme/app/alice", "-o", "alice.jws")
    fill(node, SEGMENT)
    save(node, "recent", "audit", "checkpoint")
    url = operator(node)
    first, second, third = sorted((node.state / "audit").glob("*.jsonl"))

    def prune(before, *words, status=0):
        return node.json("audit", "prune", "--before", before, *words, status=status)

    # Opening the state signs a record with today's time, so each segment has one.
    assert prune("2021-01-01")["records"] == 0
    assert prune("2999-01", "--dry-run")["records"] == 2 * SEGMENT
    hold = node.json("hold", "set", "acme", "--reason", "a dispute")
    assert "legal hold" in prune("2999-01", status=1)["error"]["message"]
    node.run("hold", "release", hold["id"])

    intact = first.read_bytes()
    first.write_bytes(intact.replace(b"acme", b"acne", 1))
    assert "record 0 " in prune("2999-01", status=1)["error"]["message"]
    first.unlink()
    assert "record 0 is missing" in refusal(node)
    assert "record 0 is missing" in prune("2999-01", status=1)["error"]["message"]
    feigned = node.run("audit", "export", status=1).stdout
    closing = {"kind": "checkpoint", "version": 1}
    closing["checkpoint"] = node.run("audit", "checkpoint").stdout
    (node.folder / "log.jsonl").write_text(feigned + json.dumps(closing))
    assert "does not say that they were pruned" in refusal(node, *OFFLINE)
    first.write_bytes(intact)

    between = node.exported("--start", SEGMENT, "--kind", "log-recovered")[0]["time"]
    assert prune(between) == {"first_kept": SEGMENT, "records": SEGMENT, "dry_run": False}
    start(node, url)
    assert prune("2999-01", *url)["first_kept"] == 2 * SEGMENT
    assert [file.exists() for file in (first, second, third)] == [False, False, True]
    assert [each["records"] for each in node.exported("--kind", "log-prune")] == [SEGMENT] * 2

    node.key("acme/app/bob")
    node.run("erase", "acme/app/bob", "-o", "bob.jws")
    for certificate in "alice.jws", "bob.jws":
        node.run("verify", certificate, "--trust", "trust.json")
    for way in (), url:
        assert node.json("audit", "verify", *way, "--since", "oldest")["pruned"] == 2 * SEGMENT
        lines = save(node, "log.jsonl", "audit", "export", *way).splitlines()
        assert ["checkpoint" in json.loads(line) for line in lines].index(True) == len(lines) - 1
        assert node.json("audit", "verify", *OFFLINE, "--since", "recent")["valid"]
    assert "were pruned" in refusal(node, *OFFLINE, "--since", "oldest")
    assert "is gone" in node.run("audit", "export", "--start", 5, status=1).stderr

    opening = json.loads(lines[0])
    opening["hashes"][-1] = opening["hashes"][0]
    (node.folder / "log.jsonl").write_text("\n".join([json.dumps(opening), *lines[1:]]))
    assert "rewritten" in refusal(node, *OFFLINE)
