#include "watch/webhook.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/encode.h"
#include "base/metric.h"
#include "base/scope.h"
#include "base/thread.h"
#include "config/private_url.h"
#include "crypto/random.h"
#include "http/fetch.h"

enum { TIMEOUT_MS = 10000, FIRST_PAUSE_MS = 1000, PARTING_MS = 2000, REPLY_MAX = 64 << 10 };

typedef enum { POST_OK, POST_RETRIED, POST_DROPPED, POST_ENDS } post_end;

#define SECRET_PREFIX "whsec_"

struct webhook {
    pthread_t thread;
    atomic_bool stopping;
    latch stopped;
    _Atomic uint64_t ends[POST_ENDS];

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t changed;
    const settings *settings;
    char *queue[WEBHOOK_QUEUE];
    uint64_t taken, added; /* a post keeps its place until it is done with */
};

static void wipe(buf *secret) {
    if (secret->ptr)
        explicit_bzero(secret->ptr, secret->cap);
    buf_cleanup(secret);
}

static kvs_status read_key(const webhook_settings *s, mac_key *out) {
    buf text = {0}, decoded = {0};
    kvs_status status = secret_setting_read(&s->secret, &text);
    bool encoded = slice_starts(buf_slice(&text), SECRET_PREFIX);
    if (encoded &&
        (!decode_base64(&decoded, slice_after(buf_slice(&text), strlen(SECRET_PREFIX))) ||
         !decoded.len))
        status = FAIL(KVS_INVALID, "what follows " SECRET_PREFIX " must be base64");
    if (status == KVS_OK)
        mac_key_init(out, buf_slice(encoded ? &decoded : &text));
    wipe(&text);
    wipe(&decoded);
    TRY_IN(status, "watch.webhook.secret");
    return KVS_OK;
}

kvs_status webhook_check(const webhook_settings *s) {
    mac_key key;
    kvs_status status = s->url ? read_key(s, &key) : KVS_OK;
    explicit_bzero(&key, sizeof key);
    return status;
}

static kvs_status sign(const webhook_settings *s, const char *id, uint64_t time_s, slice body,
                       buf *out) {
    SCOPED(buf) content = {0};
    buf_printf(&content, "%s.%llu.%.*s", id, (unsigned long long)time_s, SLICE_ARG(body));
    TRY(buf_status(&content));
    mac_key key;
    TRY(read_key(s, &key));
    digest mac = mac_of(&key, buf_slice(&content));
    explicit_bzero(&key, sizeof key);
    buf_text(out, "webhook-signature: v1,");
    encode_base64(out, SLICE_OF(mac));
    return buf_status(out);
}

/* KVS_DENIED if trying again is of no use. No message holds the URL, whose path may be a secret. */
static kvs_status send_once(webhook *w, const webhook_settings *s, const char *id, slice body) {
    uint64_t time_s = clock_wall_ms() / 1000;
    SCOPED(buf) id_line = {0};
    SCOPED(buf) time_line = {0};
    SCOPED(buf) signature = {0};
    buf_printf(&id_line, "webhook-id: %s", id);
    buf_printf(&time_line, "webhook-timestamp: %llu", (unsigned long long)time_s);
    TRY(sign(s, id, time_s, body, &signature));
    const char *headers[] = {buf_cstr(&id_line), buf_cstr(&time_line), buf_cstr(&signature), NULL};
    fetch_request request = {.url = s->url,
                             .headers = headers,
                             .body = body,
                             .timeout_ms = TIMEOUT_MS,
                             .max_reply = REPLY_MAX,
                             .ca_file = s->ca,
                             .use_proxy = private_url_judge(s->url) == URL_HTTPS,
                             .stop = &w->stopping};
    SCOPED(fetch_reply) reply = {0};
    kvs_status status = fetch(NULL, &request, &reply);
    if (status != KVS_OK)
        return FAIL(KVS_UNAVAILABLE, "%s; check watch.webhook.url and ca",
                    status == KVS_TIMEOUT ? "it did not answer in time" : "the exchange failed");
    if (reply.status / 100 == 2)
        return KVS_OK;
    bool passing = reply.status >= 500 || reply.status == 408 || reply.status == 429;
    return FAIL(passing ? KVS_UNAVAILABLE : KVS_DENIED, "it answered with HTTP status %d",
                reply.status);
}

