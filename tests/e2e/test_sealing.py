"""What lies in kvseal's files, and what happens when someone changes it."""

import struct

import pytest

from harness import ask, document, logprob_gap, model

TEXT = "The marmalade recipe of Zebedee. " + document("sealed")
SEGMENT_HEADER, RECORD_HEADER = 28, 44  # docs/store.md


def windows(data, size, count=200):
    """Evenly spread samples, without the runs of padding that any file may hold."""
    starts = range(0, len(data) - size, max(1, len(data) // count // 4 * 4))
    return [sample for at in starts if len(set(sample := data[at : at + size])) > size // 4]


def engine_state_samples(bare_llama, tmp_path):
    """The same request on a bare engine says which tokens and rows to look for."""
    flags = ["-np", "2", "-c", "8192", "--no-kv-unified", "--slot-save-path", str(tmp_path)]
    bare = bare_llama(*flags)
    ask(bare.client("none"), TEXT, extra_body={"id_slot": 0})
    bare.request("POST", "/slots/0?action=save", {"filename": "slot"})
    saved = (tmp_path / "slot").read_bytes()
    (count,) = struct.unpack_from("<I", saved, 8)
    tokens, rows = saved[12 : 12 + 4 * count], saved[12 + 16 * count + 64 :]
    needles = windows(tokens, 32) + windows(rows, 32)
    assert len(needles) > 200
    return needles


def test_no_file_holds_a_prompt_token_run_kv_row_name_or_key(kvseal, bare_llama, tmp_path):
    needles = engine_state_samples(bare_llama, tmp_path)
    user_key, project_key = kvseal.key("acme/app/zenobia"), kvseal.key("acme/app")
    names = {"X-Kvseal-User": "xanthippe", "X-Kvseal-Session": "quetzalcoatl"}
    for client in (kvseal.client(user_key), kvseal.client(project_key, names)):
        assert ask(client, TEXT).cached_tokens == 0
        assert ask(client, TEXT).cached_tokens > 300
    kvseal.run("erase", "acme/app/xanthippe", "-o", "erased.jws")
    texts = ["marmalade", TEXT[-40:], "zenobia", *names.values(), user_key[4:], project_key[4:]]
    needles += [text.encode() for text in texts]

    def search():
        files = [
            path for path in kvseal.folder.rglob("*") if path.is_file() and not path.is_symlink()
        ]
        assert sum(path.stat().st_size for path in files) > (tmp_path / "slot").stat().st_size / 2
        for path in files:
            data = path.read_bytes()
            assert [needle for needle in needles if needle in data] == [], path

    search()
    kvseal.stop()
    search()
    assert not [path for path in kvseal.state.rglob("*") if path.lstat().st_mode & 0o077]


def blocks_in(segment):
    """The offset and length of each block."""
    (count,) = struct.unpack_from("<I", segment, len(segment) - 12)
    at = SEGMENT_HEADER
    for _ in range(count):
        (length,) = struct.unpack_from("<I", segment, at + 32)
        yield at + RECORD_HEADER, length
        at += RECORD_HEADER + length


def whole_blocks(segment):
    longest = max(length for _, length in blocks_in(segment))
    return [(at, length) for at, length in blocks_in(segment) if length == longest]


def flip_a_byte(segment):
    at, length = whole_blocks(segment)[0]
    segment[at + length // 2] ^= 1


def cut_short(segment):
    at, length = whole_blocks(segment)[0]
    del segment[at + length // 2 :]


def swap_two(segment):
    (a, length), (b, _) = whole_blocks(segment)[:2]
    segment[a : a + length], segment[b : b + length] = (
        segment[b : b + length],
        segment[a : a + length],
    )


def test_min_batch_keeps_only_what_precedes_a_damaged_block(serve):
    kvseal = serve(models=[model(min_batch=64)])
    ask(kvseal.user("acme/app/alice"), TEXT)
    kvseal.stop()
    path = min((kvseal.state / "blocks").glob("*.seg"))
    segment = bytearray(path.read_bytes())
    blocks = whole_blocks(segment)
    at, length = blocks[len(blocks) // 2]
    segment[at + length // 2] ^= 1
    path.write_bytes(segment)

    kvseal.start()
    longer = f"{TEXT} {document('question', 10)}"
    warm = ask(kvseal.user("acme/app/alice"), longer, top_logprobs=5)
    cold = ask(kvseal.user("acme/app/bob"), longer, top_logprobs=5)
    assert cold.cached_tokens == 0 < warm.cached_tokens < warm.prompt_tokens - 64
    assert warm.cached_tokens % 32 == 0
    assert logprob_gap(cold, warm) < 0.1


@pytest.mark.parametrize("damage", [flip_a_byte, cut_short, swap_two])
def test_a_damaged_block_gives_a_miss_an_alert_and_the_right_answer(kvseal, damage):
    alice = kvseal.user("acme/app/alice")
    cold = ask(alice, TEXT, top_logprobs=5)
    kvseal.restart()
    assert ask(alice, TEXT).cached_tokens == cold.prompt_tokens - 1
    kvseal.stop()
    path = min((kvseal.state / "blocks").glob("*.seg"))
    segment = bytearray(path.read_bytes())
    damage(segment)
    path.write_bytes(segment)

    kvseal.start()
    reply = ask(alice, TEXT, top_logprobs=5)
    assert reply.cached_tokens < cold.prompt_tokens - 32
    assert logprob_gap(cold, reply) < 0.1
    assert any("block-tampered" in record.values() for record in kvseal.records("alert"))
    kvseal.restart()
    assert ask(alice, TEXT).cached_tokens == cold.prompt_tokens - 1
