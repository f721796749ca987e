"""Runs `kvseal check --drill` so that each of its drills meets the watch afresh."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness import Kvseal, Response

GUESSES = {"prompt": 8, "tokens": 16, "field": 16}
OWNER, PROBER = "the-owner", "the-prober"


class Relay(HTTPServer):
    """Passes the command's requests on, each drill under two new keys of a shared project. Past
    `most` requests of a drill it repeats the last answer, which saves the engine's time."""

    def __init__(self, kvseal: Kvseal, org: str, trials: int, most: int) -> None:
        super().__init__(("127.0.0.1", 0), Forward)
        self.kvseal, self.most = kvseal, most
        self.plan = [(name, n) for name, each in GUESSES.items() for n in range(2 * each * trials)]
        self.sent = 0  # since the control, which is over when the owner first speaks
        self.keys = {}
        for name in ("control", *GUESSES):
            kvseal.run("policy", "set", f"{org}-{name}/app", "reuse=project")
            for who in (OWNER, PROBER):
                self.keys[name, who] = kvseal.json("key", "create", f"{org}-{name}/app/{who}")

    def answer(self, method: str, path: str, who: str, body: bytes) -> Response:
        name, number = "control", 0
        if self.sent or who == OWNER:
            name, number = self.plan[self.sent]
            self.sent += 1
        if number < self.most:
            self.last = self.kvseal.request(method, path, body, self.keys[name, who]["key"])
        return self.last


class Forward(BaseHTTPRequestHandler):
    server: Relay

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        who = self.headers.get("x-api-key") or self.headers["Authorization"].split()[-1]
        reply = self.server.answer("POST", self.path, who, body)
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.headers["Content-Type"])
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)


def requests_until_alert(kvseal: Kvseal, org: str, route: str = "chat") -> dict[str, int | None]:
    """For each drill, both keys' requests up to the first alert on the prober; None past 100."""
    trials = 8
    with Relay(kvseal, org, trials, most=100) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{relay.server_port}"
        options = ("--model", "tiny", "--routes", route, "--samples", trials, "--rate", 1000)
        keys = ("--key", OWNER, "--other-key", PROBER)
        done = kvseal.run("check", url, "--drill", *options, *keys, "--json", status=None)
        relay.shutdown()
    if relay.sent != len(relay.plan) or json.loads(done.stdout)["stopped"]:
        raise RuntimeError(f"the drills did not go as planned: {done.stdout}")
    alerts = kvseal.json("alerts", "--kind", "probing")["alerts"]
    requests = {each["key"]: 2 * each["evidence"]["requests"] for each in alerts if "user" in each}
    return {name: requests.get(relay.keys[name, PROBER]["id"]) for name in GUESSES}
