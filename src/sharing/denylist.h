/* Terms that keep a text private. A term matches from the start of a word, whatever the case,
 * accents, spacing and punctuation; a short one must also end a word. No I/O. */
#pragma once

#include "base/buf.h"

enum { DENYLIST_MAX_FILE = 16 << 20, DENYLIST_MAX_TERMS = 1000000, DENYLIST_MAX_TERM = 256 };

typedef struct denylist denylist;

KVS_MUST_USE kvs_status denylist_new(denylist **out);
void denylist_free(denylist *d);
DEFINE_OWNED(denylist, denylist_free)

/* Adds the terms of a file, as editors and spreadsheets save it. A refusal starts with
 * "NAME:LINE: " and quotes no term. */
KVS_MUST_USE kvs_status denylist_add(denylist *d, const char *name, slice file);

/* Where the first term in `text` starts, or else the text's length. 0 without memory. Any thread
 * may call, once nothing more is added. */
size_t denylist_clean(const denylist *d, slice text);
