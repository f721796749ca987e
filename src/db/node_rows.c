#include "db/node_rows.h"

#include <stdio.h>

#include "db/query.h"

_Static_assert(NODE_LIVE == 0 && NODE_LAPSED == 1 && NODE_STOPPED == 2, "the statements say so");

kvs_status node_rows_renew(db *d, const node_row *row, uint64_t timeout_ms) {
    query_value values[] = {
        QUERY_BYTES(SLICE_OF(row->run)),       QUERY_BYTES(slice_text(row->name)),
        QUERY_BYTES(slice_text(row->version)), QUERY_INTEGER(row->serves),
        QUERY_INTEGER(row->lease_ms),          QUERY_INTEGER(row->applied),
        QUERY_INTEGER(row->settings_stamp),    QUERY_BYTES(SLICE_OF(row->folder))};
    /* A row that was forgotten comes back with a count that nobody has seen. */
    return query_run(d, &(query){"INSERT INTO nodes (run, name, version, serves, lease_ms, applied,"
                                 " settings_stamp, state, renewals, until_ms, folder) VALUES"
                                 " ($1, $2, $3, $4, $5, $6, $7, 0, now_ms(), now_ms() + $5, $8)"
                                 " ON CONFLICT (run) DO UPDATE SET lease_ms = $5, applied = $6,"
                                 " settings_stamp = $7, state = 0, renewals = nodes.renewals + 1,"
                                 " until_ms = now_ms() + $5",
                                 values, COUNT_OF(values), .timeout_ms = timeout_ms});
}

static kvs_status take_node(void *rows, const query_value *columns) {
    uint64_t until_ms = columns[9].integer, now_ms = columns[10].integer;
    uint64_t applied = columns[5].integer, head = columns[11].integer;
    node_row row = {.serves = columns[3].integer,
                    .lease_ms = columns[4].integer,
                    .applied = applied,
                    .lag = head > applied ? head - applied : 0,
                    .settings_stamp = columns[6].integer,
                    .state = (node_state)(columns[7].integer % NODE_STATES),
                    .renewals = columns[8].integer,
                    .lease_left_ms = until_ms > now_ms ? until_ms - now_ms : 0};
    TRY(query_copy(&columns[0], SPAN_OF(row.run)));
    TRY(query_copy(&columns[12], SPAN_OF(row.folder)));
    snprintf(row.name, sizeof row.name, "%.*s", SLICE_ARG(columns[1].bytes));
    snprintf(row.version, sizeof row.version, "%.*s", SLICE_ARG(columns[2].bytes));
    buf_add(rows, SLICE_OF(row));
    return buf_status(rows);
}

kvs_status node_rows_read(db *d, uint64_t timeout_ms, buf *rows) {
    return query_run(d, &(query){"SELECT run, name, version, serves, lease_ms, applied,"
                                 " settings_stamp, state, renewals, until_ms, now_ms(),"
                                 " (SELECT coalesce(max(number), 0) FROM changes), folder"
                                 " FROM nodes ORDER BY name, until_ms",
                                 .visit = take_node, .context = rows, .timeout_ms = timeout_ms});
}

kvs_status node_rows_lapse(db *d, const node_row *row, bool *lapsed) {
    query_value values[] = {QUERY_BYTES(SLICE_OF(row->run)), QUERY_INTEGER(row->renewals)};
    uint64_t state = NODE_LIVE;
    TRY(query_run(d, &(query){"UPDATE nodes SET state = 1 WHERE run = $1 AND renewals = $2"
                              " AND state = 0 RETURNING state",
                              values, COUNT_OF(values), query_take_integer, &state}));
    *lapsed = state == NODE_LAPSED;
    return KVS_OK;
}

kvs_status node_rows_stop(db *d, const opaque_id *run, uint64_t timeout_ms) {
    return query_run(d, &(query){"UPDATE nodes SET state = 2, until_ms = now_ms() WHERE run = $1",
                                 &QUERY_BYTES(SLICE_OF(*run)), 1, .timeout_ms = timeout_ms});
}

bool node_row_succeeds(const node_row *heir, const node_row *gone) {
    return heir->serves && (opaque_id_equal(&heir->folder, &gone->folder) ||
                            (gone->state == NODE_STOPPED && !strcmp(heir->name, gone->name)));
}

kvs_status node_rows_forget(db *d, uint64_t age_ms, uint64_t most) {
    query_value values[] = {QUERY_INTEGER(age_ms), QUERY_INTEGER(most)};
    return query_run(
        d, &(query){"DELETE FROM nodes WHERE state <> 0 AND (serves = 0"
                    " OR until_ms + $1 < now_ms()"
                    " OR EXISTS (SELECT 1 FROM nodes AS heir WHERE heir.state = 0"
                    " AND heir.serves = 1 AND (heir.folder = nodes.folder"
                    " OR (nodes.state = 2 AND heir.name = nodes.name)))"
                    " OR run NOT IN (SELECT run FROM nodes WHERE state <> 0 AND serves = 1"
                    " ORDER BY until_ms DESC LIMIT $2))",
                    values, COUNT_OF(values)});
}
