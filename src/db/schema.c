#include "db/schema.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buf.h"
#include "db/connection.h"
#include "db/query.h"

/* Entry N takes version N to N + 1. Add to the end; never change one that was released.
 * They serve both databases, so they use only the types INTEGER and BLOB, and the literal x''. */
static const char *const MIGRATIONS[] = {
    "CREATE TABLE key_pages (id INTEGER PRIMARY KEY, sealed BLOB NOT NULL);"
    "CREATE TABLE credentials (id BLOB PRIMARY KEY, hash BLOB NOT NULL, kind INTEGER NOT NULL,"
    " role INTEGER NOT NULL, org BLOB NOT NULL, project BLOB NOT NULL, user_id BLOB NOT NULL,"
    " created_ms INTEGER NOT NULL, expires_ms INTEGER NOT NULL, revoked_ms INTEGER);"
    "CREATE TABLE erasures (id BLOB PRIMARY KEY, started_ms INTEGER NOT NULL,"
    " level INTEGER NOT NULL, org BLOB NOT NULL, project BLOB NOT NULL,"
    " user_pseudonym BLOB NOT NULL, session_pseudonym BLOB NOT NULL, slot_ids BLOB NOT NULL,"
    " generations INTEGER NOT NULL, keys_revoked INTEGER NOT NULL);",

    "CREATE TABLE policies (org BLOB NOT NULL, project BLOB NOT NULL, author INTEGER NOT NULL,"
    " name BLOB NOT NULL, value BLOB NOT NULL, PRIMARY KEY (org, project, author, name));"
    "CREATE TABLE usage (day INTEGER NOT NULL, org BLOB NOT NULL, project BLOB NOT NULL,"
    " key BLOB NOT NULL, model BLOB NOT NULL, requests INTEGER NOT NULL,"
    " prompt_tokens INTEGER NOT NULL, cached_tokens INTEGER NOT NULL,"
    " completion_tokens INTEGER NOT NULL, estimated_tokens INTEGER NOT NULL,"
    " unnamed_requests INTEGER NOT NULL, PRIMARY KEY (day, org, project, key, model));"
    "CREATE TABLE usage_batch (id BLOB PRIMARY KEY);",

    "CREATE TABLE preambles (id BLOB PRIMARY KEY, org BLOB NOT NULL, project BLOB NOT NULL,"
    " name BLOB NOT NULL, model BLOB NOT NULL, created_ms INTEGER NOT NULL, sealed BLOB NOT NULL);",

    "ALTER TABLE erasures ADD COLUMN keeps_keys INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE erasures ADD COLUMN ref BLOB NOT NULL DEFAULT x'';"
    "ALTER TABLE erasures ADD COLUMN details BLOB NOT NULL DEFAULT x'';"
    "CREATE TABLE certificates (id BLOB PRIMARY KEY, started_ms INTEGER NOT NULL,"
    " level INTEGER NOT NULL, org BLOB NOT NULL, project BLOB NOT NULL, ref BLOB NOT NULL,"
    " token BLOB NOT NULL);"
    "CREATE INDEX certificates_in_order ON certificates (started_ms, id, org, project, ref);"
    "CREATE TABLE holds (id BLOB PRIMARY KEY, set_ms INTEGER NOT NULL, level INTEGER NOT NULL,"
    " org BLOB NOT NULL, project BLOB NOT NULL, user_id BLOB NOT NULL,"
    " session_pseudonym BLOB NOT NULL, reason BLOB NOT NULL, by_name BLOB NOT NULL,"
    " by_role INTEGER NOT NULL, by_id BLOB NOT NULL);"
    "CREATE INDEX holds_by_org ON holds (org);",

    "CREATE TABLE policy_editions (org BLOB PRIMARY KEY, changes INTEGER NOT NULL);",

    "ALTER TABLE key_pages ADD COLUMN number INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX key_pages_by_number ON key_pages (number);"
    "CREATE TABLE key_changes (number INTEGER PRIMARY KEY, stamp INTEGER NOT NULL);"
    "CREATE TABLE key_tree (id INTEGER PRIMARY KEY, tree INTEGER NOT NULL DEFAULT 0,"
    " number INTEGER NOT NULL DEFAULT 0, stamp INTEGER NOT NULL DEFAULT 0,"
    " erasures INTEGER NOT NULL DEFAULT 0, writer INTEGER NOT NULL DEFAULT 0,"
    " beat INTEGER NOT NULL DEFAULT 0, broken INTEGER NOT NULL DEFAULT 0,"
    " root_names BLOB NOT NULL DEFAULT x'');",

    "CREATE TABLE alerts (id BLOB PRIMARY KEY, subject BLOB NOT NULL, first_ms INTEGER NOT NULL,"
    " last_ms INTEGER NOT NULL, repeats INTEGER NOT NULL, kind BLOB NOT NULL, node BLOB NOT NULL,"
    " org BLOB NOT NULL, project BLOB NOT NULL, pseudonym BLOB NOT NULL, key_id BLOB NOT NULL,"
    " message BLOB NOT NULL, evidence BLOB NOT NULL, response BLOB NOT NULL,"
    " until_ms INTEGER NOT NULL);"
    "CREATE INDEX alerts_by_subject ON alerts (subject);"
    "CREATE INDEX alerts_by_org ON alerts (org, last_ms);"
    "CREATE INDEX alerts_by_time ON alerts (last_ms);"
    "CREATE INDEX alerts_by_end ON alerts (until_ms);",

    "ALTER TABLE usage_batch ADD COLUMN marked_ms INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE tidings (run BLOB NOT NULL, number INTEGER NOT NULL, told_ms INTEGER NOT NULL,"
    " body BLOB NOT NULL, PRIMARY KEY (run, number));",

    "CREATE TABLE logs (origin BLOB PRIMARY KEY, node BLOB NOT NULL, begun_ms INTEGER NOT NULL,"
    " seen_ms INTEGER NOT NULL, shipped_ms INTEGER NOT NULL,"
    " first_kept INTEGER NOT NULL DEFAULT 0, records INTEGER NOT NULL DEFAULT 0,"
    " checkpoint BLOB NOT NULL DEFAULT x'', retirement BLOB NOT NULL DEFAULT x'');"
    "CREATE TABLE log_parts (origin BLOB NOT NULL, first_record INTEGER NOT NULL,"
    " end_record INTEGER NOT NULL, opening BLOB NOT NULL, lines BLOB NOT NULL,"
    " checkpoint BLOB NOT NULL, PRIMARY KEY (origin, end_record));"
    "CREATE TABLE log_keys (origin BLOB NOT NULL, kid BLOB NOT NULL, jwk BLOB NOT NULL,"
    " added_ms INTEGER NOT NULL, PRIMARY KEY (origin, kid));"
    "CREATE TABLE transfers (id BLOB PRIMARY KEY, done_ms INTEGER NOT NULL);",

    "CREATE TABLE changes (number INTEGER PRIMARY KEY, kind INTEGER NOT NULL, body BLOB NOT NULL);"
    "CREATE TABLE nodes (run BLOB PRIMARY KEY, name BLOB NOT NULL, version BLOB NOT NULL,"
    " serves INTEGER NOT NULL, lease_ms INTEGER NOT NULL, applied INTEGER NOT NULL,"
    " settings_stamp INTEGER NOT NULL, state INTEGER NOT NULL, renewals INTEGER NOT NULL,"
    " until_ms INTEGER NOT NULL, folder BLOB NOT NULL);"
    "CREATE TABLE erasure_owners (id BLOB PRIMARY KEY, run BLOB NOT NULL, purge INTEGER NOT NULL,"
    " announced INTEGER NOT NULL);"
    "CREATE TABLE erasure_acks (id BLOB NOT NULL, run BLOB NOT NULL, name BLOB NOT NULL,"
    " report BLOB NOT NULL, PRIMARY KEY (id, run));",
};

