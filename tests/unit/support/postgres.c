#include "support/postgres.h"

#include <arpa/inet.h>
#include <libpq-fe.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "support/test.h"

enum { PATIENCE_MS = 120000, POLL_US = 50000 };

static struct {
    pid_t pid;
    void *folder;
    char port[8], admin_url[64];
} server;

void test_postgres_crash(void) {
    if (server.pid > 0 && kill(server.pid, SIGQUIT) == 0)
        waitpid(server.pid, NULL, 0);
    server.pid = 0;
}

static void end(void) {
    test_postgres_crash();
    (void)test_folder_teardown(&server.folder);
}

/* The socket stays bound, so that the system gives the port to nobody else. */
static void reserve_port(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    assert_int_equal(bind(fd, (void *)&address, length), 0);
    assert_int_equal(getsockname(fd, (void *)&address, &length), 0);
    (void)snprintf(server.port, sizeof server.port, "%u", ntohs(address.sin_port));
    (void)snprintf(server.admin_url, sizeof server.admin_url,
                   "postgres://admin@127.0.0.1:%s/postgres", server.port);
}

static void administer(const char *sql) {
    PGconn *connection = PQconnectdb(server.admin_url);
    PGresult *result = PQexec(connection, sql);
    if (PQresultStatus(result) != PGRES_COMMAND_OK)
        fail_msg("%s", PQerrorMessage(connection));
    PQclear(result);
    PQfinish(connection);
}

void test_postgres_start(void) {
    if (server.pid)
        return;
    bool first = !server.folder;
    if (first) {
        assert_int_equal(test_folder_setup(&server.folder), 0);
        assert_int_equal(atexit(end), 0);
        reserve_port();
    }
    if ((server.pid = fork()) == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGQUIT) == 0)
            execl(SOURCE_ROOT "/scripts/run_postgres", "run_postgres", (char *)server.folder,
                  server.port, "-c", "log_min_messages=panic", NULL);
        _exit(1);
    }
    for (uint64_t until = clock_ms() + PATIENCE_MS; PQping(server.admin_url) != PQPING_OK;
         usleep(POLL_US))
        if (clock_ms() > until || waitpid(server.pid, NULL, WNOHANG) != 0)
            fail_msg("PostgreSQL did not start");
    if (first)
        administer("ALTER SCHEMA public OWNER TO kvseal");
}

void test_postgres_reset(void) {
    test_postgres_start();
    administer("SET client_min_messages = warning; DROP SCHEMA public CASCADE;"
               "CREATE SCHEMA public AUTHORIZATION kvseal");
}

const settings *test_postgres_settings(const char *node, const char *folder) {
    test_postgres_start();
    SCOPED(buf) text = {0};
    buf_printf(&text,
               "state: postgres://kvseal@127.0.0.1:%s/postgres\nfleet: {node: %s, folder: .}\n",
               server.port, node);
    const settings *s = NULL;
    assert_ok(settings_parse("kvseal.yaml", folder, buf_slice(&text), &s));
    return s;
}

db *test_postgres_open(void) {
    SCOPED(held_settings) s = test_postgres_settings("node", "/");
    db *d = NULL;
    assert_ok(db_open_state(s, &d));
    return d;
}
