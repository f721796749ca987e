#include "engine/llama/stash.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "engine/llama/chain.h"

enum {
    STAGE_BYTES = 16 << 20, /* blocks pass through a buffer of about this size */
    PATIENCE_MS = 2000,     /* for one batch, plus a millisecond for each PATIENT_BYTES */
    PATIENT_BYTES = 16 << 10,
    NS_PER_MS = 1000000,
    /* On a CPU, a full batch takes about as long as a short one with an eighth of its tokens. */
    FEW_IN_A_BATCH = 8,
};

/* Names in chain order. Item i stands for the state that ends at token ends[i]. */
typedef struct {
    store_item *items;
    size_t *ends;
    size_t count;
    pin *preamble; /* the first `public_count` are its blocks, and the rest the caller's */
    size_t public_count;
    size_t cut; /* unless 0, the tokens from here on are left out */
} shelf;

static void shelf_cleanup(shelf *of) {
    free(of->items);
    free(of->ends);
}

static kvs_status shelf_reserve(shelf *out, size_t capacity) {
    out->items = calloc(capacity, sizeof *out->items);
    out->ends = calloc(capacity, sizeof *out->ends);
    return out->items && out->ends ? KVS_OK : FAIL_NO_MEMORY();
}

static kvs_status shelf_add(shelf *to, chain *names, size_t end) {
    to->items[to->count] = (store_item){0};
    to->ends[to->count] = end;
    return chain_name(names, end, &to->items[to->count++].name);
}

static uint64_t patience_ms(size_t bytes) {
    return PATIENCE_MS + bytes / PATIENT_BYTES;
}

static void probe(store *in, store_batch *batch) {
    batch->probing = true;
    store_lookup(in, batch);
}

static void guess(store *in, store_batch *batch) {
    batch->guessing = true;
    probe(in, batch);
}

/* `tokens` is how many the engine has to compute if the items do not come, or 0. */
static void run(const stash *s, void (*operation)(store *, store_batch *), store_item *items,
                size_t count, size_t tokens) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += items[i].data.len;
    store_batch batch = {.pin = s->pin, .items = items, .count = count, .tally = s->tally};
    batch.deadline_ms = clock_ms() + patience_ms(bytes);
    batch.recompute_ms = (tokens * s->token_ns + NS_PER_MS - 1) / NS_PER_MS;
    if (count)
        operation(s->store, &batch);
}

static size_t block_size(const stash *s, size_t end) {
    return (end - chain_block_start(end)) * s->traits->layout.token_bytes;
}

/* Adds the longest stored state that ends after token `from` and not after `to`, if there is one.
 */
static kvs_status find_longest(const stash *s, chain *names, size_t from, size_t to, shelf *found) {
    size_t first = found->count;
    for (size_t end = from + 1; end <= to; end++)
        TRY(shelf_add(found, names, end));
    run(s, guess, found->items + first, found->count - first, to - from);
    while (found->count > first && found->items[found->count - 1].size == 0)
        found->count--;
    if (found->count > first) {
        found->items[first] = found->items[found->count - 1];
        found->ends[first] = found->ends[found->count - 1];
        found->count = first + 1;
    }
    return KVS_OK;
}

/* The stash as seen through a preamble's generation. */
static stash under(const stash *s, pin *preamble) {
    stash view = *s;
    view.pin = preamble;
    return view;
}

/* How many leading whole blocks of `tokens` that preamble holds. */
static size_t count_public(const stash *s, pin *preamble, slice tokens) {
    stash view = under(s, preamble);
    chain names = chain_start(s->traits, SAVES_BLOCKS, preamble, tokens);
    size_t count = 0;
    for (; count < tokens.len / TOKEN_BYTES / CHAIN_BLOCK_TOKENS; count++) {
        store_item item = {0};
        if (chain_name(&names, (count + 1) * CHAIN_BLOCK_TOKENS, &item.name) == KVS_OK)
            run(&view, store_lookup, &item, 1, 0);
        if (!item.size)
            break;
    }
    return count;
}

/* The same for the preamble that holds the most, which it gives. */
static size_t find_preamble(const stash *s, slice tokens, pin **out) {
    size_t most = 0;
    for (size_t i = 0; s->publics && i < s->publics->count; i++) {
        size_t count = count_public(s, s->publics->pins[i], tokens);
        if (count > most) {
            most = count;
            *out = s->publics->pins[i];
        }
    }
    return most;
}

static kvs_status find_public_blocks(const stash *s, slice tokens, shelf *found) {
    found->public_count = find_preamble(s, tokens, &found->preamble);
    chain names = chain_start(s->traits, SAVES_BLOCKS, found->preamble, tokens);
    while (found->count < found->public_count) {
        TRY(shelf_add(found, &names, (found->count + 1) * CHAIN_BLOCK_TOKENS));
        found->items[found->count - 1].size = block_size(s, CHAIN_BLOCK_TOKENS);
    }
    return KVS_OK;
}

