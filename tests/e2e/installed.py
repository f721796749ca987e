"""An installed kvseal, run outside the checkout by a user who is not root."""

import json
import os
import shutil
import subprocess

import psutil

from harness import LLAMA_SERVER, ROOT, TINY, ask, document
from harness.server import PATIENCE_S, Server

NOBODY = 65534


def run(*words, **options):
    """The standard output of a program that must succeed."""
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, f"{words}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


def make_deb(folder):
    return run(ROOT / "scripts/make-deb", folder).strip()


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


class Installed(Server):
    """Install into `root`, then call main_job. The checkout may be closed to the user, so the
    engine and the model are put beside the installation."""

    def __init__(self):
        super().__init__()
        self.folder.chmod(0o755)
        self.root, self.home, engine = (self.folder / name for name in ("root", "home", "llama"))
        self.home.mkdir()
        self.user, self.become = os.getuid(), []
        if self.user == 0:
            self.user = NOBODY
            self.become = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            os.chown(self.home, NOBODY, NOBODY)
        for part in ("bin", "lib"):
            source = LLAMA_SERVER.parent.parent / part
            shutil.copytree(source, engine / part, symlinks=True, copy_function=link_or_copy)
        shutil.copyfile(TINY, self.folder / "tiny.gguf")
        (self.folder / "tiny.gguf").chmod(0o644)
        programs = [self.root / "usr/bin", self.root / "bin", engine / "bin", os.defpath]
        self.env |= {"PATH": os.pathsep.join(map(str, programs)), "HOME": str(self.home)}
        self.settings = self.home / "kvseal.yaml"

    def kvseal(self, *words):
        return run(*self.become, "kvseal", *words, cwd=self.home, env=self.env, timeout=PATIENCE_S)

    def edit(self, old, new):
        text = self.settings.read_text()
        assert old in text
        self.settings.write_text(text.replace(old, new))

    def serve(self, *tracer):
        self._spawn([*map(str, tracer), *self.become, "kvseal", "serve", "-c", str(self.settings)])
        self.wait_until_ready()

    def server(self):
        """The process of kvseal itself, also under a tracer."""
        top = psutil.Process(self.pid)
        return top if top.name() == "kvseal" else top.children()[0]

    def stop(self):
        if self.process:
            self.server().terminate()
            assert self.process.wait(PATIENCE_S) == 0
            self.process = None

    def main_job(self, *tracer):
        """The README's steps. Leaves the server running."""
        self.kvseal("init", "--model", self.folder / "tiny.gguf")
        self.edit("8080 ", f"{self.port} ")
        self.edit('# args: [--threads, "2"]', 'args: [--threads, "1"]')
        self.serve(*tracer)
        server = self.server()
        (engine,) = server.children()
        assert {*server.uids(), *engine.uids()} == {self.user}
        assert shutil.which("kvseal", path=self.env["PATH"]).startswith(str(self.root))

        def user(name):
            return self.client(self.kvseal("key", "create", name).strip())

        alice, bob, text = user("acme/chat/alice"), user("rival/chat/bob"), document("installed")
        assert ask(alice, text).cached_tokens == 0
        assert ask(alice, text).cached_tokens >= 300
        assert ask(bob, text).cached_tokens == 0

        self.kvseal("erase", "acme/chat/alice", "-o", "alice.jws")
        assert ask(user("acme/chat/alice"), text).cached_tokens == 0
        assert ask(bob, text).cached_tokens >= 300
        (self.home / "trust.json").write_text(self.kvseal("trust"))
        verified = self.kvseal("verify", "alice.jws", "--trust", "trust.json", "--json")
        assert json.loads(verified)["valid"] is True
        self.kvseal("audit", "verify")
