"""PyTorch stand-ins for the kernels that a text decoder needs.

No speculation, windows or ALiBi, and no `allowed_token_ids` or `min_tokens`.
"""

import torch
import torch.nn.functional as F
from vllm import _cpu_ops
from vllm.v1.attention.backends import cpu_attn
from vllm.v1.kv_cache_interface import KVCacheLayout
from vllm.v1.worker.cpu_worker import CPUWorker


def stand_in(function):
    setattr(_cpu_ops, function.__name__, function)


def spans(rows, starts):
    """(place in batch, request row, first token, end token) for each request of a step."""
    edges = starts.tolist()
    return [(i, row, edges[i], edges[i + 1]) for i, row in enumerate(rows.tolist())]


@stand_in
def cpu_attn_get_scheduler_metadata(**_):
    return None


@stand_in
def gather_block_table_cpu(table, out, rows, used, _padded):
    for i, row in enumerate(rows.tolist()):
        out[i, : used[row]] = table[row, : used[row]]


@stand_in
def compute_slot_mapping_cpu(table, slots, rows, starts, positions, size, enabled, pad):
    slots.fill_(pad)
    for _, row, a, b in spans(rows, starts):
        if enabled and row >= 0:
            slots[a:b] = table[row, positions[a:b] // size] * size + positions[a:b] % size


@stand_in
def prepare_prefill_inputs_cpu(ids, _lookahead, rows, starts, tokens, prompt_len, done):
    for _, row, a, b in spans(rows, starts):
        if done[row] < prompt_len[row]:
            ids[a:b] = tokens[row, done[row] : done[row] + b - a]


@stand_in
def prepare_pos_seq_lens_cpu(rows, starts, done, positions, lengths):
    lengths.zero_()
    for i, row, a, b in spans(rows, starts):
        lengths[i] = done[row] + b - a
        positions[a:b] = torch.arange(int(done[row]), int(lengths[i]))


@stand_in
def combine_sampled_and_draft_tokens_cpu(ids, rows, last, starts, lengths, prompt_len, *_):
    for i, row, _, b in spans(rows, starts):
        if lengths[i] > prompt_len[row]:
            ids[b - 1] = int(last[row])
    return starts[1 : len(rows) + 1].long() - 1


@stand_in
def post_update_cpu(rows, done, last, counts, sampled, n_sampled, _rejected, starts, tokens, total):
    # An earlier pipeline stage has counted its tokens already, and marks ended requests with -1.
    for i, row, a, b in spans(rows, rows.new_zeros(len(rows) + 1) if starts is None else starts):
        if row < 0:
            continue
        done[row] += b - a
        if n_sampled[i]:
            token = int(sampled[i, 0])
            last[row] = tokens[row, total[row]] = token
            total[row] += 1
            if counts is not None:
                counts[row, token] += 1


@stand_in
def apply_logit_bias_cpu(logits, rows, _positions, _n_allowed, _allowed, counts, ids, biases, *_):
    for i, row in enumerate(rows.tolist()):
        logits[i, ids[row, : counts[row]].long()] += biases[row, : counts[row]]


@stand_in
def gumbel_sample_cpu(logits, rows, temperature, seed, positions, scale, *_):
    picks = logits.argmax(-1)
    for i, row in enumerate(rows.tolist()):
        if temperature[row] > 0:
            dice = torch.Generator().manual_seed(hash((int(seed[row]), int(positions[i]))) % 2**63)
            odds = (logits[i].float() / (temperature[row] if scale else 1)).softmax(-1)
            picks[i] = torch.multinomial(odds, 1, generator=dice)
    return picks


class Attention(cpu_attn.CPUAttentionBackendImpl):
    """Cache view as on a GPU: [block, head, token, K then V]."""

    def do_kv_cache_update(self, layer, key, value, cache, slots):
        real = (slots >= 0).nonzero()[:, 0]
        size = cache.shape[2]
        cache[slots[real] // size, :, slots[real] % size] = torch.cat((key[real], value[real]), -1)

    def forward(self, layer, query, key, value, cache, step, output, **_):
        if step is None:
            return output
        edges = step.query_start_loc.tolist()
        for i, length in enumerate(step.seq_lens[: len(edges) - 1].tolist()):
            a, b = edges[i], edges[i + 1]
            pages = step.block_table[i, : -(-length // cache.shape[2])].long()
            k, v = cache[pages].transpose(0, 1).flatten(1, 2)[None, :, :length].chunk(2, -1)
            seen = (
                torch.ones(b - a, length, dtype=torch.bool).tril(length - b + a)
                if 1 < b - a < length
                else None
            )
            q = query[a:b].transpose(0, 1)[None]
            mixed = F.scaled_dot_product_attention(
                q, k, v, seen, is_causal=b - a == length, scale=self.scale, enable_gqa=True
            )
            output[a:b] = mixed[0].transpose(0, 1)
        return output


class Backend(cpu_attn.CPUAttentionBackend):
    get_impl_cls = staticmethod(lambda: Attention)
    get_supported_kernel_block_sizes = staticmethod(lambda *_, **__: [cpu_attn.MultipleOf(16)])
    supported_kv_cache_layouts = staticmethod(lambda: (KVCacheLayout.LBNHC, KVCacheLayout.LBHNC))


class Worker(CPUWorker):
    def __init__(self, *args, **kwargs):
        torch.ops._C.init_cpu_memory_env = lambda nodes: None
        super().__init__(*args, **kwargs)