kvs_status schema_check(const char *path, uint64_t version) {
    if (version > COUNT_OF(MIGRATIONS))
        return FAIL(KVS_NEWER,
                    "%s was written by a newer kvseal (version %" PRIu64
                    ", and this one reads up to %zu) and is left untouched; upgrade kvseal",
                    path, version, COUNT_OF(MIGRATIONS));
    return KVS_OK;
}

kvs_status schema_version(db *d, uint64_t *out) {
    *out = 0;
    TRY(query_run(d, &(query){"PRAGMA user_version", .visit = query_take_integer, .context = out}));
    return schema_check(d->path, *out);
}

static kvs_status apply_migrations(db *d, void *from) {
    for (uint64_t i = *(uint64_t *)from; i < COUNT_OF(MIGRATIONS); i++)
        TRY(connection_execute(d, MIGRATIONS[i]));
    char sql[64];
    snprintf(sql, sizeof sql, "PRAGMA user_version = %zu", COUNT_OF(MIGRATIONS));
    return connection_execute(d, sql);
}

kvs_status schema_migrate(db *d, uint64_t from) {
    if (from == COUNT_OF(MIGRATIONS))
        return KVS_OK;
    TRY(db_write(d, apply_migrations, &from));
    /* Puts the version in the file's header, where an older kvseal looks first. */
    return connection_execute(d, "PRAGMA wal_checkpoint");
}

static kvs_status apply_translated(db *d, const char *migration) {
    static const char *const WORDS[][2] = {
        {" INTEGER", " BIGINT"}, {" BLOB", " BYTEA"}, {" x''", " ''::BYTEA"}};
    SCOPED(buf) sql = {0};
    while (*migration) {
        size_t i = 0;
        while (i < COUNT_OF(WORDS) && strncmp(migration, WORDS[i][0], strlen(WORDS[i][0])) != 0)
            i++;
        bool found = i < COUNT_OF(WORDS);
        buf_add(&sql, found ? slice_text(WORDS[i][1]) : slice_make(migration, 1));
        migration += found ? strlen(WORDS[i][0]) : 1;
    }
    const char *text = buf_cstr(&sql);
    TRY(buf_status(&sql));
    return connection_execute(d, text);
}

/* Reads the version under the writer's lock, since several nodes may start at once. */
kvs_status schema_migrate_shared(db *d, void *unused) {
    (void)unused;
    uint64_t present = 0, version = 0;
    TRY(query_run(d, &(query){"SELECT count(*) FROM pg_tables WHERE tablename = 'kvseal_version'"
                              " AND schemaname = current_schema()",
                              .visit = query_take_integer, .context = &present}));
    if (!present)
        TRY(connection_execute(d, "CREATE TABLE kvseal_version (version BIGINT PRIMARY KEY);"
                                  "INSERT INTO kvseal_version VALUES (0);"
                                  "CREATE FUNCTION now_ms() RETURNS BIGINT LANGUAGE SQL AS 'SELECT"
                                  " (extract(epoch FROM clock_timestamp()) * 1000)::BIGINT'"));
    TRY(query_run(d, &(query){"SELECT version FROM kvseal_version", .visit = query_take_integer,
                              .context = &version}));
    TRY(schema_check(d->path, version));
    for (uint64_t i = version; i < COUNT_OF(MIGRATIONS); i++)
        TRY(apply_translated(d, MIGRATIONS[i]));
    return query_run(d, &(query){"UPDATE kvseal_version SET version = $1 WHERE version < $1",
                                 &QUERY_INTEGER(COUNT_OF(MIGRATIONS)), 1});
}
