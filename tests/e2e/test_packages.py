"""The .deb, `make install`, the wheel and the SBOM, made from what is built in build/.
tests/packages has the checks that take long."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from harness import ROOT, wait_for
from installed import Installed, make_deb, run
from salted_mock import CHAT, Mock

BINARY = ROOT / "build/kvseal"


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return make_deb(tmp_path_factory.mktemp("deb"))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", ROOT / "build", "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def plug_in_python(tmp_path_factory):
    """The interpreter of an empty environment, into which the wheel was installed."""
    folder = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT / "python")
    (wheel,) = folder.glob("kvseal-*-cp310-abi3-linux_*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    # With the source on PYTHONPATH, pip would take the package for installed.
    run(*pip, "--python", folder / "venv/bin/python", "install", "--no-index", wheel, env={})
    return folder / "venv/bin/python"


@pytest.fixture(scope="module")
def commands():
    """The options of each command, as help gives them."""
    listing = run(BINARY, "--help").split("Commands:\n")[1].split("\n\n")[0]
    names = re.findall(r"^  ([a-z-]+(?: [a-z-]+)?)", listing, re.M)
    assert {"serve", "key create"} <= set(names)
    helps = {name: run(BINARY, *name.split(), "--help").split("Options:")[1] for name in names}
    return {name: set(re.findall(r"^.{6}(--\S+)", text, re.M)) for name, text in helps.items()}


def allowed_calls(unit):
    def expand(name):
        if not name.startswith("@"):
            return {name}
        lines = map(str.strip, run("systemd-analyze", "syscall-filter", name).splitlines()[1:])
        return set().union(*(expand(line) for line in lines if line and line[0] != "#"))

    (names,) = re.findall(r"^SystemCallFilter=(.*)", unit, re.M)
    return set().union(*map(expand, names.split()))


CONNECT = """import sys, kvseal
client = kvseal.Client(sys.argv[1])
client.lookup("salt", [b"key"], layout="layout")
print(next(line for line in open("/proc/self/maps") if "libkvseal" in line).split()[-1], flush=True)
input()
"""


def share_offload_socket(node, python):
    """With this test's user, who is another than the server's where the tests run as root."""
    socket = node.home / "engine.sock"
    with closing(Mock(routes=(CHAT,)).start()) as mock:
        entry = mock.entry(offload=str(socket), offload_user=str(os.getuid()))
        node.edit("models:\n", f"models:\n  - {json.dumps(entry)}\n")
        node.server().send_signal(signal.SIGHUP)

        def offload():
            models = json.loads(node.kvseal("status", "--json"))["models"]
            return next((each["offload"] for each in models if each["name"] == "m"), None)

        wait_for(offload, "the reload")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([python, "-c", CONNECT, socket], env={}, cwd="/", **pipes) as plug_in:
            assert Path(plug_in.stdout.readline()).is_relative_to(python.parent.parent)
            assert offload()["clients"] == 1
            plug_in.communicate("\n")


def test_the_deb_does_the_main_job_unprivileged_within_its_units_limits(own, deb, plug_in_python):
    node = own(Installed())
    run("dpkg-deb", "--extract", deb, node.root)
    trace = node.folder / "trace"
    node.main_job("strace", "--follow-forks", "--string-limit=0", f"--output={trace}")
    share_offload_socket(node, plug_in_python)
    node.stop()

    unit = (node.root / "lib/systemd/system/kvseal.service").read_text()
    assert "ExecStart=/usr/bin/kvseal serve" in unit
    text = trace.read_text()
    seen = set(re.findall(r"^\d+ +(\w+)\(", text, re.M))
    assert {"execve", "memfd_create", "mlock"} <= seen
    assert seen - allowed_calls(unit) == set()
    (families,) = re.findall(r"^RestrictAddressFamilies=(.*)", unit, re.M)
    assert set(re.findall(r" socket\((\w+)", text)) <= set(families.split())
    assert not re.findall(r"mmap\(.*PROT_WRITE\|PROT_EXEC.*|mprotect\(.*PROT_EXEC.*", text)


def test_the_deb_depends_on_each_library_and_its_settings_load(deb, configure):
    depends = run("dpkg-deb", "--field", deb, "Depends")
    assert {"libssl3", "libuv1", "libpq5", "adduser"} <= set(re.findall(r"[\w.+-]+", depends))
    kvseal = configure()
    run("dpkg-deb", "--raw-extract", deb, kvseal.folder / "deb")
    conffile = (kvseal.folder / "deb/DEBIAN/conffiles").read_text().strip()
    shipped = (kvseal.folder / f"deb{conffile}").read_text()
    shipped = shipped.replace("state: /var/lib/kvseal", "state: state")
    for text in (shipped, shipped.replace("\n#  ", "\n  ")):
        (kvseal.folder / "kvseal.yaml").write_text(text)
        assert kvseal.json("key", "list") == {"keys": []}


def test_install_stages_under_destdir_and_uninstall_leaves_no_file(tmp_path):
    staged = os.environ | {"DESTDIR": str(tmp_path / "a b")}
    run("cmake", "--install", ROOT / "build", "--prefix", "/opt/kv", env=staged)
    folder = tmp_path / "a b/opt/kv"
    unit = (folder / "lib/systemd/system/kvseal.service").read_text()
    assert "ExecStart=/opt/kv/bin/kvseal serve" in unit
    source = "#include <kvseal.h>\nint main(void) { return kvseal_abi() != 1; }"
    flags = [f"-I{folder}/include", f"-L{folder}/lib", "-lkvseal", f"-Wl,-rpath,{folder}/lib"]
    run("cc", "-xc", "-", "-o", tmp_path / "client", *flags, input=source)
    run(tmp_path / "client")
    run("make", "-C", ROOT, "uninstall", "PREFIX=/opt/kv", f"DESTDIR={staged['DESTDIR']}")
    assert [path for path in folder.rglob("*") if not path.is_dir()] == []


def test_systemd_accepts_the_unit_and_finds_it_hardened(prefix):
    unit = prefix / "lib/systemd/system/kvseal.service"
    unit.with_suffix(".service.d").mkdir()
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    shutil.copy(prefix / "share/doc/kvseal/examples/gpu.conf", unit.with_suffix(".service.d"))
    verify = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit]
    done = subprocess.run(verify, capture_output=True, text=True, check=True)
    assert "kvseal" not in done.stderr


def test_the_man_page_has_every_command_and_option(prefix, commands):
    groff = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", prefix / "share/man/man1/kvseal.1"]
    done = subprocess.run(groff, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    common, *parts = re.split(r"^   (\S.*)\n", done.stdout, flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert list(sections) == list(commands)
    for name, options in commands.items():
        assert options <= set(re.findall(r"--[\w-]+", common + sections[name]))


# Each prints the completions of every line that it reads, on one line.
SHELLS = {
    "bash": """source share/bash-completion/completions/kvseal
        while IFS= read -r line; do
            read -ra COMP_WORDS <<<"$line"; [[ $line == *' ' ]] && COMP_WORDS+=('')
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _kvseal kvseal "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"
        done""",
    # zsh completes only at a terminal, so its two functions that show the choices are replaced.
    "zsh": """fpath=(share/zsh/site-functions); autoload _kvseal
        _describe() { print -r -- ${(M)${${(P)2}%%:*}:#$PREFIX*} }; _files() { print }
        while IFS= read -r line; do
            words=("${(@s: :)line}"); CURRENT=$#words; PREFIX=$words[-1]; _kvseal
        done""",
    "fish": """source share/fish/vendor_completions.d/kvseal.fish
        while read -l line; echo (complete -C $line | string replace -r '\\t.*' ''); end""",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completion_offers_every_command_and_option(prefix, commands, shell, tmp_path):
    wanted = {f"kvseal {name} --": options for name, options in commands.items()}
    wanted["kvseal "] = {name.split()[0] for name in commands}
    wanted["kvseal -c file key "] = {name[4:] for name in commands if name.startswith("key ")}
    wanted["kvseal erase acme/chat --dry"] = {"--dry-run"}
    env = {"PATH": f"{prefix}/bin:{os.defpath}", "HOME": str(tmp_path)}
    lines = "".join(f"{line}\n" for line in wanted)
    offered = run(shell, "-c", SHELLS[shell], input=lines, cwd=prefix, env=env).splitlines()
    assert dict(zip(wanted, (set(line.split()) for line in offered), strict=True)) == wanted


def test_the_sbom_is_valid_and_agrees_with_the_deb(deb):
    text = run(sys.executable, ROOT / "scripts/make_sbom.py", BINARY)
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    sbom = json.loads(text)
    uses = {each["ref"]: set(each["dependsOn"]) for each in sbom["dependencies"]}
    assert set(uses) == {"kvseal"} | {each["bom-ref"] for each in sbom["components"]}
    depends = set(re.findall(r"\blib[\w.+-]+", run("dpkg-deb", "--field", deb, "Depends")))
    assert uses["kvseal"] - {"node-llhttp"} == depends
    assert any("llhttp" in name for name in uses["kvseal"])
    assert "zlib1g" in uses["libcurl4"]


def test_every_package_has_the_programs_version():
    version = run(BINARY, "--version").split()[1]
    assert f'version = "{version}"' in (ROOT / "python/pyproject.toml").read_text()
    assert f"appVersion: {version}\n" in (ROOT / "deploy/helm/kvseal/Chart.yaml").read_text()
