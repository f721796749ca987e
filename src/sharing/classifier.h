/* Asks a model behind an OpenAI-compatible URL whether a text is private. */
#pragma once

#include <stdatomic.h>

#include "config/sharing_settings.h"

/* The most that one question holds, and how much of it the next one repeats. */
enum { CLASSIFIER_PIECE = 2048, CLASSIFIER_OVERLAP = 256 };

/* KVS_OK only if it finds every piece of the UTF-8 `text` public, KVS_DENIED if it finds one
 * private, and else why there is no verdict. The message quotes neither text nor reply. Blocks. */
KVS_MUST_USE kvs_status classifier_judge(const classifier_settings *s, slice text,
                                         const atomic_bool *stop);

/* The same result, for the body of one reply. No I/O. */
KVS_MUST_USE kvs_status classifier_read_verdict(slice reply);