static kvs_status find_blocks(const stash *s, slice tokens, shelf *found) {
    size_t count = tokens.len / TOKEN_BYTES;
    TRY(shelf_reserve(found, count / CHAIN_BLOCK_TOKENS + CHAIN_BLOCK_TOKENS));
    TRY(find_public_blocks(s, tokens, found));
    size_t whole = found->count, shared = whole * CHAIN_BLOCK_TOKENS;
    chain names = chain_start(s->traits, SAVES_BLOCKS, s->pin, tokens), again = names;
    for (size_t end = shared + CHAIN_BLOCK_TOKENS; end <= count; end += CHAIN_BLOCK_TOKENS)
        TRY(shelf_add(found, &names, end));
    run(s, store_lookup, found->items + whole, found->count - whole, count - shared);
    while (whole < found->count && found->items[whole].size)
        whole++;
    found->count = whole;
    size_t from = whole * CHAIN_BLOCK_TOKENS, to = from + CHAIN_BLOCK_TOKENS - 1;
    TRY(find_longest(s, &again, from, MIN(to, count), found));
    if (!found->preamble || found->count > found->public_count)
        return KVS_OK;
    stash view = under(s, found->preamble);
    names = chain_start(s->traits, SAVES_BLOCKS, found->preamble, tokens);
    TRY(find_longest(&view, &names, from, MIN(to, count), found));
    found->public_count = found->count;
    return KVS_OK;
}

typedef struct {
    span bytes;
    size_t blocks;
} stage;

static void stage_cleanup(stage *st) {
    if (st->bytes.ptr)
        explicit_bzero(st->bytes.ptr, st->bytes.len);
    free(st->bytes.ptr);
}

static kvs_status stage_make(const stash *s, size_t wanted, stage *out) {
    size_t size = block_size(s, CHAIN_BLOCK_TOKENS), most = 1 + STAGE_BYTES / size;
    out->blocks = wanted < most ? wanted : most;
    out->bytes = (span){malloc(out->blocks * size), out->blocks * size};
    return out->bytes.ptr ? KVS_OK : FAIL_NO_MEMORY();
}

/* Gives room to those blocks of the batch that are `stored`, or to those that are not. The batch
 * ends before item `end` and starts at the result. Batches go from the chain's tail to its head, so
 * that a full tier evicts the tail first. */
static size_t stage_batch(const stash *s, const stage *st, shelf *blocks, size_t end, bool stored) {
    size_t first = end;
    for (size_t rooms = 0; first > 0; first--) {
        store_item *item = &blocks->items[first - 1];
        if ((item->size > 0) != stored)
            continue;
        if (rooms == st->blocks)
            break;
        uint8_t *room = st->bytes.ptr + rooms++ * block_size(s, CHAIN_BLOCK_TOKENS);
        item->data = (span){room, block_size(s, blocks->ends[first - 1])};
        item->done = false;
    }
    return first;
}

static void get_blocks(const stash *s, shelf *blocks, size_t first, size_t end) {
    size_t own = MIN(MAX(blocks->public_count, first), end);
    stash view = under(s, blocks->preamble);
    run(&view, store_get, blocks->items + first, own - first, 0);
    run(s, store_get, blocks->items + own, end - own, (end - own) * CHAIN_BLOCK_TOKENS);
}

/* Pastes all the blocks, or else shortens the list to those before one that did not come. */
static bool paste_blocks(const stash *s, const stage *st, shelf *blocks, slotfile *file) {
    for (size_t end = blocks->count, first; end > 0; end = first) {
        first = stage_batch(s, st, blocks, end, true);
        get_blocks(s, blocks, first, end);
        for (size_t i = first; i < end; i++) {
            span data = blocks->items[i].data;
            if (!blocks->items[i].done) {
                blocks->count = i;
                return false;
            }
            slotfile_paste(file, chain_block_start(blocks->ends[i]), (slice){data.ptr, data.len});
        }
    }
    return true;
}

static size_t shelf_reach(const shelf *of) {
    size_t end = of->count ? of->ends[of->count - 1] : 0;
    return of->cut ? MIN(end, of->cut) : end;
}

static size_t load_blocks(const stash *s, slice tokens, size_t to_beat, shelf *blocks, tray *into) {
    SCOPED(stage) st = {0};
    if (shelf_reach(blocks) <= to_beat || stage_make(s, blocks->count, &st) != KVS_OK)
        return 0;
    /* A second try keeps what precedes a damaged block; more could wait on a stalled tier. */
    for (int tries = 0; tries < 2 && shelf_reach(blocks) > to_beat; tries++) {
        size_t count = shelf_reach(blocks);
        if (tray_make(into, slotfile_size(&s->traits->layout, count)) != KVS_OK)
            return 0;
        slotfile file;
        slotfile_frame(&s->traits->layout, count, tokens, into->bytes, &file);
        if (paste_blocks(s, &st, blocks, &file))
            return count;
    }
    return 0;
}

