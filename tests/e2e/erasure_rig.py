"""What the tests of erasure share."""

import base64
import json

from harness import ask, document

TEXT = document("contract", 200)


def is_warm(client, text=TEXT):
    return ask(client, text).cached_tokens > 0


def named(server, key, user, session="s"):
    return server.client(key, {"X-Kvseal-User": user, "X-Kvseal-Session": session})


def owners(server):
    return sorted(key["scope"] for key in server.json("key", "list")["keys"])


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def verify(server, *words, status=0):
    trust = server.folder / "trust.json"
    if not trust.exists():
        trust.write_text(server.run("trust").stdout)
    return server.run("verify", *words, "--trust", trust, status=status)


def in_state(server, text):
    """Whether any file of the state folder, or the server's output, holds that text."""
    files = [path for path in server.state.rglob("*") if path.is_file()]
    return text in server.log() or any(text.encode() in path.read_bytes() for path in files)


def erase_own(server, key, level, user=None, session=None):
    headers = {"X-Kvseal-User": user, "X-Kvseal-Session": session}
    sent = {name: value for name, value in headers.items() if value}
    return server.request("POST", "/v1/erase", {"level": level}, key, sent)
