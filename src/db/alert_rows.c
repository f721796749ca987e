#include "db/alert_rows.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/calendar.h"
#include "config/rule.h"
#include "crypto/hash.h"
#include "db/query.h"

#define COLUMNS                                                                                    \
    "id, first_ms, last_ms, repeats, kind, node, org, project, pseudonym, key_id, message,"        \
    " evidence, response, until_ms"

#define TEXT(text) QUERY_BYTES(slice_text(text))
#define COPY_TEXT(array, column) snprintf(array, sizeof(array), "%.*s", SLICE_ARG((column).bytes))

static const char *const *const actions = rule_words[RULE_ON_PROBING];

static kvs_status take_row(void *rows, const query_value *columns) {
    alert_row row = {.first_ms = columns[1].integer,
                     .last_ms = columns[2].integer,
                     .count = columns[3].integer,
                     .until_ms = columns[13].integer};
    TRY(query_copy(&columns[0], SPAN_OF(row.id)));
    COPY_TEXT(row.kind, columns[4]);
    COPY_TEXT(row.node, columns[5]);
    COPY_TEXT(row.org, columns[6]);
    COPY_TEXT(row.project, columns[7]);
    TRY(query_copy(&columns[8], SPAN_OF(row.pseudonym)));
    TRY(query_copy(&columns[9], SPAN_OF(row.key)));
    COPY_TEXT(row.message, columns[10]);
    COPY_TEXT(row.evidence, columns[11]);
    while (row.action < ACTION_ALERT && !slice_is(columns[12].bytes, actions[row.action]))
        row.action++;
    buf_add(rows, SLICE_OF(row));
    return buf_status(rows);
}

/* A node's own alerts are the same only if their words are. */
static digest subject_of(const alert_row *row) {
    hasher h;
    hash_start(&h);
    hash_add_field(&h, slice_text(row->kind));
    hash_add_field(&h, slice_text(row->org));
    hash_add_field(&h, slice_text(row->org[0] ? row->project : row->node));
    hash_add_field(&h, row->org[0] ? SLICE_OF(row->pseudonym) : slice_text(row->message));
    return hash_finish(&h);
}

#define TRIM(which)                                                                                \
    "DELETE FROM alerts WHERE org = $1 AND " which " AND id NOT IN (SELECT id FROM alerts"         \
    " WHERE org = $1 AND " which " ORDER BY last_ms DESC LIMIT $3)"

/* Makes room for the row. Those in force are counted apart, so that plain alerts end no response.
 */
static kvs_status trim_org(db *d, const alert_row *row) {
    query_value values[] = {TEXT(row->org), QUERY_INTEGER(row->last_ms),
                            QUERY_INTEGER(ALERTS_PER_ORG - 1)};
    if (row->until_ms > row->last_ms)
        TRY(query_run(d, &(query){TRIM("until_ms > $2"), values, COUNT_OF(values)}));
    return query_run(d, &(query){TRIM("until_ms <= $2"), values, COUNT_OF(values)});
}

static kvs_status put(db *d, const alert_row *row, const digest *subject) {
    query_value values[] = {
        QUERY_BYTES(SLICE_OF(row->id)),
        QUERY_INTEGER(row->first_ms),
        QUERY_INTEGER(row->last_ms),
        QUERY_INTEGER(row->count),
        TEXT(row->kind),
        TEXT(row->node),
        TEXT(row->org),
        TEXT(row->project),
        QUERY_BYTES(SLICE_OF(row->pseudonym)),
        QUERY_BYTES(SLICE_OF(row->key)),
        TEXT(row->message),
        TEXT(row->evidence),
        TEXT(actions[row->action]),
        QUERY_INTEGER(row->until_ms),
        QUERY_BYTES(SLICE_OF(*subject)),
    };
    TRY(query_run(d, &(query){"DELETE FROM alerts WHERE id = $1", values, 1}));
    return query_run(d, &(query){"INSERT INTO alerts (" COLUMNS ", subject) VALUES ($1, $2, $3, $4,"
                                 " $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)",
                                 values, COUNT_OF(values)});
}

/* Returns whether a response starts. One in force is extended or tightened, and never cut short. */
static bool merge(alert_row *row, const alert_row *earlier) {
    bool in_force = earlier->until_ms > row->last_ms;
    bool starts = row->until_ms && (!in_force || row->action < earlier->action);
    alert_row merged = *earlier;
    merged.count += row->count;
    merged.last_ms = MAX(row->last_ms, earlier->last_ms);
    merged.until_ms = MAX(row->until_ms, earlier->until_ms);
    merged.action = starts ? row->action : earlier->action;
    memcpy(merged.node, row->node, sizeof merged.node);
    *row = merged;
    return starts;
}

