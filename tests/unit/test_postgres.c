/* What only PostgreSQL has: its URL, shared starts, lost connections and paused writers. */
#include <libpq-fe.h>
#include <signal.h>
#include <unistd.h>

#include "base/thread.h"
#include "db/page_rows.h"
#include "db/query.h"
#include "support/postgres.h"
#include "support/test.h"

static kvs_status parse(const char *text, const settings **out) {
    return settings_parse("kvseal.yaml", "/etc/kvseal", slice_text(text), out);
}

#define VAULT "\nroot: {type: vault, url: 'http://127.0.0.1:1', token: {env: T}}"

static void unsafe_urls_are_refused_without_being_repeated(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"state: postgres://u:hunter2@localhost/d", "holds a password"},
        {"state: postgres://u@localhost/d?password=hunter2", "holds a password"},
        {"state: postgres://u:hunter2/x@localhost/d", "port"},
        {"state: postgres://u:hunter2%zz@localhost/d", "escapes"},
        {"state: host=db password=hunter2", "takes a folder"},
        {"state: mysql://u:hunter2@db/d", "takes a folder"},
        {"state: postgres://u@db.example/d?sslmode=require", "verified TLS"},
        {"state: postgres://u@db.example/d?sslmode=verify-ca", "verified TLS"},
        {"state: postgres://u@localhost,192.0.2.1/d?sslmode=disable", "verified TLS"},
        {"state: postgres://u@localhost.example/d?sslmode=prefer", "verified TLS"},
        {"state: postgres://u@localhost/d?host=db.example&sslmode=allow", "verified TLS"},
        {"state: postgres://u@localhost/d?hostaddr=192.0.2.1", "hostaddr"},
        {"state: postgres://u@localhost", "a host and a database"},
        {"state: postgres:///d", "a host and a database"},
        {"state: postgres://localhost/d\nfleet: {node: a/b}", "cannot name a node"},
        {"state: state\nfleet: {node: a}", "needs PostgreSQL"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const settings *s = NULL;
        assert_fails(parse(cases[i][0], &s), KVS_INVALID, cases[i][1]);
        assert_null(strstr(status_message(), "hunter2"));
    }
}

static const char *option(const settings *s, const char *name) {
    const char *value = "";
    for (size_t i = 0; i < s->fleet.names.count; i++)
        if (strcmp(s->fleet.names.items[i], name) == 0)
            value = s->fleet.values.items[i];
    return value;
}

static void another_machine_gets_verified_tls_unless_waived(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"state: postgresql://u@a.example:1,b.example:2/d" VAULT, "sslmode", "verify-full"},
        {"state: postgres://u@a.example/d?sslrootcert=ca.pem" VAULT, "sslrootcert",
         "/etc/kvseal/ca.pem"},
        {"state: postgres://u@a.example/d?sslmode=disable\nfleet: {transport: any}" VAULT,
         "sslmode", "disable"},
        {"state: postgres://u@[::1],127.0.0.1,%2Frun/d" VAULT, "sslmode", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(held_settings) s = NULL;
        assert_ok(parse(cases[i][0], &s));
        assert_string_equal(option(s, cases[i][1]), cases[i][2]);
        assert_string_equal(s->state, "/etc/kvseal/state");
        assert_string_equal(s->tiers[1].path, "/etc/kvseal/state/blocks");
    }
}

static uint64_t ask(db *d, const char *sql) {
    uint64_t answer = 0;
    assert_ok(query_run(d, &(query){sql, .visit = query_take_integer, .context = &answer}));
    return answer;
}

static void *open_and_close(void *values) {
    OWNED(db) d = NULL;
    return db_open_state(values, &d) == KVS_OK ? values : NULL;
}

static void nodes_start_together_and_leave_a_newer_schema_alone(void **state) {
    (void)state;
    SCOPED(held_settings) s = test_postgres_settings("a", "/");
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_ok(thread_start(&threads[i], "node", open_and_close, (void *)s));
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *opened = NULL;
        pthread_join(threads[i], &opened);
        assert_non_null(opened);
    }
    OWNED(db) d = test_postgres_open();
    ask(d, "UPDATE kvseal_version SET version = version + 1000");
    db *refused = NULL;
    assert_fails(db_open_state(s, &refused), KVS_NEWER, "upgrade kvseal");
    assert_true(ask(d, "SELECT version FROM kvseal_version") > 1000);
    ask(d, "UPDATE kvseal_version SET version = version - 1000");
}

