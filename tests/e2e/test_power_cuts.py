"""Power cuts at every I/O step of creating, erasing and recovering, judged by an outside reader."""

import functools
import json
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import key_reader
from harness import ROOT
from power_disk import FOLDER, GARBLED, LANDS, VANISHES, Disk, RecordedNode

EMPTY = Disk({"state": FOLDER})
CROWD = " ".join(f"acme/chat/crowd/visit-{number}" for number in range(60))

# Each command, and the starts of the scopes whose cache keys it destroys. The crowd fills the first
# leaf, so that alice's second session and its parent lie in different ones.
SCRIPT = [
    ("reuse acme/wiki project", []),
    (f"use acme/chat/alice/opener acme/wiki/carol/x acme/wiki/david/y {CROWD}", []),
    ("use acme/chat/alice/second acme/chat/bobby/third globex/app/erika/fourth", []),
    ("erase acme/chat/bobby/third", ["acme/chat/bobby/"]),
    ("erase acme/chat/alice", ["acme/chat/alice/"]),
    ("use acme/chat/frank/fifth", []),
    ("erase acme/wiki/carol", ["acme/wiki/"]),
    ("erase globex", ["globex/"]),
    ("reuse acme/chat user", ["acme/chat/"]),
    ("close", []),
]


@dataclass(frozen=True)
class Promises:
    """What the node has acknowledged. A fact is a salt, or the path of a scope."""

    live: frozenset = frozenset()
    dead: frozenset = frozenset()
    doomed: frozenset = frozenset()  # by the command in progress
    erasures: int = 0
    erasing: bool = False


@functools.cache
def facts_of(slots):
    return {
        slot.salt(b"m") if slot.kind == key_reader.GENERATION else b"/".join(slot.path).decode()
        for slot in slots
    }


def facts(root_file, pages):
    return facts_of(key_reader.read(key_reader.root_keys(root_file), pages))


def assert_kept(disk, promises):
    """Returns what every byte ever written opens, together with the root as it is now."""
    opened = facts(disk.files.get("state/root", b""), disk.key_pages())
    assert not promises.live - opened, "a live scope is lost"
    assert not promises.dead & opened, "an erased scope still opens"
    return opened


def record(node, script, never_synced=None):
    """Runs the script, and gives the disk and the promises in force after each change."""
    node.start_on(EMPTY.files)
    moments, salts, now = [(EMPTY, Promises())], {}, Promises()

    def catch_up(promises):
        for change in node.changes:
            if (change.verb, change.path) != ("sync", never_synced):
                moments.append((moments[-1][0].after(change), promises))
        node.changes = []

    catch_up(now)
    for command, victims in script:
        verb, *scopes = command.split()
        doomed = {salt for scope, salt in salts.items() if scope.startswith(tuple(victims))}
        if verb == "erase":
            doomed |= {path for path in now.live if f"{path}/".startswith(f"{scopes[0]}/")}
        doomed = frozenset(doomed - now.dead)
        live = now.live - doomed
        answer = node.ask(command)
        catch_up(Promises(live, now.dead, doomed, now.erasures, verb == "erase"))
        if verb == "use":
            salts.update(zip(scopes, answer.split(), strict=True))
            owners = {scope.rsplit("/", depth)[0] for scope in scopes for depth in (1, 2, 3)}
            live |= {*answer.split(), *owners}
        now = Promises(live, now.dead | doomed, erasures=now.erasures + (verb == "erase"))
        moments[-1] = moments[-1][0], now
    assert moments[-1][0].files == node.files(), "the simulated disk missed a change"
    return moments


@dataclass
class Examiner:
    node: RecordedNode
    chance: random.Random = field(default_factory=lambda: random.Random(1))
    seen: set = field(default_factory=set)
    cuts: int = 0

    def outcomes(self, disk):
        """What a power cut can leave; but first the disk itself, for a process that was killed."""
        yield disk
        for fates in ([LANDS], [VANISHES], [GARBLED], [LANDS, LANDS, VANISHES, GARBLED]):
            self.cuts += 1
            yield disk.power_cut(functools.partial(self.chance.choice, fates))

    def examine(self, disk, promises):
        """Returns the changes that recovery made, or None if these files were tried before."""
        assert_kept(disk, promises)
        files = disk.files
        if (mark := hash((frozenset(files.items()), promises))) in self.seen:
            return None
        self.seen.add(mark)
        assert json.loads(self.node.start_on(files))["state"] == "ok"
        recovery = list(self.node.changes)
        self.node.ask("close")
        self.assert_recovered(functools.reduce(Disk.after, self.node.changes, disk), promises)
        return recovery

    def assert_recovered(self, disk, promises):
        anywhere, files = assert_kept(disk, promises), disk.files
        database = self.node.folder / "state/kvseal.db"
        present = facts(files["state/root"], key_reader.pages_in(database))
        assert promises.live <= present, "a live scope is not in the database"
        assert len(key_reader.root_keys(files["state/root"])) == 1
        gone = promises.doomed - present
        assert not gone & anywhere, "a scope is out of use, but still opens"
        finished = promises.erasing and bool(gone)
        assert not finished or gone == promises.doomed, "half of an erasure happened"
        log = b"".join(text for path, text in sorted(files.items()) if path.endswith(".jsonl"))
        assert log.count(b'"kind":"erasure"') >= promises.erasures + finished


