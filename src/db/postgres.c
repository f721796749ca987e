/* A pool of links, transactions on them, and rows as query_values. */
#include "db/postgres.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "db/connection.h"
#include "db/postgres_link.h"
#include "db/schema.h"

enum { LINKS = 8, WAIT_MS = 10000 };
enum { BOOL = 16, BIGINT = 20, SMALLINT = 21, INT = 23, NUMERIC = 1700 };

/* "kvse" and "al", the two halves of the advisory lock that every writer takes. */
#define LOCK_CLASS "1802924901"
#define LOCK_OBJECT "24940"

static const char *const BEGINNINGS[] = {
    [TRANSACTION_READ] = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    [TRANSACTION_WRITE] = "BEGIN; SELECT pg_advisory_xact_lock(" LOCK_CLASS ", " LOCK_OBJECT ")"};

/* A writer that stopped in the middle of a message is not idle, so no timeout ends it. */
static const char EVICT[] =
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)"
    " WHERE locktype = 'advisory' AND granted AND classid = " LOCK_CLASS " AND objid = " LOCK_OBJECT
    " AND datname = current_database() AND wait_event_type = 'Client'"
    " AND state_change < clock_timestamp() - interval '5s'";

typedef struct {
    postgres_link link;
    bool taken;
    bool in_transaction; /* of `owner` */
    pthread_t owner;
} seat;

struct postgres_pool {
    postgres_address address;
    pthread_mutex_t mutex;
    pthread_cond_t freed;
    seat seats[LINKS];
};

static seat *own_seat(db *d) {
    LOCKED(&d->pool->mutex);
    for (seat *s = d->pool->seats; s < d->pool->seats + LINKS; s++)
        if (s->in_transaction && pthread_equal(s->owner, pthread_self()))
            return s;
    return NULL;
}

static seat *free_seat(struct postgres_pool *p, uint64_t deadline) {
    LOCKED(&p->mutex);
    do {
        for (seat *s = p->seats; s < p->seats + LINKS; s++)
            if (!s->taken) {
                s->taken = true;
                return s;
            }
    } while (thread_wait_until(&p->freed, &p->mutex, deadline));
    return NULL;
}

/* When one link is lost the others most likely are, and each would take a deadline to show it. */
static void give_back(db *d, seat *s) {
    struct postgres_pool *p = d->pool;
    LOCKED(&p->mutex);
    s->taken = s->in_transaction = false;
    for (seat *other = p->seats; !s->link.connection && other < p->seats + LINKS; other++)
        if (!other->taken)
            postgres_link_close(&other->link);
    pthread_cond_signal(&p->freed);
}

static kvs_status take(db *d, uint64_t deadline, seat **out) {
    seat *s = free_seat(d->pool, deadline);
    if (!s)
        return FAIL(KVS_TIMEOUT, "all %d connections stayed busy", LINKS);
    if (!postgres_link_is_sound(&s->link)) {
        postgres_link_close(&s->link);
        kvs_status status = postgres_link_open(&s->link, &d->pool->address, deadline);
        if (status != KVS_OK) {
            give_back(d, s);
            return status;
        }
    }
    *out = s;
    return KVS_OK;
}

static kvs_status ask(db *d, const query *q, PGresult **rows) {
    uint64_t deadline = clock_ms() + (q->timeout_ms ? q->timeout_ms : WAIT_MS);
    seat *s = own_seat(d);
    if (s)
        return postgres_link_ask(&s->link, q, deadline, rows);
    TRY(take(d, deadline, &s));
    kvs_status status = postgres_link_ask(&s->link, q, deadline, rows);
    give_back(d, s);
    return status;
}

static uint64_t big_endian(slice bytes) {
    uint64_t value = bytes.len && bytes.ptr[0] >> 7 ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes.len; i++)
        value = value << 8 | bytes.ptr[i];
    return value;
}

/* What SUM gives: a count of digits, the weight of the first, a sign, a scale, and the digits, in
 * base 10000. */
static uint64_t whole_part(slice numeric) {
    int16_t weight = (int16_t)big_endian(slice_first(slice_after(numeric, 2), 2));
    uint64_t value = 0;
    for (size_t i = 0; weight >= 0 && i <= (size_t)weight; i++)
        value = value * 10000 + big_endian(slice_first(slice_after(numeric, 8 + 2 * i), 2));
    return big_endian(slice_first(slice_after(numeric, 4), 2)) ? -value : value;
}

