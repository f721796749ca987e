/* Moves a slot's state between its tray and the store, as blocks or as whole snapshots. All of
 * these block, for a bounded time, and a failure only means that less is found later. */
#pragma once

#include "engine/engine.h"
#include "engine/llama/traits.h"
#include "engine/llama/tray.h"

/* The generations of the preambles that a request may read. */
typedef struct {
    pin *pins[TICKET_MAX_PUBLIC];
    size_t count;
} stash_publics;

typedef struct {
    store *store;
    const traits *traits;
    pin *pin;
    store_tally *tally;
    uint64_t token_ns; /* the engine's time for a token of a prompt, or 0 if that is not known */
    const stash_publics *publics;
} stash;

/* Fills the tray with the state of the longest stored prefix of `tokens` and returns its length, or
 * returns 0 if that would not be more than the slot has `held`. Its head may be a preamble's. Where
 * either would leave the engine several tokens, but fewer than `min_batch`, a shorter one is
 * better. */
size_t stash_load(const stash *s, slice tokens, size_t held, size_t min_batch, tray *into);

/* Seals the blocks of `file` that the store lacks. The partial block that ends the file is among
 * them, and so is the one that ends the first `prompt_count` tokens. Blocks that a preamble holds
 * are left out. Under a public pin, only the prompt's blocks are sealed. */
void stash_save_blocks(const stash *s, const slotfile *file, size_t prompt_count);

/* Seals a file that cannot be cut, under the name of the prompt that led to it. */
void stash_save_snapshot(const stash *s, slice prompt_tokens, span file);
