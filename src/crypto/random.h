/* Unpredictable bytes. Any thread may call. */
#pragma once

#include "base/slice.h"

/* Aborts if the generator fails: nothing that kvseal does is safe without it. */
void random_fill(span out);

/* For an id that is published anyway, of at most 64 bytes. Much cheaper, as it draws ahead. */
void random_fill_public(span out);

/* Uniform in [0, bound). */
uint64_t random_below(uint64_t bound);
