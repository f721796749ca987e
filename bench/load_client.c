/* Posts one chat request over and over to a port on loopback, and prints what it saw as JSON.
 * Usage: load_client PORT KEY BODY_FILE CONNECTIONS USERS REQUESTS RATE
 * With a RATE of 0 each connection sends as soon as it has its answer. The body's first "########"
 * becomes the request's number, so that no two are alike. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "http/client.h"

#define PLACEHOLDER "########"

typedef struct {
    http_call call;
    list idle;
    uint64_t sent_us;
} sender;

static struct {
    uint64_t connections, users, requests, rate;
    buf body;
    char *number;
    http_endpoint to;
    loop *loop;
    http_client client;
    uv_timer_t tick;
    list idle;
    uint64_t started_us, sent, ended, failed, events;
    uint64_t *micros;
    latch done;
} run;

static void send_due(void);

static void on_data(http_call *call, buf *received) {
    for (slice rest = buf_slice(received); call->event_stream && rest.len;)
        run.events += slice_starts(slice_split(&rest, '\n'), "data: {");
    buf_clear(received);
}

static void on_done(http_call *call, kvs_status status, buf *received) {
    sender *s = CONTAINER_OF(call, sender, call);
    if ((status != KVS_OK || call->status != 200) && !run.failed++)
        fprintf(stderr, "status %d: %s\n", call->status,
                status == KVS_OK ? buf_cstr(received) : status_message());
    on_data(call, received);
    run.micros[run.ended++] = clock_us() - s->sent_us;
    list_push(&run.idle, &s->idle);
    if (run.ended == run.requests)
        latch_open(&run.done);
    send_due();
}

static void send_one(sender *s) {
    static const http_call_events events = {on_data, on_done};
    char header[64], number[sizeof PLACEHOLDER];
    snprintf(header, sizeof header, "X-Kvseal-User: user-%" PRIu64 "\r\n", run.sent % run.users);
    snprintf(number, sizeof number, "%08" PRIx32,
             (uint32_t)(run.started_us + run.sent++ * 2654435761U));
    memcpy(run.number, number, strlen(PLACEHOLDER));
    s->sent_us = clock_us();
    http_post post = {
        &run.to, "/v1/chat/completions", slice_text(header), {buf_slice(&run.body)}, 120000};
    if (http_call_send(&s->call, &run.client, &post, &events) != KVS_OK) {
        fprintf(stderr, "%s\n", status_message());
        exit(1);
    }
}

static void send_due(void) {
    uint64_t due = run.rate ? (clock_us() - run.started_us) * run.rate / 1000000 : UINT64_MAX;
    while (run.sent < run.requests && run.sent < due && !list_empty(&run.idle))
        send_one(CONTAINER_OF(list_pop(&run.idle), sender, idle));
}

static void on_tick(uv_timer_t *timer) {
    (void)timer;
    send_due();
}

static kvs_status start(void *senders) {
    list_init(&run.idle);
    for (uint64_t i = 0; i < run.connections; i++)
        list_push(&run.idle, &((sender *)senders)[i].idle);
    http_client_init(&run.client, run.loop);
    run.started_us = clock_us();
    uv_timer_init(loop_uv(run.loop), &run.tick);
    uv_timer_start(&run.tick, on_tick, 0, run.rate ? 1 : 0);
    return KVS_OK;
}

static int compare(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static kvs_status measure(char **argv) {
    uint64_t port, *numbers[] = {&run.connections, &run.users, &run.requests, &run.rate};
    bool valid = slice_to_u64(slice_text(argv[1]), &port);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        valid = valid && slice_to_u64(slice_text(argv[4 + i]), numbers[i]);
    TRY(file_read(argv[3], 64 << 20, &run.body));
    if (!valid || !run.users || !run.requests ||
        !(run.number = strstr(buf_cstr(&run.body), PLACEHOLDER)))
        return FAIL(KVS_INVALID, "wrong usage; see the top of bench/load_client.c");
    run.to = (http_endpoint){http_endpoint_id(), .authority = "localhost", .api_key = argv[2]};
    *(struct sockaddr_in *)&run.to.address =
        (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    static sender *senders;
    senders = calloc(run.connections, sizeof *senders);
    if (!senders || !(run.micros = calloc(run.requests, sizeof *run.micros)))
        return FAIL_NO_MEMORY();
    run.done = LATCH_INIT;
    TRY(loop_start("load", &run.loop));
    TRY(loop_call(run.loop, start, senders));
    latch_wait(&run.done);
    qsort(run.micros, run.requests, sizeof *run.micros, compare);
    printf("{\"failed\":%" PRIu64 ",\"events\":%" PRIu64 ",\"wall_us\":%" PRIu64
           ",\"p50_us\":%" PRIu64 ",\"p99_us\":%" PRIu64 "}\n",
           run.failed, run.events, clock_us() - run.started_us, run.micros[run.requests / 2],
           run.micros[run.requests * 99 / 100]);
    return KVS_OK;
}

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_IGN);
    if (argc != 8)
        return 2;
    if (measure(argv) == KVS_OK)
        return 0;
    fprintf(stderr, "%s\n", status_message());
    return 1;
}
