"""Certificates after the fact: listed, fetched again, and written as a page."""

import shutil
import sqlite3
from contextlib import closing
from html.parser import HTMLParser

import pytest

from erasure_rig import claims_of, verify
from harness import ROOT

HOSTILE = '<script>alert(1)<\\script>"><img src=x onerror=alert(2)>&amp;\u202e'
GOLDEN = ROOT / "tests/golden/erasure-v4"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def ids(server, *words):
    return [each["id"] for each in server.json("cert", "list", *words)["certificates"]]


def test_certificates_are_listed_and_outlast_the_log(configure):
    server = configure()
    done = []
    for scope, ref in ("a/p/u", "T-1"), ("a/q/u", "T-2"), ("b/p/u", "T-1"):
        server.key(scope)
        done.append(server.json("erase", scope, "--ref", ref, "-o", "-"))
    first, second, third = (each["id"] for each in done)
    shutil.rmtree(server.state / "audit")
    assert ids(server) == [first, second, third]
    assert (ids(server, "a"), ids(server, "a/q")) == ([first, second], [second])
    assert ids(server, "--ref", "T-1") == [first, third]
    assert "name no user" in server.run("cert", "list", "a/p/u", status=1).stderr
    server.run("cert", "get", "0" * 32, status=1)
    fetched = server.run("cert", "get", second).stdout
    assert fetched.strip() == done[1]["certificate"]
    (server.folder / "c.jws").write_text(fetched)
    verify(server, "c.jws")


@pytest.mark.single_node
def test_a_listing_of_many_pages_has_each_once(configure):
    server = configure()
    server.key("a/p")
    rows = [(n.to_bytes(16, "big"), n // 700) for n in range(1, 2002)]
    with closing(sqlite3.connect(server.state / "kvseal.db")) as db, db:
        db.executemany("INSERT INTO certificates VALUES (?, ?, 0, x'61', x'', x'', x'')", rows)
    assert ids(server, "a") == [row[0].hex() for row in rows]


@pytest.mark.single_node
def test_the_page_says_what_the_certificate_says_and_names_stay_text(configure):
    server = configure()
    org, name, ref = f"o{HOSTILE}", f"n{HOSTILE}", f"r{HOSTILE}"
    server.key(f"{org}/p/{name}")
    done = server.json("erase", "--org", org, "--person", name, "--ref", ref, "-o", "c.jws")
    server.run("erase", f"{org}/p/{name}", "-o", "c.jws", status=1)
    verify(server, "c.jws", "--person", name, "--secret", "c.jws.secret", "--html", "c.html")
    verify(server, "c.jws.no-key", "--html", "none.html", status=1)
    page, statement = Page(server.folder / "c.html"), Page(server.folder / "none.html")
    for each in page, statement:
        assert not each.tags & {"script", "img", "link", "a", "iframe"}
        assert each.attributes <= {"lang", "charset", "name", "content", "http-equiv", "class"}
        assert name.replace("\u202e", "\\u202e") in each.text
    assert "Certificate of erasure" not in statement.text

    erasure = claims_of(done["certificate"])["erasure"]
    details = [place["detail"] for place in erasure["places"]]
    for text in done["certificate"], done["id"], "1 of the 5 places", "800-88", *details:
        assert text in page.text
    assert (server.folder / "c.jws.secret").read_text() not in page.text
    methods = {place["status"]: place["method"] for place in erasure["places"]}
    assert methods == {
        "key-destroyed": "cryptographic-erase",
        "overwritten": "overwrite",
        "not-covered": "none",
    }

    (server.folder / "bad.jws").write_text(done["certificate"][:-4] + "AAAA")
    verify(server, "bad.jws", "--html", "bad.html", status=1)
    assert not (server.folder / "bad.html").exists()


@pytest.mark.single_node
def test_the_golden_files_are_read(configure):
    server = configure()
    shutil.copy(GOLDEN / "trust.json", server.folder)
    server.state.mkdir(mode=0o700)
    for name in "kvseal.db", "root":
        shutil.copy(GOLDEN / name, server.state)
    (listed,) = ids(server, "--ref", "DSR-17")
    (server.folder / "c.jws").write_text(server.run("cert", "get", listed).stdout)
    verify(server, "c.jws", "--person", "alice", "u-1041", "--secret", GOLDEN / "person.secret")
    assert "genuine statement" in verify(server, GOLDEN / "no-key.jws", status=1).stderr
    (hold,) = server.json("hold", "list", "acme/chat/bob/draft")["holds"]
    assert (hold["level"], hold["scope"], hold["by"]["name"]) == (
        "session",
        "acme/chat/bob",
        "Legal",
    )
    assert not server.json("hold", "list", "acme/chat/bob/other")["holds"]
