/* Statements, for the files that own a table. Each must suit both SQLite and PostgreSQL:
 * parameters are written $1, $2 and so on, values are integers or bytes, and now_ms() is the
 * database's clock. NULL is read as no bytes. */
#pragma once

#include "base/slice.h"
#include "db/db.h"

enum { QUERY_MAX_COLUMNS = 16 };

typedef struct {
    bool is_integer;
    uint64_t integer; /* below 2^63 */
    slice bytes;
} query_value;

#define QUERY_INTEGER(value) ((query_value){.is_integer = true, .integer = (value)})
#define QUERY_BYTES(value) ((query_value){.bytes = (value)})

/* The columns are valid during the call. A failure ends the query with that status. */
typedef kvs_status query_visit(void *context, const query_value *columns);

typedef struct {
    const char *sql; /* one statement */
    const query_value *parameters;
    size_t parameter_count;
    query_visit *visit; /* NULL where no rows are wanted */
    void *context;
    uint64_t timeout_ms; /* for PostgreSQL, if less than the usual 10 s */
} query;

/* Outside db_write a statement is a durable transaction of its own, which does not wait for the
 * fleet's writer. */
KVS_MUST_USE kvs_status query_run(db *d, const query *q);

/* A query_visit that stores the first column in the uint64_t `out`. */
KVS_MUST_USE kvs_status query_take_integer(void *out, const query_value *columns);

/* Copies a column of exactly that size; KVS_TAMPERED for any other. */
KVS_MUST_USE kvs_status query_copy(const query_value *column, span out);
