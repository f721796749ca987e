/* Reads a node's counters on a thread of its own, and keeps the last hour and day of them. */
#pragma once

#include "gateway/gateway.h"

typedef struct sampler sampler;

typedef enum { SPAN_HOUR, SPAN_DAY, SPAN_COUNT } sampler_span;

/* `g` is configured. It and `blocks` must outlive the sampler. */
KVS_MUST_USE kvs_status sampler_start(gateway *g, store *blocks, sampler **out);
void sampler_free(sampler *s);

/* Takes a reading, and appends the span as history_write does. Any thread. */
KVS_MUST_USE kvs_status sampler_write(sampler *s, sampler_span which, buf *out);
