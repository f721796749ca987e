/* Reads requests from one client, a step at a time, and hands them to the handler. */
#include "http/connection.h"

#include <stdlib.h>

enum {
    BODY_STEP = 16 << 10, /* so much of a body must arrive in each client_timeout_ms */
    MAX_AHEAD = 64 << 10,
    LINGER_MS = 10000,
};

static const http_server_options *options_of(const connection *c) {
    return &c->server->options;
}

static void enter(connection *c, connection_state state) {
    bool waiting = state == AWAITING_HEAD || (state == LEAVING && !stream_queued(&c->stream));
    c->state = state;
    list_remove(&c->link);
    list_push(waiting ? &c->server->waiting : &c->server->busy, &c->link);
}

static void abandon_exchange(connection *c) {
    if (!c->exchange.owner)
        return;
    options_of(c)->handler->gone(&c->exchange);
    c->exchange.owner = NULL;
}

void connection_drop(connection *c) {
    if (c->stream.closing)
        return;
    c->state = LEAVING;
    list_remove(&c->link);
    c->server->count--;
    if (options_of(c)->connections)
        (*options_of(c)->connections)--;
    stream_close(&c->stream);
    budget_release(&c->unsent);
    abandon_exchange(c);
}

static void refuse(connection *c, int status, const char *message) {
    char room[1024];
    SCOPED(buf) body = BUF_ON(room);
    options_of(c)->handler->describe(&body, c->exchange.path, status, message);
    abandon_exchange(c);
    c->keep_alive = false;
    http_reply(&c->exchange, status, "application/json", (slice){0}, buf_slice(&body));
}

static void refuse_body(connection *c) {
    status_set("the body is larger than the limit of %zu bytes", options_of(c)->max_body);
    refuse(c, 413, status_message());
}

static void await_head(connection *c, uint64_t timeout_ms) {
    enter(c, AWAITING_HEAD);
    stream_set_deadline(&c->stream, timeout_ms);
    if (c->ahead.len)
        loop_post(c->server->loop, &c->resume);
}

static void linger(connection *c) {
    enter(c, LEAVING);
    if (stream_queued(&c->stream))
        stream_set_deadline(&c->stream, 0); /* `drained` comes back here */
    else if (c->parser.complete && !c->ahead.len)
        connection_drop(c); /* nothing is unread, so closing causes no reset */
    else
        stream_set_deadline(&c->stream, LINGER_MS);
}

void connection_finish(connection *c) {
    buf_cleanup(&c->exchange.body);
    c->exchange = (http_exchange){0};
    c->congested = c->begun = false;
    if (!stream_queued(&c->stream))
        budget_release(&c->unsent);
    if (!c->keep_alive) {
        stream_shutdown(&c->stream);
        stream_pause(&c->stream, false);
        linger(c);
    } else if (stream_queued(&c->stream)) {
        enter(c, FLUSHING);
    } else {
        http_parser_start(&c->parser, HTTP_REQUEST);
        await_head(c, c->server->draining ? DRAIN_GRACE_MS : options_of(c)->idle_timeout_ms);
    }
}

static void expect_progress(connection *c) {
    c->body_due = c->exchange.body.len + BODY_STEP;
    stream_set_deadline(&c->stream, options_of(c)->client_timeout_ms);
}

static void got_head(connection *c, bool body_follows) {
    const http_server_options *options = options_of(c);
    const llhttp_t *head = &c->parser.llhttp;
    http_exchange *x = &c->exchange;
    x->method = slice_text(llhttp_method_name(head->method));
    x->query = c->parser.target;
    x->path = slice_split(&x->query, '?');
    c->keep_alive = llhttp_should_keep_alive(head) && head->http_minor > 0;
    enter(c, READING_BODY);
    expect_progress(c);

    slice coding = http_header(x, "transfer-encoding");
    if (coding.ptr && !(slice_is_nocase(coding, "chunked") && head->http_minor > 0 &&
                        http_header_count(x, "transfer-encoding") == 1))
        refuse(c, 400, "the only transfer encoding allowed is chunked");
    else if ((head->flags & F_CONTENT_LENGTH) && head->content_length > options->max_body)
        refuse_body(c);
    else if (options->handler->head)
        options->handler->head(options->context, x);
    if (c->state == READING_BODY && !c->parser.complete && !body_follows &&
        slice_is_nocase(http_header(x, "expect"), "100-continue"))
        stream_write(&c->stream, &SLICE("HTTP/1.1 100 Continue\r\n\r\n"), 1);
}

static void got_body(connection *c, bool whole) {
    const http_server_options *options = options_of(c);
    if (c->exchange.body.len > options->max_body)
        refuse_body(c);
    else if (options->handler->progress)
        options->handler->progress(&c->exchange);
    if (c->state != READING_BODY)
        return;
    if (whole) {
        c->state = ANSWERING;
        stream_set_deadline(&c->stream, 0);
        options->handler->body(options->context, &c->exchange);
    } else if (c->exchange.body.len >= c->body_due) {
        expect_progress(c);
    }
}

