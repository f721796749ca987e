/* Writes replies. Declared in server.h. */
#include "http/connection.h"

/* Past this much unsent output, the writer is asked to wait. */
enum { HIGH_WATER = 32 << 10 };

static const char *reason_for(int status) {
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {
        {200, "OK"},
        {201, "Created"},
        {302, "Found"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {415, "Unsupported Media Type"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "";
}

int http_status_of(kvs_status status) {
    switch (status) {
    case KVS_OK:
        return 200;
    case KVS_INVALID:
        return 400;
    case KVS_UNKNOWN_KEY:
        return 401;
    case KVS_DENIED:
        return 403;
    case KVS_NOT_FOUND:
        return 404;
    case KVS_CONFLICT:
    case KVS_ERASED:
        return 409;
    case KVS_TOO_LARGE:
        return 413;
    case KVS_BUSY:
        return 429;
    case KVS_UNAVAILABLE:
    case KVS_CANCELLED:
    case KVS_NO_MEMORY:
        return 503;
    case KVS_TIMEOUT:
        return 504;
    default:
        return 500;
    }
}

/* `body` is NULL for a streamed reply. */
static void send_head(connection *c, int status, const char *type, slice headers,
                      const slice *body) {
    /* An unread body would be taken for the next request. */
    c->keep_alive = c->keep_alive && c->parser.complete && !c->server->keeps_none_alive;
    c->chunked = !body && c->parser.llhttp.http_minor > 0;
    char room[1024];
    SCOPED(buf) head = BUF_ON(room);
    buf_text(&head, "HTTP/1.1 ");
    buf_decimal(&head, (uint64_t)status);
    buf_u8(&head, ' ');
    buf_text(&head, reason_for(status));
    buf_text(&head, "\r\nContent-Type: ");
    buf_text(&head, type);
    if (body) {
        buf_text(&head, "\r\nContent-Length: ");
        buf_decimal(&head, body->len);
    }
    if (c->chunked)
        buf_text(&head, "\r\nTransfer-Encoding: chunked");
    if (!c->keep_alive)
        buf_text(&head, "\r\nConnection: close");
    buf_text(&head, "\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n");
    bool with_body = body && !slice_is(c->exchange.method, "HEAD");
    slice pieces[] = {buf_slice(&head), headers, SLICE("\r\n"), with_body ? *body : (slice){0}};
    stream_write(&c->stream, pieces, COUNT_OF(pieces));
}

void http_reply(http_exchange *x, int status, const char *content_type, slice headers, slice body) {
    connection *c = CONTAINER_OF(x, connection, exchange);
    send_head(c, status, content_type, headers, &body);
    connection_finish(c);
}

void http_reply_hold(http_exchange *x, budget_claim *claim) {
    CONTAINER_OF(x, connection, exchange)->unsent = *claim;
    *claim = (budget_claim){0};
}

void http_reply_begin(http_exchange *x, int status, const char *content_type, slice headers) {
    send_head(CONTAINER_OF(x, connection, exchange), status, content_type, headers, NULL);
}

static void send_data(connection *c, slice data, bool last) {
    char size[24] = "", *end = size + sizeof size, *at = memcpy(end - 2, "\r\n", 2);
    slice pieces[] = {{0}, data, {0}, {0}};
    if (c->chunked && data.len) {
        for (size_t left = data.len; left; left /= 16)
            *--at = "0123456789abcdef"[left % 16];
        pieces[0] = slice_make(at, (size_t)(end - at));
        pieces[2] = SLICE("\r\n");
    }
    if (c->chunked && last)
        pieces[3] = SLICE("0\r\n\r\n");
    stream_write(&c->stream, pieces, COUNT_OF(pieces));
}

bool http_reply_write(http_exchange *x, slice data) {
    connection *c = CONTAINER_OF(x, connection, exchange);
    send_data(c, data, false);
    c->congested |= stream_queued(&c->stream) > HIGH_WATER;
    return !c->congested;
}

void http_reply_end(http_exchange *x, slice data) {
    connection *c = CONTAINER_OF(x, connection, exchange);
    send_data(c, data, true);
    connection_finish(c);
}

void http_reply_abort(http_exchange *x) {
    x->owner = NULL;
    connection_drop(CONTAINER_OF(x, connection, exchange));
}
