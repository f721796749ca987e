/* A stand-in for vLLM that computes nothing, so that only the proxy before it is measured. A stream
 * has `max_tokens` events, one every PACE_MS. Usage: instant_engine HOST:PORT PACE_MS */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "http/server.h"

#define HEAD "\"id\":\"chatcmpl-8f14e45fceea167a\",\"created\":1766000000,\"model\":\"load\","
#define USAGE                                                                                      \
    ",\"usage\":{\"prompt_tokens\":1000,\"total_tokens\":1016,\"completion_tokens\":16,"           \
    "\"prompt_tokens_details\":{\"cached_tokens\":0}}"
#define EVENT(reason, usage)                                                                       \
    "data: {" HEAD "\"object\":\"chat.completion.chunk\",\"choices\":[{\"index\":0,\"delta\":"     \
    "{\"content\":\" word\"},\"logprobs\":null,\"finish_reason\":" reason                          \
    ",\"token_ids\":null}]" usage "}\n\n"

static const char REPLY[] =
    "{" HEAD "\"object\":\"chat.completion\",\"choices\":[{\"index\":0,\"message\":{\"role\":"
    "\"assistant\",\"content\":\"The quarterly report shows that revenue grew by four percent, "
    "while costs were flat.\"},\"logprobs\":null,\"finish_reason\":\"stop\"}]" USAGE "}";

typedef struct {
    list link;
    http_exchange *exchange;
    unsigned long left;
    bool counts; /* every event carries usage, as vLLM's do when asked */
} stream;

static list streams;
static uv_timer_t pace;

static void forget(stream *s) {
    list_remove(&s->link);
    free(s);
}

static void on_gone(http_exchange *x) {
    forget(x->owner);
}

static void on_tick(uv_timer_t *timer) {
    (void)timer;
    LIST_EACH(link, &streams) {
        stream *s = CONTAINER_OF(link, stream, link);
        if (--s->left) {
            http_reply_write(s->exchange,
                             s->counts ? SLICE(EVENT("null", USAGE)) : SLICE(EVENT("null", "")));
            continue;
        }
        http_reply_end(s->exchange, SLICE(EVENT("\"length\"", USAGE) "data: [DONE]\n\n"));
        forget(s);
    }
}

/* Options follow the messages, so the end of a body holds them. */
static void on_body(void *context, http_exchange *x) {
    (void)context;
    const char *body = buf_cstr(&x->body),
               *tail = body + (x->body.len > 300 ? x->body.len - 300 : 0);
    const char *limit = strstr(tail, "\"max_tokens\":");
    if (slice_is(x->path, "/v1/models")) {
        http_reply(x, 200, "application/json", (slice){0}, SLICE("{\"data\":[{\"id\":\"load\"}]}"));
    } else if (!slice_is(x->path, "/v1/chat/completions")) {
        http_reply(x, slice_is(x->path, "/health") ? 200 : 404, "application/json", (slice){0},
                   SLICE("{}"));
    } else if (!limit || !strstr(tail, "\"stream\":true")) {
        http_reply(x, 200, "application/json", (slice){0}, slice_text(REPLY));
    } else {
        stream *s = x->owner = malloc(sizeof *s);
        if (!s)
            abort();
        *s = (stream){.exchange = x,
                      .left = strtoul(strchr(limit, ':') + 1, NULL, 10),
                      .counts = strstr(tail, "continuous_usage_stats")};
        list_push(&streams, &s->link);
        http_reply_begin(x, 200, "text/event-stream", (slice){0});
    }
}

static void describe(buf *out, slice path, int status, const char *message) {
    (void)path, (void)status, (void)message;
    buf_text(out, "{}");
}

typedef struct {
    loop *loop;
    int fd;
    uint64_t pace_ms;
} setup;

static kvs_status start(void *context) {
    static const http_handler handler = {.body = on_body, .gone = on_gone, .describe = describe};
    const setup *s = context;
    list_init(&streams);
    uv_timer_init(loop_uv(s->loop), &pace);
    uv_timer_start(&pace, on_tick, s->pace_ms, s->pace_ms);
    http_server *server;
    return http_server_start(
        s->loop, s->fd,
        &(http_server_options){&handler, .max_body = 64 << 20, .max_connections = 60000,
                               .client_timeout_ms = 60000, .idle_timeout_ms = 60000},
        &server);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    signal(SIGPIPE, SIG_IGN);
    setup s = {.pace_ms = strtoull(argv[2], NULL, 10)};
    if (http_bind_tcp(argv[1], &s.fd) != KVS_OK || loop_start("engine", &s.loop) != KVS_OK ||
        loop_call(s.loop, start, &s) != KVS_OK) {
        fprintf(stderr, "%s\n", status_message());
        return 1;
    }
    pause();
}
