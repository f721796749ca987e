#include "db/postgres_link.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

enum { MOST_OPTIONS = 80, MOST_PARAMETERS = 64, HOST_WAIT_MS = 3000, BYTEA = 17, BIGINT = 20 };

/* The server's own limits free what a paused or cut-off node holds. */
static const char SESSION[] =
    "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '7s';"
    "SET statement_timeout = '5min'; SET default_transaction_isolation = 'read committed';"
    "SET client_min_messages = warning; SET tcp_keepalives_idle = 30;"
    "SET tcp_keepalives_interval = 10; SET tcp_user_timeout = '30s';"
    "SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') <> 'remote_apply'";

kvs_status postgres_address_init(postgres_address *a, const fleet_settings *fleet) {
    for (size_t i = 0; i < fleet->names.count; i++) {
        const char *name = fleet->names.items[i], *value = fleet->values.items[i];
        if (strcmp(name, "host") == 0)
            buf_text(&a->hosts, value);
        else if (strcmp(name, "port") == 0)
            buf_text(&a->ports, value);
        else
            buf_printf(&a->options, "%s%c%s%c", name, 0, value, 0);
    }
    if (fleet->password.env)
        buf_printf(&a->password_env, "%s%c", fleet->password.env, 0);
    if (fleet->password.file)
        buf_printf(&a->password_file, "%s%c", fleet->password.file, 0);
    if (a->options.failed || a->hosts.failed || a->ports.failed || a->password_env.failed ||
        a->password_file.failed)
        return FAIL_NO_MEMORY();
    /* Either could lead to another machine than the one whose name was judged. */
    if (getenv("PGHOSTADDR") || getenv("PGSERVICE"))
        return FAIL(KVS_INVALID, "unset PGHOSTADDR and PGSERVICE; the URL alone names the server");
    return KVS_OK;
}

void postgres_address_cleanup(postgres_address *a) {
    buf_cleanup(&a->options);
    buf_cleanup(&a->hosts);
    buf_cleanup(&a->ports);
    buf_cleanup(&a->password_env);
    buf_cleanup(&a->password_file);
}

void postgres_link_close(postgres_link *l) {
    PQfinish(TAKE(l->connection));
}

bool postgres_link_is_sound(const postgres_link *l) {
    return l->connection && poll(&(struct pollfd){PQsocket(l->connection), POLLIN}, 1, 0) == 0;
}

static kvs_status broken(const postgres_link *l) {
    const char *cause = PQerrorMessage(l->connection);
    return FAIL(KVS_UNAVAILABLE, "%.*s", (int)strcspn(cause, "\n"), cause);
}

static kvs_status await(const postgres_link *l, short events, uint64_t deadline) {
    for (;;) {
        uint64_t now = clock_ms();
        struct pollfd socket = {PQsocket(l->connection), events};
        if (socket.fd < 0)
            return broken(l);
        int ready = poll(&socket, 1, now < deadline ? (int)(deadline - now) : 0);
        if (ready > 0)
            return KVS_OK;
        if (ready == 0)
            return FAIL(KVS_TIMEOUT, "no answer in time; check the server and the network");
        if (errno != EINTR)
            return FAIL_ERRNO("cannot wait for an answer");
    }
}

static int send_statement(PGconn *connection, const query *q) {
    Oid types[MOST_PARAMETERS];
    const char *values[MOST_PARAMETERS];
    int lengths[MOST_PARAMETERS], formats[MOST_PARAMETERS];
    uint64_t integers[MOST_PARAMETERS];
    for (size_t i = 0; i < q->parameter_count; i++) {
        const query_value *v = &q->parameters[i];
        integers[i] = htobe64(v->integer);
        slice bytes = v->is_integer ? SLICE_OF(integers[i]) : v->bytes;
        types[i] = v->is_integer ? BIGINT : BYTEA;
        values[i] = bytes.len ? (const char *)bytes.ptr : ""; /* never NULL */
        lengths[i] = (int)bytes.len;
        formats[i] = 1;
    }
    return PQsendQueryParams(connection, q->sql, (int)q->parameter_count, types, values, lengths,
                             formats, 1);
}

/* Leaves in *last the first error, or else the last result. */
static kvs_status exchange(postgres_link *l, const query *q, bool single, uint64_t deadline,
                           PGresult **last) {
    PGconn *c = l->connection;
    if (!(single ? send_statement(c, q) : PQsendQuery(c, q->sql)))
        return broken(l);
    for (;;) {
        int unsent = PQflush(c);
        if (unsent < 0)
            return broken(l);
        if (unsent || PQisBusy(c)) {
            TRY(await(l, unsent ? POLLIN | POLLOUT : POLLIN, deadline));
            if (!PQconsumeInput(c))
                return broken(l);
            continue;
        }
        PGresult *next = PQgetResult(c);
        if (!next)
            return *last && PQstatus(c) == CONNECTION_OK ? KVS_OK : broken(l);
        bool failed = *last && PQresultStatus(*last) == PGRES_FATAL_ERROR;
        PQclear(failed ? next : *last);
        *last = failed ? *last : next;
    }
}