/* The cache of a sliding window may lose its early cells at any length, and is then saved whole. */
static bool keeps_snapshots(const traits *of) {
    return of->saves == SAVES_SNAPSHOTS || of->layout.section_count > 1;
}

static size_t load_snapshot(const stash *s, slice tokens, size_t to_beat, tray *into) {
    size_t count = tokens.len / TOKEN_BYTES;
    SCOPED(shelf) found = {0};
    chain names = chain_start(s->traits, SAVES_SNAPSHOTS, s->pin, tokens);
    if (to_beat >= count || shelf_reserve(&found, count - to_beat) != KVS_OK ||
        find_longest(s, &names, to_beat, count, &found) != KVS_OK || found.count == 0 ||
        tray_make(into, found.items->size) != KVS_OK)
        return 0;
    found.items->data = into->bytes;
    run(s, store_get, found.items, 1, shelf_reach(&found) - to_beat);
    return found.items->done ? shelf_reach(&found) : 0;
}

/* Cuts the list back to leave `min_batch` of the `count` tokens, unless so few are left that even
 * the engine's slow way is quicker, or the blocks do not reach that far. True if it did. */
static bool leave_a_batch(shelf *blocks, size_t count, size_t held, size_t min_batch) {
    size_t left = count - MAX(held, shelf_reach(blocks));
    if (left <= min_batch / FEW_IN_A_BATCH || left >= min_batch ||
        count < min_batch + CHAIN_BLOCK_TOKENS || shelf_reach(blocks) < count - min_batch)
        return false;
    blocks->cut = count - min_batch;
    while (blocks->count && chain_block_start(blocks->ends[blocks->count - 1]) >= blocks->cut)
        blocks->count--;
    return true;
}

size_t stash_load(const stash *s, slice tokens, size_t held, size_t min_batch, tray *into) {
    SCOPED(shelf) blocks = {0};
    if (s->traits->saves == SAVES_BLOCKS && find_blocks(s, tokens, &blocks) != KVS_OK)
        return 0;
    size_t count = 0;
    if (keeps_snapshots(s->traits))
        count = load_snapshot(s, tokens, MAX(shelf_reach(&blocks), held), into);
    if (count)
        return count;
    if (leave_a_batch(&blocks, tokens.len / TOKEN_BYTES, held, min_batch))
        held = MIN(held, blocks.cut - 1);
    return load_blocks(s, tokens, held, &blocks, into);
}

static kvs_status list_blocks(const stash *s, const slotfile *file, size_t prompt_count, shelf *out,
                              size_t *missing) {
    TRY(shelf_reserve(out, file->count / CHAIN_BLOCK_TOKENS + 2));
    chain names = chain_start(s->traits, SAVES_BLOCKS, s->pin, file->tokens);
    pin *preamble = NULL;
    size_t shared = find_preamble(s, file->tokens, &preamble) * CHAIN_BLOCK_TOKENS;
    size_t last = pin_is_public(s->pin) ? MIN(prompt_count, file->count) : file->count;
    for (size_t end = shared + 1; end <= last; end++)
        if (end % CHAIN_BLOCK_TOKENS == 0 || end == prompt_count || end == last)
            TRY(shelf_add(out, &names, end));
    run(s, probe, out->items, out->count, 0);
    for (size_t i = 0; i < out->count; i++)
        *missing += out->items[i].size == 0;
    return KVS_OK;
}

static bool is_durable(const stash *s) {
    return pin_wait_durable(s->pin, clock_ms() + PATIENCE_MS) == KVS_OK;
}

void stash_save_blocks(const stash *s, const slotfile *file, size_t prompt_count) {
    SCOPED(shelf) blocks = {0};
    SCOPED(stage) st = {0};
    size_t missing = 0;
    if (list_blocks(s, file, prompt_count, &blocks, &missing) != KVS_OK || !is_durable(s) ||
        stage_make(s, missing ? missing : 1, &st) != KVS_OK)
        return;
    /* Blocks that are stored already go along without data, which marks them as in use. */
    uint64_t give_up = clock_ms() + patience_ms(file->bytes.len);
    for (size_t end = blocks.count, first; end > 0 && clock_ms() < give_up; end = first) {
        first = stage_batch(s, &st, &blocks, end, false);
        for (size_t i = first; i < end; i++)
            if (blocks.items[i].data.len)
                slotfile_cut(file, chain_block_start(blocks.ends[i]), blocks.items[i].data);
        run(s, store_put, blocks.items + first, end - first, 0);
    }
}

void stash_save_snapshot(const stash *s, slice prompt_tokens, span file) {
    store_item item = {.data = file};
    chain names = chain_start(s->traits, SAVES_SNAPSHOTS, s->pin, prompt_tokens);
    if (keeps_snapshots(s->traits) && !pin_is_public(s->pin) && file.len <= STORE_MAX_BLOCK &&
        is_durable(s) && chain_name(&names, prompt_tokens.len / TOKEN_BYTES, &item.name) == KVS_OK)
        run(s, store_put, &item, 1, 0);
}
