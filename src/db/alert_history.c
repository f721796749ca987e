#include "db/alert_history.h"

#include "db/query.h"

typedef struct {
    alert_history_visit *visit;
    void *context;
} visitor;

static kvs_status take_row(void *context, const query_value *columns) {
    const visitor *v = context;
    v->visit(v->context, columns[0].bytes, columns[1].bytes, columns[2].integer);
    return KVS_OK;
}

kvs_status alert_history_each(db *d, uint64_t since_ms, alert_history_visit *visit, void *context) {
    return query_run(d,
                     &(query){"SELECT org, project, count(*) FROM alerts WHERE last_ms >= $1"
                              " GROUP BY org, project",
                              &QUERY_INTEGER(since_ms), 1, take_row, &(visitor){visit, context}});
}
