"""Checks of the packages that are too slow for `make test`."""

import os

from harness import ROOT
from installed import Installed, make_deb, run


def test_lintian_finds_nothing_to_warn_of(tmp_path):
    run("lintian", "--allow-root", "--fail-on", "error,warning", make_deb(tmp_path))


def test_a_clone_installs_and_does_the_main_job_unprivileged(tmp_path):
    """Of the last commit. The clone is gone by the time that kvseal runs."""
    clone = tmp_path / "kvseal"
    run("git", "clone", "--quiet", ROOT.as_uri(), clone)
    with Installed() as node:
        # As a user would type it, not as a part of this run of make.
        env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        run("make", "install", f"PREFIX={node.root}", cwd=clone, env=env, umask=0o022)
        run("rm", "-rf", clone)
        node.main_job()
