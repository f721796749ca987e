"""A classifier that finds a text private if it holds "mockprivate", and fails on demand."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server
        assert self.path == "/v1/chat/completions"
        mock.last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.authorization = self.headers["Authorization"]
        text = json.loads(mock.last["messages"][1]["content"])
        mock.texts.append(text)
        mock.open.wait()
        if mock.fault == "hang-up":
            return
        content = json.dumps({"verdict": "private" if "mockprivate" in text else "public"})
        content += {"chatty": " I think.", "huge": " " * 100_000}.get(mock.fault, "")
        choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": content}}
        reply = json.dumps({"choices": [choice]}).encode()
        if mock.real:
            server, fields = mock.real
            reply = server.request("POST", self.path, mock.last | fields).body
        with suppress(ConnectionError):
            self.send_response(500 if mock.fault == "error" else 200)
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *arguments):
        pass


class ClassifierMock(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.texts, self.fault, self.open = [], None, threading.Event()
        self.real = None  # a server that answers in its place, and fields to add for it
        self.open.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    @contextmanager
    def held(self):
        """Answers nothing meanwhile."""
        self.open.clear()
        try:
            yield
        finally:
            self.open.set()
