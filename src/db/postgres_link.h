/* One connection to PostgreSQL, on which nothing waits past its deadline (by clock_ms), except
 * that looking up a host's name takes as long as the resolver does. Private to src/db. */
#pragma once

#include <libpq-fe.h>
#include <stdatomic.h>

#include "base/buf.h"
#include "config/fleet_settings.h"
#include "db/query.h"

DEFINE_OWNED(PGresult, PQclear)

/* What it takes to connect, in memory of its own. */
typedef struct {
    buf options; /* names and values in turn, each with a NUL after it */
    buf hosts, ports, password_env, password_file;
    atomic_size_t first_host; /* moves on when that one fails */
} postgres_address;

KVS_MUST_USE kvs_status postgres_address_init(postgres_address *a, const fleet_settings *fleet);
void postgres_address_cleanup(postgres_address *a);

typedef struct {
    PGconn *connection; /* NULL while closed */
    bool unreplicated;  /* the server gave up waiting for its standby */
} postgres_link;

/* Tries the hosts in turn, for one that takes writes. */
KVS_MUST_USE kvs_status postgres_link_open(postgres_link *l, postgres_address *a,
                                           uint64_t deadline);
void postgres_link_close(postgres_link *l);

/* For one that is not in use: false if it is closed, or the server has hung up. */
bool postgres_link_is_sound(const postgres_link *l);

/* With `rows`, `q` is one statement and its rows come back in binary; without, it may be several
 * that take no parameters. Closes the link if it cannot be used again. */
KVS_MUST_USE kvs_status postgres_link_ask(postgres_link *l, const query *q, uint64_t deadline,
                                          PGresult **rows);
