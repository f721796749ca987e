#include "db/query.h"

#include "db/connection.h"

kvs_status query_run(db *d, const query *q) {
    return d->backend->run(d, q);
}

kvs_status query_take_integer(void *out, const query_value *columns) {
    *(uint64_t *)out = columns[0].integer;
    return KVS_OK;
}

kvs_status query_copy(const query_value *column, span out) {
    if (column->bytes.len != out.len)
        return FAIL(KVS_TAMPERED, "a row of the database is damaged; restore it from a backup");
    memcpy(out.ptr, column->bytes.ptr, out.len);
    return KVS_OK;
}