static kvs_status put_page(db *d, void *id) {
    return page_rows_put(d, *(uint32_t *)id, SLICE("page"));
}

static void commits_outlast_a_crash_and_links_come_back(void **state) {
    (void)state;
    OWNED(db) before = test_postgres_open();
    ask(before, "ALTER ROLE kvseal SET synchronous_commit = off");
    OWNED(db) d = test_postgres_open();
    assert_true(ask(d, "SELECT current_setting('synchronous_commit') = 'on'"));
    assert_ok(db_write(d, put_page, &(uint32_t){1}));
    test_postgres_crash();
    assert_fails(db_write(d, put_page, &(uint32_t){2}), KVS_UNAVAILABLE, "PostgreSQL");
    test_postgres_start();
    assert_int_equal(ask(d, "SELECT sum(id) FROM key_pages"), 1);
    assert_int_equal(ask(before, "SELECT sum(id) FROM key_pages"), 1); /* it never saw the crash */
}

static void a_frozen_server_costs_one_deadline(void **state) {
    (void)state;
    OWNED(db) d = test_postgres_open();
    pid_t backend = (pid_t)ask(d, "SELECT pg_backend_pid()");
    assert_int_equal(kill(backend, SIGSTOP), 0);
    kvs_status status = query_run(d, &(query){"SELECT 1", .timeout_ms = 100});
    assert_int_equal(kill(backend, SIGCONT), 0);
    assert_fails(status, KVS_TIMEOUT, "no answer");
    assert_int_not_equal(ask(d, "SELECT pg_backend_pid()"), backend);
}

static kvs_status pause_while_another_writes(db *d, void *other) {
    TRY(put_page(d, &(uint32_t){10}));
    assert_ok(db_write(other, put_page, &(uint32_t){11}));
    return KVS_OK;
}

static void a_paused_writer_is_thrown_out_and_commits_nothing(void **state) {
    (void)state;
    OWNED(db) d = test_postgres_open();
    OWNED(db) other = test_postgres_open();
    assert_int_equal(db_write(d, pause_while_another_writes, other), KVS_UNAVAILABLE);
    assert_int_equal(ask(d, "SELECT sum(id) FROM key_pages WHERE id >= 10"), 11);
}

/* Without the message that ends a statement, the server does not count the session as idle. */
static void so_is_one_that_paused_inside_a_statement(void **state) {
    (void)state;
    SCOPED(held_settings) s = test_postgres_settings("a", "/");
    OWNED(db) d = test_postgres_open();
    PGconn *paused = PQconnectdb(s->fleet.url);
    assert_true(PQenterPipelineMode(paused));
    assert_true(PQsendQueryParams(paused, "SELECT pg_advisory_xact_lock(1802924901, 24940)", 0,
                                  NULL, NULL, NULL, NULL, 0));
    assert_true(PQsendFlushRequest(paused));
    PGresult *locked = PQgetResult(paused);
    assert_int_equal(PQresultStatus(locked), PGRES_TUPLES_OK);
    PQclear(locked);
    assert_ok(db_write(d, put_page, &(uint32_t){12}));
    assert_int_equal(ask(d, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), 0);
    PQfinish(paused);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unsafe_urls_are_refused_without_being_repeated),
        cmocka_unit_test(another_machine_gets_verified_tls_unless_waived),
        cmocka_unit_test(nodes_start_together_and_leave_a_newer_schema_alone),
        cmocka_unit_test(commits_outlast_a_crash_and_links_come_back),
        cmocka_unit_test(a_frozen_server_costs_one_deadline),
        cmocka_unit_test(a_paused_writer_is_thrown_out_and_commits_nothing),
        cmocka_unit_test(so_is_one_that_paused_inside_a_statement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