@pytest.fixture
def node(tmp_path):
    with TemporaryDirectory(dir="/dev/shm") as folder, open(tmp_path / "log", "w") as log:
        node = RecordedNode(Path(folder), log)
        yield node
        node.process.communicate()
        assert node.process.returncode == 0, (tmp_path / "log").read_text()[-4000:]


def course(disk, recovery):
    """What sets one recovery apart from another: how many roots there are, whether it destroys the
    cell written last, whether an erasure is left to finish, and what a killed process left unsynced
    of the key tree."""
    before, during = (
        [change.offset for change in changes if change[:2] == ("write", "state/root")]
        for changes in (disk.written, recovery)
    )
    owners = {change.owner for change in disk.unsynced}
    return (
        len(key_reader.root_keys(disk.files["state/root"])),
        before[-1:] == during[:1],
        len(during),
        *(disk.names.get(path) in owners for path in ("state/root", "state/kvseal.db-wal")),
    )


def test_no_power_cut_loses_a_live_scope_or_spares_an_erased_one(node):
    moments, examiner, recoveries = record(node, SCRIPT), Examiner(node), {}
    for moment, promises in moments:
        for disk in examiner.outcomes(moment):
            if (recovery := examiner.examine(disk, promises)) and promises.erasing:
                recoveries.setdefault(course(disk, recovery), (disk, promises, recovery))
    assert {roots for roots, *_ in recoveries} == {1, 2}

    steps = 0
    for moment, promises, recovery in recoveries.values():
        for change in recovery:
            moment, steps = moment.after(change), steps + 1  # noqa: PLW2901
            for disk in examiner.outcomes(moment):
                examiner.examine(disk, promises)
    print(
        f"{len(moments)} steps, and {steps} in {len(recoveries)} recoveries: {examiner.cuts} cuts,"
        f" {len(examiner.seen)} different disks"
    )


def test_nothing_written_holds_a_name_or_a_key_in_clear(node):
    disk, _ = record(node, [*SCRIPT[:3], SCRIPT[-1]])[-1]
    written = b"".join(change.data for change in disk.written)
    slots = key_reader.read(key_reader.root_keys(disk.files["state/root"]), disk.key_pages())
    names = {slot.path[-1] for slot in slots if len(slot.path) > 2}
    assert {b"alice", b"second", b"visit-59"} <= names
    assert not [secret for secret in names | {slot.key for slot in slots} if secret in written]


@pytest.mark.parametrize(
    ("skipped", "draw"), [("none", 0), ("root", 1), ("leaf", 2), ("branch", 3)]
)
def test_the_reader_notices_one_skipped_rekey(node, skipped, draw):
    script = [("use a/p/u/1 a/p/u/2 a/p/u/3", [])]
    for scope in ("a/p/u/1", "a/p/u/2"):  # a root that is not drawn is zeros, so it takes two
        script += [(f"skip-key {draw}", []), (f"erase {scope}", [scope])]
    disk, promises = record(node, [*script, ("close", [])])[-1]
    if skipped == "none":
        assert_kept(disk, promises)
    else:
        with pytest.raises(AssertionError, match="an erased scope still opens"):
            assert_kept(disk, promises)


@pytest.mark.parametrize("path", ["state", "state/root"])
def test_the_disk_notices_a_file_that_is_never_synced(node, path):
    disk, promises = record(node, [("use a/p/u/1", []), ("close", [])], path)[-1]
    with pytest.raises(AssertionError, match="a live scope is lost"):
        assert_kept(disk.power_cut(lambda: VANISHES), promises)


@pytest.mark.parametrize("version", [1, 2])
def test_the_reader_derives_the_golden_values(tmp_path, version):
    golden = shutil.copytree(ROOT / f"tests/golden/keys-v{version}", tmp_path / "copy")
    roots = key_reader.root_keys((golden / "root").read_bytes())
    slots = {s.kind: s for s in key_reader.read(roots, key_reader.pages_in(golden / "kvseal.db"))}
    session = slots[key_reader.GENERATION]
    assert session.path == (b"acme", b"support", b"alice", b"chat-1")
    assert (session.born_ms, session.used_ms) == (1000000, 1000000 * version)
    name = session.derive(b"name", bytes(32), b"tokens")
    assert (ROOT / "tests/golden/keys-v1/derived.txt").read_text().split() == [
        session.salt(b"model"),
        slots[key_reader.USER].pseudonym().hex(),
        name.hex(),
        session.derive(b"block key", name).hex(),
        slots[key_reader.STORE].store_key().hex(),
    ]
