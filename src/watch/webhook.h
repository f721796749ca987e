/* Posts alerts to the operator's URL, signed as Standard Webhooks describes, from a thread of its
 * own. Any thread may call, and only webhook_check and webhook_free block. */
#pragma once

#include "config/settings.h"

typedef struct webhook webhook;

enum { WEBHOOK_QUEUE = 256, WEBHOOK_ATTEMPTS = 6 };

KVS_MUST_USE kvs_status webhook_new(webhook **out);

/* Gives what is queued a moment to leave. */
void webhook_free(webhook *w);

/* Whether the secret can be read. */
KVS_MUST_USE kvs_status webhook_check(const webhook_settings *s);
void webhook_configure(webhook *w, const settings *s);

/* Does nothing without a URL. Drops it if the queue is full. */
void webhook_post(webhook *w, slice json);

void webhook_write_metrics(webhook *w, buf *out);
