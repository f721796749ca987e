#include "db/db.h"

#include <stdlib.h>

#include "db/connection.h"

void connection_init(db *d, const db_backend *backend) {
    *d = (db){.backend = backend,
              .in_use = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
              .queue_mutex = PTHREAD_MUTEX_INITIALIZER,
              .committed = PTHREAD_COND_INITIALIZER};
    list_init(&d->queue);
}

void db_free(db *d) {
    if (d)
        d->backend->close(d);
    free(d);
}

bool db_is_shared(const db *d) {
    return d->backend != &sqlite_backend;
}

kvs_status db_read(db *d, db_work *work, void *context) {
    TRY(d->backend->begin(d, TRANSACTION_READ));
    kvs_status status = work(d, context);
    d->backend->end(d);
    return status;
}

typedef struct {
    list link;
    db_work *work;
    void *context;
    outcome result;
    bool finished;
} writer;

/* A writer's own failure undoes its work alone. What this returns fails the whole group. */
static kvs_status run_writer(db *d, writer *w) {
    TRY(connection_execute(d, "SAVEPOINT work"));
    outcome_save(&w->result, w->work(d, w->context));
    if (w->result.status != KVS_OK) {
        if (d->backend->gave_up(d))
            return outcome_restore(&w->result);
        TRY(connection_execute(d, "ROLLBACK TO work"));
    }
    return connection_execute(d, "RELEASE work");
}

static kvs_status run_group(db *d, list *group) {
    LIST_EACH(link, group)
        TRY(run_writer(d, CONTAINER_OF(link, writer, link)));
    return connection_execute(d, "COMMIT");
}

static void commit_group(db *d, list *group) {
    kvs_status status = d->backend->begin(d, TRANSACTION_WRITE);
    if (status == KVS_OK) {
        status = run_group(d, group);
        d->backend->end(d);
    }
    if (status == KVS_OK)
        return;
    LIST_EACH(link, group)
        outcome_save(&CONTAINER_OF(link, writer, link)->result, status);
}

/* Commits for all who are waiting. The queue's mutex is held, except during the commit. */
static void lead(db *d) {
    list group, *link;
    list_init(&group);
    while ((link = list_pop(&d->queue)))
        list_push(&group, link);
    d->committing = true;
    pthread_mutex_unlock(&d->queue_mutex);
    commit_group(d, &group);
    pthread_mutex_lock(&d->queue_mutex);
    d->committing = false;
    while ((link = list_pop(&group)))
        CONTAINER_OF(link, writer, link)->finished = true;
    pthread_cond_broadcast(&d->committed);
}

kvs_status db_write(db *d, db_work *work, void *context) {
    writer w = {.work = work, .context = context};
    LOCKED(&d->queue_mutex);
    list_push(&d->queue, &w.link);
    while (!w.finished) {
        if (d->committing)
            pthread_cond_wait(&d->committed, &d->queue_mutex);
        else
            lead(d);
    }
    return outcome_restore(&w.result);
}
