/* Answers and cards as blocks of the store. These block; any failure is a miss.
 *
 * A block is written once and nothing lists them, so an entry's name says where to find it: a key,
 * the period of `ttl_ms` in which it was made, and for a card a place. A live entry is in this
 * period or the one before. There is no index to fall out of step between tiers or nodes. */
#pragma once

#include "answers/stored.h"
#include "store/store.h"

enum { DRAWER_PAGE = 32, DRAWER_PAGES = 16 }; /* places for cards, per key and period */

typedef struct {
    store *store;
    pin *pin;
    uint64_t now_ms, ttl_ms; /* by clock_wall_ms */
    uint64_t deadline_ms;    /* by clock_ms */
} drawer;

/* Replaces the contents of `out`. */
bool drawer_get_answer(const drawer *d, const digest *key, buf *out);
bool drawer_put_answer(const drawer *d, const digest *key, slice answer);

/* The card is valid during the call. */
typedef void card_visit(void *context, const card *c);
void drawer_each_card(const drawer *d, const digest *key, card_visit *visit, void *context);
/* Does nothing where the places are taken. */
void drawer_put_card(const drawer *d, const digest *key, const card *c);