/* Only the primary message: the detail may quote a row. */
static kvs_status refusal(const PGresult *result) {
    slice code = slice_text(PQresultErrorField(result, PG_DIAG_SQLSTATE));
    const char *cause = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    kvs_status status = slice_starts(code, "23")                              ? KVS_CONFLICT
                        : slice_is(code, "55P03") || slice_starts(code, "40") ? KVS_BUSY
                        : slice_starts(code, "57") || slice_starts(code, "08") ||
                                slice_starts(code, "25") || !code.len
                            ? KVS_UNAVAILABLE
                            : KVS_IO;
    return FAIL(status, "%s", cause ? cause : "the connection failed");
}

kvs_status postgres_link_ask(postgres_link *l, const query *q, uint64_t deadline, PGresult **rows) {
    if (!l->connection)
        return FAIL(KVS_UNAVAILABLE, "the connection was lost");
    if (q->parameter_count > MOST_PARAMETERS)
        return FAIL(KVS_TOO_LARGE, "a statement has more than %d parameters", MOST_PARAMETERS);
    OWNED(PGresult) result = NULL;
    kvs_status status = exchange(l, q, rows != NULL, deadline, &result);
    if (status == KVS_OK && l->unreplicated)
        status = FAIL(KVS_UNAVAILABLE, "a commit did not reach the synchronous standby");
    if (status != KVS_OK) {
        postgres_link_close(l);
        return status;
    }
    if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK) {
        if ((status = refusal(result)) == KVS_UNAVAILABLE)
            postgres_link_close(l); /* it may have become a standby */
        return status;
    }
    if (rows)
        *rows = TAKE(result);
    return KVS_OK;
}

/* A commit whose wait for the standby is cancelled succeeds, with only a warning. */
static void take_notice(void *link, const PGresult *notice) {
    if (slice_is(slice_text(PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION)),
                 "SyncRepWaitForLSN"))
        ((postgres_link *)link)->unreplicated = true;
}

/* The item of a list with commas, or its last. */
static const char *item(const buf *list, size_t index, buf *out) {
    slice rest = buf_slice(list), found = slice_split(&rest, ',');
    for (size_t i = 0; i < list->len && index; i++)
        if (list->ptr[i] == ',' && index--)
            found = slice_split(&rest, ',');
    buf_add(out, found);
    return buf_cstr(out);
}

/* The password is read each time, so that it can be rotated. */
static kvs_status dial(postgres_link *l, const postgres_address *a, size_t index) {
    SCOPED(buf) host = {0};
    SCOPED(buf) port = {0};
    SCOPED(buf) password = {0};
    secret_setting secret = {(const char *)a->password_env.ptr, (const char *)a->password_file.ptr};
    if (secret_setting_is_set(&secret))
        TRY_IN(secret_setting_read(&secret, &password), "fleet.password");
    const char *names[MOST_OPTIONS] = {"host", "port", "password", "application_name"};
    const char *values[MOST_OPTIONS] = {item(&a->hosts, index, &host),
                                        item(&a->ports, index, &port), buf_cstr(&password),
                                        "kvseal"};
    size_t count = 4;
    for (slice rest = buf_slice(&a->options); rest.len && count < MOST_OPTIONS - 2; count++) {
        names[count] = (const char *)slice_split(&rest, 0).ptr;
        values[count] = (const char *)slice_split(&rest, 0).ptr;
    }
    names[count] = "target_session_attrs";
    values[count] = "read-write";
    if (!host.failed && !port.failed && !password.failed)
        *l = (postgres_link){PQconnectStartParams(names, values, 0)};
    if (password.ptr)
        explicit_bzero(password.ptr, password.cap);
    return l->connection ? KVS_OK : FAIL_NO_MEMORY();
}

static kvs_status greet(postgres_link *l, uint64_t deadline) {
    PQsetNoticeReceiver(l->connection, take_notice, l);
    for (PostgresPollingStatusType step = PGRES_POLLING_WRITING; step != PGRES_POLLING_OK;
         step = PQconnectPoll(l->connection)) {
        if (step == PGRES_POLLING_FAILED)
            return broken(l);
        TRY(await(l, step == PGRES_POLLING_READING ? POLLIN : POLLOUT, deadline));
    }
    if (PQsetnonblocking(l->connection, 1) != 0)
        return broken(l);
    return postgres_link_ask(l, &(query){SESSION}, deadline, NULL);
}

/* libpq would try the hosts itself, but unless it may block, it waits for ever on a silent one. */
kvs_status postgres_link_open(postgres_link *l, postgres_address *a, uint64_t deadline) {
    size_t hosts = 1, first = a->first_host;
    for (size_t i = 0; i < a->hosts.len; i++)
        hosts += a->hosts.ptr[i] == ',';
    for (size_t tried = 1;; tried++) {
        TRY(dial(l, a, (first + tried - 1) % hosts));
        kvs_status status =
            greet(l, tried == hosts ? deadline : MIN(deadline, clock_ms() + HOST_WAIT_MS));
        if (status == KVS_OK)
            return KVS_OK;
        postgres_link_close(l);
        a->first_host = (first + tried) % hosts;
        if (tried == hosts || clock_ms() >= deadline)
            return status;
    }
}
