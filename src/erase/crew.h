/* A node's standing part in the erasures of its fleet. One thread clears the engines for each
 * erasure, logs that and acknowledges it. Another finishes erasures whose own node could not. Any
 * thread may call. */
#pragma once

#include "db/ack_rows.h"
#include "erase/erase.h"

/* The context is valid from `borrow` until `give_back`, on one thread. */
typedef struct {
    erase_context (*borrow)(void *lender);
    void (*give_back)(void *lender);
    void *lender;
} crew_source;

KVS_MUST_USE kvs_status crew_new(const crew_source *source, erase_crew **out);

/* Call it once the node has joined its fleet. */
KVS_MUST_USE kvs_status crew_start(erase_crew *c);

/* Ends the threads, after which the engines may stop. Both accept NULL. */
void crew_stop(erase_crew *c);
void crew_free(erase_crew *c);

bool crew_is_stopping(erase_crew *c);

/* Queues an erasure whose pins are dead on this node. With NULL, which says that some may have been
 * missed, it clears the engines and asks the database. Never blocks. */
KVS_MUST_USE kvs_status crew_tell(erase_crew *c, const owner_row *erasure);

/* Whether all that it was told has been dealt with. */
bool crew_is_idle(erase_crew *c);

/* An erasure that a thread of this node is working on, and which the crew leaves alone. */
typedef struct {
    list link;
    opaque_id id;
    erase_crew *crew;
} crew_task;

/* False if it is being worked on already. Accepts a NULL crew. */
bool crew_take(erase_crew *c, const opaque_id *id, crew_task *out);

/* Harmless on one that is zeroed. */
void crew_task_cleanup(crew_task *t);
