#include "erase/crew.h"

#include <stdlib.h>

#include "base/diag.h"
#include "base/thread.h"
#include "erase/witness.h"

enum { RETRY_MS = 200, LOOK_MS = 1000 };

struct erase_crew {
    crew_source source;
    pthread_t threads[2];
    size_t thread_count;
    latch stop;

    pthread_mutex_t mutex;
    pthread_cond_t wake;
    buf told; /* of owner_row */
    bool unsure, busy;
    list tasks;
};

kvs_status crew_new(const crew_source *source, erase_crew **out) {
    erase_crew *c = *out = malloc(sizeof *c);
    if (!c)
        return FAIL_NO_MEMORY();
    *c = (erase_crew){*source, .stop = LATCH_INIT, .mutex = PTHREAD_MUTEX_INITIALIZER,
                      .wake = PTHREAD_COND_INITIALIZER};
    list_init(&c->tasks);
    return KVS_OK;
}

bool crew_is_stopping(erase_crew *c) {
    return latch_wait_for(&c->stop, 0);
}

kvs_status crew_tell(erase_crew *c, const owner_row *erasure) {
    LOCKED(&c->mutex);
    if (erasure)
        buf_add(&c->told, SLICE_OF(*erasure));
    c->unsure |= !erasure || c->told.failed;
    pthread_cond_signal(&c->wake);
    return buf_status(&c->told);
}

bool crew_is_idle(erase_crew *c) {
    LOCKED(&c->mutex);
    return !c->busy && !c->unsure && !c->told.len;
}

bool crew_take(erase_crew *c, const opaque_id *id, crew_task *out) {
    if (!c)
        return true;
    LOCKED(&c->mutex);
    LIST_EACH(link, &c->tasks)
        if (opaque_id_equal(&CONTAINER_OF(link, crew_task, link)->id, id))
            return false;
    *out = (crew_task){.id = *id, c};
    list_push(&c->tasks, &out->link);
    return true;
}

void crew_task_cleanup(crew_task *t) {
    if (!t->crew)
        return;
    LOCKED(&t->crew->mutex);
    list_remove(&t->link);
}

/* `failed` speaks of the batch before. False once the crew stops. */
static bool await_batch(erase_crew *c, bool failed, buf *batch, bool *unsure) {
    LOCKED(&c->mutex);
    c->busy = false;
    c->unsure |= failed;
    while (!c->unsure && !c->told.len && !crew_is_stopping(c))
        pthread_cond_wait(&c->wake, &c->mutex);
    buf_cleanup(batch);
    *batch = c->told;
    *unsure = c->unsure;
    c->told = (buf){0};
    c->unsure = false;
    c->busy = true;
    return !crew_is_stopping(c);
}

static void *witness(void *context) {
    erase_crew *c = context;
    SCOPED(buf) batch = {0};
    for (bool failed = false, unsure; await_batch(c, failed, &batch, &unsure);) {
        erase_context lent = c->source.borrow(c->source.lender);
        bool failed_before = failed;
        failed = witness_run(&lent, &batch, unsure) != KVS_OK;
        c->source.give_back(c->source.lender);
        if (failed && !failed_before)
            diag(DIAG_WARNING, "cannot acknowledge erasures for now: %s", status_message());
        if (failed)
            latch_wait_for(&c->stop, RETRY_MS);
    }
    return NULL;
}

static void *finish(void *context) {
    erase_crew *c = context;
    for (bool failed = false; !latch_wait_for(&c->stop, LOOK_MS);) {
        erase_context lent = c->source.borrow(c->source.lender);
        bool failed_before = failed;
        failed = erase_adopt(&lent) != KVS_OK;
        c->source.give_back(c->source.lender);
        if (failed && !failed_before)
            diag(DIAG_WARNING, "%s", status_message());
    }
    return NULL;
}

kvs_status crew_start(erase_crew *c) {
    TRY(thread_start(&c->threads[0], "erase-witness", witness, c));
    c->thread_count++;
    TRY(thread_start(&c->threads[1], "erase-finish", finish, c));
    c->thread_count++;
    return KVS_OK;
}

void crew_stop(erase_crew *c) {
    if (!c)
        return;
    latch_open(&c->stop);
    {
        LOCKED(&c->mutex);
        pthread_cond_signal(&c->wake);
    }
    while (c->thread_count)
        pthread_join(c->threads[--c->thread_count], NULL);
}

void crew_free(erase_crew *c) {
    if (c)
        buf_cleanup(&c->told);
    free(c);
}
