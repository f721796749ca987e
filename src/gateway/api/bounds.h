/* Bounds the token ids, biases and penalties that engines hand to their workers unchecked. A worker
 * that fails on one ends the engine, and with it every tenant's requests. */
#pragma once

#include "gateway/api/api.h"

/* Refuses a prompt, under the name `key`, with a number that cannot be a token's id. */
KVS_MUST_USE kvs_status bounds_check_tokens(conversion *c, const char *key, const jnode *prompt);

/* Writes "logit_bias", if there is to be one. Either argument may be NULL; `prompt` has passed
 * bounds_check_tokens. */
KVS_MUST_USE kvs_status bounds_write_biases(conversion *c, const jnode *biases, const jnode *prompt,
                                            buf *out);

/* The `write` of "repetition_penalty". */
kvs_status bounds_write_penalty(conversion *c, const jnode *value, buf *out);
