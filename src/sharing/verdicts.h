/* Takes a common prefix through the classifier, and remembers what it says. */
#pragma once

#include <stdatomic.h>

#include "sharing/census.h"

/* Judges those of the first `count` cuts that have no verdict, in order, and stops at the first
 * that is not public. *cleared is how many may be promoted: none after a failure. The classifier
 * sees nothing past those cuts, so no one user can add to what it reads. Blocks. */
KVS_MUST_USE kvs_status verdicts_obtain(const classifier_settings *s, const outline *o,
                                        prefix *const *entries, size_t count,
                                        const atomic_bool *stop, size_t *cleared);
