/* One request's use of the response cache: a lookup before the engine is asked, and a save after.
 * Both run on threads of the desk. A lookup that is late or fails is a miss. */
#pragma once

#include "gateway/lane.h"
#include "gateway/recording.h"

typedef struct recall_desk recall_desk;

KVS_MUST_USE kvs_status recall_desk_open(recall_desk **out);
/* Finishes the saves. */
void recall_desk_free(recall_desk *desk);

typedef enum {
    RECALL_OFF,    /* by policy */
    RECALL_BYPASS, /* the request is not one that the cache takes */
    RECALL_MISS,
    RECALL_EXACT,
    RECALL_SEMANTIC,
    RECALL_RESULTS
} recall_result;

/* Any thread. */
void recall_count(recall_desk *desk, recall_result result);
void recall_write_metrics(recall_desk *desk, buf *out);

/* From calloc. */
typedef struct recall {
    /* Set by the caller. What is marked * must last until `found`. */
    lane *lane;
    pin *pin;                     /* a reference of its own */
    const conversion *conversion; /* * */
    slice request, org;           /* * */
    engine *engine, *embeddings;  /* *; the second is NULL for exact matches only */
    bool semantic;                /* whether the caller may have near matches */
    digest policy;
    uint64_t ttl_ms, similarity;
    job found; /* run on the lane's loop */
    void *owner;

    /* Set before `found`. After a hit the recording holds the answer. */
    recall_result result;
    recording recording;
    digest model; /* the identity of `engine` that it was looked up under */

    job work;
    list saving;
    uint64_t deadline_ms;
    digest exact, index;
    buf question, vector;
} recall;

/* False, and `found` never comes, if too many lookups are waiting. */
KVS_MUST_USE bool recall_look_up(recall *r);

/* Saves the finished recording of a miss, and frees `r`. The user's next lookup waits for it. */
void recall_save(recall *r);

void recall_free(recall *r);