kvs_status alert_rows_fold(db *d, alert_row *row, bool *is_news) {
    digest subject = subject_of(row);
    query_value values[] = {QUERY_BYTES(SLICE_OF(subject)),
                            QUERY_INTEGER(row->last_ms - MIN(row->last_ms, ALERTS_FOLD_MS)),
                            QUERY_INTEGER(row->last_ms)};
    SCOPED(buf) earlier = {0};
    TRY(query_run(d, &(query){"SELECT " COLUMNS " FROM alerts WHERE subject = $1 AND"
                              " (last_ms > $2 OR until_ms > $3) ORDER BY last_ms DESC LIMIT 1",
                              values, COUNT_OF(values), take_row, &earlier}));
    *is_news = !earlier.len || merge(row, alert_rows_at(&earlier, 0));
    if (*is_news)
        TRY(trim_org(d, row));
    return put(d, row, &subject);
}

static bool same_subject(const alert_row *a, const alert_row *b) {
    if (!opaque_id_equal(&a->pseudonym, &b->pseudonym) || strcmp(a->kind, b->kind) != 0 ||
        strcmp(a->org, b->org) != 0)
        return false;
    return (a->org[0] ? strcmp(a->project, b->project) : strcmp(a->message, b->message)) == 0;
}

bool alert_rows_fold_into(const buf *rows, alert_row *row, bool *is_news) {
    for (size_t i = 0; i < alert_rows_in(rows); i++) {
        alert_row *earlier = alert_rows_at(rows, i);
        if (same_subject(earlier, row)) {
            *is_news = merge(row, earlier);
            *earlier = *row;
            return true;
        }
    }
    return false;
}

kvs_status alert_rows_lift(db *d, const opaque_id *id, uint64_t now_ms) {
    query_value values[] = {QUERY_INTEGER(now_ms), QUERY_BYTES(SLICE_OF(*id))};
    return query_run(d, &(query){"UPDATE alerts SET until_ms = $1 WHERE id = $2 AND until_ms > $1",
                                 values, COUNT_OF(values)});
}

kvs_status alert_rows_prune(db *d, uint64_t now_ms) {
    uint64_t kept_ms = (uint64_t)ALERTS_KEPT_DAYS * CALENDAR_DAY_MS;
    query_value values[] = {QUERY_INTEGER(now_ms - MIN(now_ms, kept_ms)), QUERY_INTEGER(now_ms)};
    return query_run(d, &(query){"DELETE FROM alerts WHERE last_ms < $1 AND until_ms <= $2", values,
                                 COUNT_OF(values)});
}

typedef struct {
    buf sql;
    query_value values[7];
    size_t count;
} selection;

static void selection_cleanup(selection *s) {
    buf_cleanup(&s->sql);
}

static void add_clause(selection *s, const char *clause, query_value value) {
    if (value.is_integer ? !value.integer : !value.bytes.len)
        return;
    s->values[s->count++] = value;
    buf_printf(&s->sql, " %s $%zu", clause, s->count);
}

kvs_status alert_rows_read(db *d, const alert_filter *filter, buf *rows) {
    SCOPED(selection) s = {0};
    buf_text(&s.sql, "SELECT " COLUMNS " FROM alerts WHERE repeats > 0");
    add_clause(&s, "AND id =", QUERY_BYTES(filter->id));
    add_clause(&s, "AND org =", QUERY_BYTES(filter->org));
    add_clause(&s, "AND project =", QUERY_BYTES(filter->project));
    add_clause(&s, "AND kind =", QUERY_BYTES(filter->kind));
    add_clause(&s, "AND last_ms >=", QUERY_INTEGER(filter->since_ms));
    add_clause(&s, "AND until_ms >", QUERY_INTEGER(filter->in_force_at_ms));
    buf_text(&s.sql, " ORDER BY");
    if (filter->in_turns)
        buf_text(&s.sql, " row_number() OVER (PARTITION BY org ORDER BY last_ms DESC),");
    add_clause(&s, "last_ms DESC, id LIMIT", QUERY_INTEGER(MAX(filter->limit, 1)));
    const char *sql = buf_cstr(&s.sql);
    TRY(buf_status(&s.sql));
    return query_run(d, &(query){sql, s.values, s.count, take_row, rows});
}

kvs_status alert_rows_count(db *d, slice org, slice project, uint64_t since_ms, uint64_t *out) {
    query_value values[] = {QUERY_BYTES(org), QUERY_BYTES(project), QUERY_INTEGER(since_ms)};
    return query_run(d, &(query){"SELECT count(*) FROM alerts"
                                 " WHERE org = $1 AND project = $2 AND last_ms >= $3",
                                 values, COUNT_OF(values), query_take_integer, out});
}
