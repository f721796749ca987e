#include "http/fetch.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdlib.h>

enum { DEFAULT_TIMEOUT_MS = 30000, DEFAULT_MAX_REPLY = 64 << 20, STOP_POLL_MS = 20 };

typedef struct curl_slist string_list;
DEFINE_OWNED(string_list, curl_slist_free_all)

struct fetcher {
    CURL *easy;
    CURLM *multi; /* curl_easy_perform would notice `stop` only once a second */
};

typedef struct {
    CURL *easy;
    const fetch_request *request;
    fetch_reply *reply;
    kvs_status refusal;
} transfer;

static void start_curl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

kvs_status fetcher_new(fetcher **out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    OWNED(fetcher) f = calloc(1, sizeof *f);
    if (!f || !(f->easy = curl_easy_init()) || !(f->multi = curl_multi_init()))
        return FAIL_NO_MEMORY();
    *out = TAKE(f);
    return KVS_OK;
}

void fetcher_free(fetcher *f) {
    if (!f)
        return;
    curl_easy_cleanup(f->easy);
    curl_multi_cleanup(f->multi);
    free(f);
}

static int reply_status(CURL *easy) {
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static kvs_status accept_data(transfer *t, slice data) {
    const fetch_request *request = t->request;
    if (request->on_data && reply_status(t->easy) / 100 == 2)
        return request->on_data(request->context, data) ? KVS_OK : FAIL(KVS_CANCELLED, "stopped");
    size_t limit = request->max_reply ? request->max_reply : DEFAULT_MAX_REPLY;
    if (data.len > limit - t->reply->body.len)
        return FAIL(KVS_TOO_LARGE, "the reply is larger than %zu bytes", limit);
    buf_add(&t->reply->body, data);
    return buf_status(&t->reply->body);
}

static size_t on_body(const char *data, size_t one, size_t length, void *context) {
    (void)one;
    transfer *t = context;
    t->refusal = accept_data(t, slice_make(data, length));
    return t->refusal == KVS_OK ? length : 0;
}

static kvs_status append(string_list **strings, const char *text) {
    string_list *longer = curl_slist_append(*strings, text);
    if (!longer)
        return FAIL_NO_MEMORY();
    *strings = longer;
    return KVS_OK;
}

static kvs_status list_headers(const fetch_request *request, string_list **out) {
    TRY(append(out, "Expect:"));
    if (request->body.len)
        TRY(append(out, "Content-Type: application/json"));
    for (const char *const *header = request->headers; header && *header; header++) {
        if (strpbrk(*header, "\r\n"))
            return FAIL(KVS_INVALID, "a header or key holds a line break");
        TRY(append(out, *header));
    }
    return KVS_OK;
}

static void configure(transfer *t) {
    const fetch_request *r = t->request;
    CURL *easy = t->easy;
    curl_easy_setopt(easy, CURLOPT_URL, r->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, r->unix_socket);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "kvseal/" KVSEAL_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                     (long)(r->timeout_ms ? r->timeout_ms : DEFAULT_TIMEOUT_MS));
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(easy, CURLOPT_SSLCERT, r->cert_file);
    curl_easy_setopt(easy, CURLOPT_SSLKEY, r->key_file);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, r->method);
    if (r->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, r->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    if (!r->use_proxy)
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    if (r->body.len || (r->method && strcmp(r->method, "POST") == 0)) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)r->body.len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, r->body.len ? (const char *)r->body.ptr : "");
    }
}

static CURLcode perform(fetcher *f, const atomic_bool *stop) {
    if (curl_multi_add_handle(f->multi, f->easy) != CURLM_OK)
        return CURLE_OUT_OF_MEMORY;
    int running = 1, left;
    while (!(stop && *stop) && curl_multi_perform(f->multi, &running) == CURLM_OK && running)
        curl_multi_poll(f->multi, NULL, 0, STOP_POLL_MS, NULL);
    const CURLMsg *message = curl_multi_info_read(f->multi, &left);
    CURLcode result = message ? message->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(f->multi, f->easy);
    return result;
}

static kvs_status classify(CURLcode code) {
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
        return KVS_TIMEOUT;
    case CURLE_COULDNT_CONNECT:
    case CURLE_COULDNT_RESOLVE_HOST:
        return KVS_UNAVAILABLE;
    case CURLE_ABORTED_BY_CALLBACK:
        return KVS_CANCELLED;
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return KVS_INVALID;
    default:
        return KVS_IO;
    }
}

kvs_status fetch(fetcher *f, const fetch_request *request, fetch_reply *reply) {
    OWNED(fetcher) own = NULL;
    if (!f) {
        TRY(fetcher_new(&own));
        f = own;
    }
    OWNED(string_list) headers = NULL;
    OWNED(string_list) route = NULL;
    TRY(list_headers(request, &headers));
    if (request->connect_to) {
        SCOPED(buf) rule = {0};
        buf_printf(&rule, "::%s", request->connect_to);
        TRY(append(&route, buf_cstr(&rule)));
    }
    buf_clear(&reply->body);
    char reason[CURL_ERROR_SIZE] = "";
    transfer t = {f->easy, request, reply, KVS_OK};
    configure(&t);
    curl_easy_setopt(f->easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(f->easy, CURLOPT_CONNECT_TO, route);
    curl_easy_setopt(f->easy, CURLOPT_ERRORBUFFER, reason);

    CURLcode code = perform(f, request->stop);
    curl_off_t retry_after = 0;
    curl_easy_getinfo(f->easy, CURLINFO_RETRY_AFTER, &retry_after);
    reply->retry_after_s = retry_after > 0 ? (uint64_t)retry_after : 0;
    reply->status = reply_status(f->easy);
    long connects = 0;
    curl_easy_getinfo(f->easy, CURLINFO_NUM_CONNECTS, &connects);
    reply->reconnected = connects > 0;
    reply->unsent = code == CURLE_COULDNT_CONNECT || code == CURLE_SEND_ERROR;
    curl_easy_reset(f->easy);
    TRY(t.refusal);
    if (code != CURLE_OK)
        return FAIL(classify(code), "%s", reason[0] ? reason : curl_easy_strerror(code));
    return KVS_OK;
}

void fetch_reply_cleanup(fetch_reply *reply) {
    buf_cleanup(&reply->body);
}