static query_value column(const PGresult *rows, int row, int at) {
    if (PQgetisnull(rows, row, at))
        return (query_value){0};
    slice bytes = slice_make(PQgetvalue(rows, row, at), (size_t)PQgetlength(rows, row, at));
    switch (PQftype(rows, at)) {
    case BOOL:
    case SMALLINT:
    case INT:
    case BIGINT:
        return QUERY_INTEGER(big_endian(bytes));
    case NUMERIC:
        return QUERY_INTEGER(whole_part(bytes));
    default:
        return QUERY_BYTES(bytes);
    }
}

static kvs_status run(db *d, const query *q) {
    OWNED(PGresult) rows = NULL;
    TRY_IN(ask(d, q, &rows), "%s", d->path);
    for (int row = 0; q->visit && row < PQntuples(rows); row++) {
        query_value columns[QUERY_MAX_COLUMNS] = {0};
        for (int i = 0; i < PQnfields(rows) && i < QUERY_MAX_COLUMNS; i++)
            columns[i] = column(rows, row, i);
        TRY(q->visit(q->context, columns));
    }
    return KVS_OK;
}

static kvs_status execute(db *d, const char *sql) {
    TRY_IN(ask(d, &(query){sql}, NULL), "%s", d->path);
    return KVS_OK;
}

static bool gave_up(db *d) {
    return !own_seat(d)->link.connection;
}

static void end(db *d) {
    seat *s = own_seat(d);
    outcome before;
    outcome_save(&before, KVS_IO); /* the caller's message */
    if (s->link.connection && PQtransactionStatus(s->link.connection) != PQTRANS_IDLE &&
        execute(d, "ROLLBACK") != KVS_OK) {
        postgres_link_close(&s->link);
        status_set("%s", before.message);
    }
    give_back(d, s);
}

static kvs_status try_begin(db *d, transaction_kind kind) {
    seat *s = NULL;
    TRY_IN(take(d, clock_ms() + WAIT_MS, &s), "%s", d->path);
    pthread_mutex_lock(&d->pool->mutex);
    s->in_transaction = true;
    s->owner = pthread_self();
    pthread_mutex_unlock(&d->pool->mutex);
    kvs_status status = execute(d, BEGINNINGS[kind]);
    if (status != KVS_OK)
        end(d);
    return status;
}

static kvs_status begin(db *d, transaction_kind kind) {
    kvs_status status = try_begin(d, kind);
    if (status != KVS_BUSY)
        return status;
    TRY(execute(d, EVICT));
    return try_begin(d, kind);
}

static void close_pool(db *d) {
    if (!d->pool)
        return;
    for (size_t i = 0; i < LINKS; i++)
        postgres_link_close(&d->pool->seats[i].link);
    postgres_address_cleanup(&d->pool->address);
    free(d->pool);
}

static const db_backend postgres_backend = {run, execute, begin, end, gave_up, close_pool};

kvs_status db_open_postgres(const fleet_settings *fleet, db **out) {
    OWNED(db) d = calloc(1, sizeof *d);
    if (!d)
        return FAIL_NO_MEMORY();
    connection_init(d, &postgres_backend);
    (void)snprintf(d->path, sizeof d->path, "the PostgreSQL database");
    if (!(d->pool = malloc(sizeof *d->pool)))
        return FAIL_NO_MEMORY();
    *d->pool = (struct postgres_pool){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                      .freed = PTHREAD_COND_INITIALIZER};
    TRY(postgres_address_init(&d->pool->address, fleet));
    uint64_t syncs = 0;
    TRY(run(d, &(query){"SELECT current_setting('fsync')::BOOL", .visit = query_take_integer,
                        .context = &syncs}));
    if (!syncs)
        return FAIL(KVS_INVALID,
                    "%s has fsync off, so a power cut could undo a revocation or an "
                    "erasure; turn it on",
                    d->path);
    TRY(db_write(d, schema_migrate_shared, NULL));
    *out = TAKE(d);
    return KVS_OK;
}

kvs_status db_open_state(const settings *s, db **out) {
    return settings_in_fleet(s) ? db_open_postgres(&s->fleet, out) : db_open(s->state, out);
}