static kvs_status send_as_configured(webhook *w, const char *id, slice body) {
    SCOPED(held_settings) s = NULL;
    {
        LOCKED(&w->mutex);
        s = settings_retain(w->settings);
    }
    if (!s->watch.webhook.url)
        return FAIL(KVS_DENIED, "it was taken out of the settings");
    return send_once(w, &s->watch.webhook, id, body);
}

static post_end deliver(webhook *w, slice body) {
    opaque_id random;
    random_fill(SPAN_OF(random));
    SCOPED(buf) id = {0};
    encode_hex(&id, SLICE_OF(random));
    for (unsigned attempt = 1;; attempt++) {
        kvs_status status = send_as_configured(w, buf_cstr(&id), body);
        if (status == KVS_OK)
            return POST_OK;
        if (status == KVS_DENIED || attempt == WEBHOOK_ATTEMPTS ||
            latch_wait_for(&w->stopped, (uint64_t)FIRST_PAUSE_MS << (attempt - 1)))
            break;
        w->ends[POST_RETRIED]++;
    }
    diag(DIAG_WARNING, "an alert did not reach the webhook: %s", status_message());
    return POST_DROPPED;
}

static char *await_post(webhook *w) {
    LOCKED(&w->mutex);
    while (!w->stopping && w->taken == w->added)
        pthread_cond_wait(&w->changed, &w->mutex);
    return w->stopping ? NULL : w->queue[w->taken % WEBHOOK_QUEUE];
}

static void *run(void *context) {
    webhook *w = context;
    for (const char *body; (body = await_post(w));) {
        w->ends[deliver(w, slice_text(body))]++;
        LOCKED(&w->mutex);
        free(w->queue[w->taken++ % WEBHOOK_QUEUE]);
        pthread_cond_broadcast(&w->changed);
    }
    return NULL;
}

kvs_status webhook_new(webhook **out) {
    webhook *w = calloc(1, sizeof *w);
    if (!w)
        return FAIL_NO_MEMORY();
    w->stopped = LATCH_INIT;
    pthread_mutex_init(&w->mutex, NULL);
    pthread_cond_init(&w->changed, NULL);
    kvs_status status = thread_start(&w->thread, "webhook", run, w);
    if (status == KVS_OK)
        *out = w;
    else
        free(w);
    return status;
}

void webhook_free(webhook *w) {
    if (!w)
        return;
    {
        uint64_t deadline_ms = clock_ms() + PARTING_MS;
        LOCKED(&w->mutex);
        while (w->taken < w->added && thread_wait_until(&w->changed, &w->mutex, deadline_ms)) {
        }
        w->stopping = true;
        pthread_cond_broadcast(&w->changed);
    }
    latch_open(&w->stopped);
    pthread_join(w->thread, NULL);
    while (w->taken < w->added)
        free(w->queue[w->taken++ % WEBHOOK_QUEUE]);
    settings_release(w->settings);
    free(w);
}

void webhook_configure(webhook *w, const settings *s) {
    LOCKED(&w->mutex);
    SCOPED(held_settings) before = w->settings;
    w->settings = settings_retain(s);
}

void webhook_post(webhook *w, slice json) {
    LOCKED(&w->mutex);
    if (!w->settings || !w->settings->watch.webhook.url)
        return;
    char *copy = w->added - w->taken < WEBHOOK_QUEUE ? slice_dup(json) : NULL;
    if (copy)
        w->queue[w->added++ % WEBHOOK_QUEUE] = copy;
    else
        w->ends[POST_DROPPED]++;
    pthread_cond_broadcast(&w->changed);
}

void webhook_write_metrics(webhook *w, buf *out) {
    static const char *const names[POST_ENDS] = {"ok", "retried", "dropped"};
    metric_family(out, "webhook_deliveries_total", "counter", "Posts of alerts, by result.");
    for (size_t i = 0; i < POST_ENDS; i++)
        metric_sample(out, "webhook_deliveries_total", &(metric_labels){{{"result", names[i]}}},
                      w->ends[i]);
}
