/* The responses in force, as requests meet them. Any thread may call. No I/O. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "db/alert_rows.h"
#include "watch/tracker.h"

enum { RESTRAINTS_MAX = 4096, RESTRAINT_THROTTLE_MS = 10000, RESTRAINT_FILTER_WORDS = 1024 };

/* Zero-initialise it, but for the mutex. */
typedef struct {
    /* A bit for each id that some response names. Whoever has none takes no lock. */
    _Atomic uint64_t filter[RESTRAINT_FILTER_WORDS];
    pthread_mutex_t mutex;
    buf items; /* sorted */
} restraints;

typedef struct {
    const opaque_id *pseudonym;
    const opaque_id *user_key; /* NULL unless the key is one user's */
    uint64_t project_tag;
} restraint_subject;

typedef struct {
    watch_action refusal; /* ACTION_ALERT if the request may go on */
    uint64_t retry_ms;
    bool narrowed;
} restraint_ruling;

restraint_ruling restraints_rule(restraints *r, const restraint_subject *who, uint64_t now_ms);

/* For how much longer that user is bound, by its pseudonym alone. */
uint64_t restraints_left_ms(restraints *r, const opaque_id *pseudonym, uint64_t now_ms);

/* Puts the responses of those alert_rows in force, and unless `keep` is set, ends all others. */
void restraints_take(restraints *r, const tracker *names, const buf *rows, bool keep,
                     uint64_t now_ms);

size_t restraints_count(restraints *r, watch_action action, uint64_t now_ms);
void restraints_cleanup(restraints *r);
