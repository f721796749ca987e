/* What a node of a fleet tells the others of the accounts that have limits, and what it makes of
 * what they tell (docs/formats.md has the bytes). One thread calls. Does no I/O. */
#pragma once

#include "base/cursor.h"
#include "identity/limits.h"

/* The bytes of tidings that name no account. */
enum { TIDINGS_HEAD = 5 };

typedef struct {
    slice org, project;
    account_news news;
} tidings_entry;

/* KVS_INVALID or KVS_NEWER unless every entry after the head can be read. */
KVS_MUST_USE kvs_status tidings_check(slice tidings);
KVS_MUST_USE bool tidings_read_entry(cursor *c, tidings_entry *out);

/* Appends what was taken since the last tidings_told, and what is running. `changed` says whether
 * the others know less. Without `spending`, they are left to find what was spent in the usage. */
KVS_MUST_USE kvs_status tidings_write(accounts *all, limits_time now, bool spending, buf *out,
                                      bool *changed);

/* That was sent, and the others' tidings have been taken in since. */
void tidings_told(accounts *all);

/* Neither was possible. What the others are supposed to have taken of the rates is charged for
 * good, which leaves this node its share. What it has spent stays untold. */
void tidings_unheard(accounts *all, limits_time now);

typedef enum {
    TIDINGS_RATES = 1,
    TIDINGS_SPENT = 2,
    TIDINGS_RUNNING = 4,
    TIDINGS_ENDED = 8, /* takes back an earlier TIDINGS_RUNNING of the same bytes */
} tidings_part;

/* Takes in those parts of another node's tidings. If tidings_check fails, nothing changes. */
KVS_MUST_USE kvs_status tidings_take(accounts *all, const policy_snapshot *rules, slice tidings,
                                     unsigned parts, limits_time now);