/* Reads at most one request, and leaves what follows it in *input. */
static void read_request(connection *c, slice *input) {
    if (c->state == AWAITING_HEAD && !c->begun) {
        c->begun = true;
        stream_set_deadline(&c->stream, options_of(c)->client_timeout_ms);
    }
    http_step step;
    do {
        kvs_status status = http_parser_feed(&c->parser, input, &c->exchange.body, &step);
        if (status != KVS_OK)
            refuse(c, status == KVS_TOO_LARGE ? 431 : http_status_of(status), status_message());
        else if (step == HTTP_GOT_HEAD)
            got_head(c, input->len > 0);
        else if (c->state == READING_BODY)
            got_body(c, step == HTTP_GOT_END);
    } while (step == HTTP_GOT_HEAD && c->state == READING_BODY);
}

/* Reading goes on during a reply, since that is how a client's leaving is seen. */
static void on_data(stream *s, slice input) {
    connection *c = CONTAINER_OF(s, connection, stream);
    if (c->state <= READING_BODY && !c->ahead.len)
        read_request(c, &input);
    if (c->state == LEAVING || !input.len)
        return;
    bool posted = c->ahead.len > 0;
    buf_add(&c->ahead, input);
    stream_pause(s, c->ahead.len > MAX_AHEAD);
    if (c->ahead.failed)
        connection_drop(c);
    else if (c->state == AWAITING_HEAD && !posted)
        loop_post(c->server->loop, &c->resume);
}

static span room(stream *s) {
    connection *c = CONTAINER_OF(s, connection, stream);
    bool reading = c->state == READING_BODY && !c->ahead.len;
    return reading ? http_parser_room(&c->parser, &c->exchange.body) : (span){0};
}

static void resume(job *j) {
    connection *c = CONTAINER_OF(j, connection, resume);
    SCOPED(buf) input = c->ahead;
    c->ahead = (buf){0};
    stream_pause(&c->stream, false);
    on_data(&c->stream, buf_slice(&input));
}

static void on_ended(stream *s, kvs_status status) {
    connection *c = CONTAINER_OF(s, connection, stream);
    if (status == KVS_TIMEOUT && c->state <= READING_BODY && c->parser.head.len) {
        stream_revive(s);
        refuse(c, 408, "the request arrived too slowly");
    } else {
        connection_drop(c);
    }
}

static void on_drained(stream *s) {
    connection *c = CONTAINER_OF(s, connection, stream);
    budget_release(&c->unsent);
    if (c->state == FLUSHING) {
        connection_finish(c);
    } else if (c->state == LEAVING) {
        linger(c);
    } else if (c->congested) {
        c->congested = false;
        if (options_of(c)->handler->drained)
            options_of(c)->handler->drained(&c->exchange);
    }
}

static void on_closed(stream *s) {
    connection *c = CONTAINER_OF(s, connection, stream);
    loop_unpost(c->server->loop, &c->resume);
    http_parser_cleanup(&c->parser);
    buf_cleanup(&c->exchange.body);
    buf_cleanup(&c->ahead);
    http_server_release(c->server);
    free(c);
}

void connection_accept(http_server *s, bool too_many) {
    static const stream_events events = {on_data, on_ended, on_drained, on_closed, room};
    connection *c = calloc(1, sizeof *c);
    if (!c) /* libuv stops listening until a connection is accepted, so there is no way on */
        abort();
    c->server = s;
    c->resume.run = resume;
    c->stream.stall_ms = s->options.client_timeout_ms;
    s->holders++;
    s->count++;
    if (s->options.connections)
        (*s->options.connections)++;
    http_parser_start(&c->parser, HTTP_REQUEST);
    if (stream_accept(&c->stream, s->loop, &s->listener.stream, s->options.tls, &events)) {
        connection_drop(c);
        return;
    }
    if (s->listener.handle.type == UV_TCP)
        uv_tcp_getpeername(&c->stream.io.tcp, (struct sockaddr *)&c->peer, &(int){sizeof c->peer});
    await_head(c, s->options.client_timeout_ms);
    if (too_many)
        refuse(c, 503, "there are too many connections; try again, or raise max_connections");
}

static const connection *connection_of(const http_exchange *x) {
    return (const connection *)x;
}

slice http_header_at(const http_exchange *x, const char *name, size_t index) {
    return http_parser_header(&connection_of(x)->parser, name, index);
}

slice http_header(const http_exchange *x, const char *name) {
    return http_header_at(x, name, 0);
}

size_t http_header_count(const http_exchange *x, const char *name) {
    size_t count = 0;
    while (http_header_at(x, name, count).ptr)
        count++;
    return count;
}

const struct sockaddr *http_peer(const http_exchange *x) {
    return (const struct sockaddr *)&connection_of(x)->peer;
}
