/* Regular expressions for private text: the built-in ones and the operator's. Immutable, so any
 * thread may search. No I/O. */
#pragma once

#include "base/buf.h"
#include "config/text_list.h"

typedef struct patterns patterns;

/* A refusal names the pattern by its place in `own`. */
KVS_MUST_USE kvs_status patterns_compile(const text_list *own, patterns **out);
void patterns_free(patterns *p);
DEFINE_OWNED(patterns, patterns_free)

/* How far the UTF-8 `text` is known to be clean, up to `reach`: to the start of the first match, or
 * to where a search hit a limit or the deadline (by clock_ms). A match may run on past `reach`. */
size_t patterns_clean(const patterns *p, slice text, size_t reach, uint64_t deadline_ms);
