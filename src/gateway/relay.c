#include "gateway/relay.h"

#include "gateway/api/gather.h"
#include "gateway/api/openai.h"
#include "gateway/recording.h"

/* So many characters of the salt in a row count as showing it. */
enum { TELLING_RUN = 8 };

static kvs_status blame_engine(relay *r, kvs_status status) {
    if (status == KVS_OK)
        return KVS_OK;
    status_prefix("the reply of the engine of model %s is unusable", r->conversion->model->name);
    r->why = (refusal){502, "bad_engine_reply", status_message()};
    return status;
}

/* A validation error can echo the whole request, and may shorten it in the middle. */
static bool shows_salt(const relay *r, slice message) {
    for (slice members = slice_text(r->ticket->members); members.len;) {
        slice text = slice_split(&members, '"');
        if (text.len != PIN_SALT_LENGTH)
            continue;
        for (size_t at = 0; at + TELLING_RUN <= text.len; at++)
            if (slice_contains(message, slice_make(text.ptr + at, TELLING_RUN)))
                return true;
    }
    return false;
}

static slice engine_message(const jnode *body, buf *scratch) {
    const jnode *error = jnode_get(body, "error");
    const jnode *places[] = {jnode_get(error, "message"), error, jnode_get(body, "message"),
                             jnode_get(body, "detail")};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (jnode_inside(places[i]).len)
            return jnode_string(places[i], scratch);
    return SLICE("it gave no reason");
}

/* Only a complaint about the request is the client's to read. Any other status says that the engine
 * or kvseal's access to it is broken. */
static kvs_status pass_on_error(relay *r, int status, const jnode *body) {
    const char *model = r->conversion->model->name;
    bool about_request = status == 400 || status == 413 || status == 422;
    if (about_request || status == 500) {
        SCOPED(buf) scratch = {0};
        slice message = slice_first(engine_message(body, &scratch), STATUS_MESSAGE_MAX);
        if (shows_salt(r, message))
            message = SLICE("the engine found the request invalid");
        status_set("%.*s", SLICE_ARG(message));
        r->why =
            (refusal){about_request ? 400 : 502, about_request ? "engine_refused" : "engine_error",
                      status_message(), .quotes_engine = true};
    } else if (status == 429 || status == 503) {
        status_set("the engine of model %s is overloaded; try again", model);
        r->why = (refusal){503, "engine_busy", status_message(), .retry_after_s = 1};
    } else {
        status_set("the engine of model %s answered with status %d; the operator should check its "
                   "address, key and model name",
                   model, status);
        r->why = (refusal){502, "engine_error", status_message()};
    }
    return KVS_UNAVAILABLE;
}

static kvs_status check_reuse(relay *r) {
    uint64_t cached = r->conversion->tokens.cached;
    if (cached == TOKENS_UNKNOWN || cached <= r->ticket->most_cached)
        return KVS_OK;
    status_set("the engine of model %s reused state that kvseal had not given it, so its answer is "
               "withheld",
               r->conversion->model->name);
    r->why = (refusal){502, "isolation_failed", status_message()};
    return KVS_TAMPERED;
}

static bool blames_request(const jnode *error) {
    return jnode_u64_or(jnode_get(error, "code"), 0) == 400 ||
           jnode_is(jnode_get(error, "type"), "invalid_request_error");
}

/* Scans a reply or an event into r->doc, and fails if it reports an error. */
static kvs_status scan(relay *r, slice json) {
    TRY(blame_engine(r, jdoc_scan(r->doc, json)));
    const jnode *root = r->doc->root, *error = jnode_get(root, "error");
    const jnode *type = jnode_get(root, "type");
    if (jnode_is(type, "response.failed"))
        return pass_on_error(r, 500, jnode_get(root, "response"));
    if (jnode_is_set(error) || jnode_is(type, "error"))
        return pass_on_error(r, blames_request(error) ? 400 : 500, root);
    return KVS_OK;
}

static kvs_status convert(relay *r, slice json,
                          kvs_status (*write)(conversion *, const jnode *, buf *), buf *out) {
    TRY(scan(r, json));
    TRY(blame_engine(r, write(r->conversion, r->doc->root, out)));
    TRY(blame_engine(r, buf_status(out)));
    if (r->recording)
        recording_add(r->recording, r->conversion, r->doc->root);
    return check_reuse(r);
}

/* A line break between the tokens of copied JSON would split the client's event. */
static void flatten(slice data) {
    for (uint8_t *at; data.len && (at = memchr(data.ptr, '\n', data.len));) {
        *at = '\t'; /* still white space, and still invalid inside a string */
        data = slice_after(data, (size_t)(at - data.ptr));
    }
}

/* data->ptr is NULL when there is no more. What follows the last event is ignored. */
static kvs_status next_data(relay *r, buf *received, slice *data) {
    do {
        TRY(blame_engine(r, sse_next(&r->events, received, data)));
        r->conversion->finished |= slice_is(*data, "[DONE]");
    } while (data->ptr && (r->conversion->finished || !data->len));
    return KVS_OK;
}

kvs_status relay_events(relay *r, buf *received, buf *out) {
    for (slice data;;) {
        TRY(next_data(r, received, &data));
        if (!data.ptr)
            return KVS_OK;
        flatten(data);
        size_t whole = out->len;
        kvs_status status = convert(r, data, r->conversion->api->event, out);
        if (status != KVS_OK) {
            out->len = whole;
            return status;
        }
    }
}

static kvs_status check_finished(relay *r) {
    return r->conversion->finished ? KVS_OK
                                   : blame_engine(r, FAIL(KVS_IO, "its stream ended early"));
}

kvs_status relay_end(relay *r, buf *out) {
    TRY(check_finished(r));
    r->conversion->api->finish(r->conversion, out);
    return blame_engine(r, buf_status(out));
}

static kvs_status join_events(relay *r, slice events, buf *reply) {
    SCOPED(gathering) g = {0};
    SCOPED(buf) received = {0};
    buf_add(&received, events);
    for (slice data;;) {
        TRY(next_data(r, &received, &data));
        if (!data.ptr)
            break;
        TRY(scan(r, data));
        openai_count(r->conversion, r->doc->root);
        TRY(blame_engine(r, gather_event(&g, r->doc->root)));
    }
    TRY(check_finished(r));
    return blame_engine(r, gather_write(&g, r->conversion->api->route == ROUTE_CHAT, reply));
}

kvs_status relay_whole(relay *r, int status, slice body, buf *out) {
    if (status / 100 != 2)
        return pass_on_error(r, status, jdoc_scan(r->doc, body) == KVS_OK ? r->doc->root : NULL);
    if (r->conversion->stream)
        return blame_engine(r, FAIL(KVS_INVALID, "it is not a stream"));
    SCOPED(buf) joined = {0};
    if (slice_starts(body, "data:") || slice_starts(body, ":")) {
        TRY(join_events(r, body, &joined));
        body = buf_slice(&joined);
    }
    return convert(r, body, r->conversion->api->reply, out);
}

void relay_cleanup(relay *r) {
    sse_reader_cleanup(&r->events);
    r->events = (sse_reader){0};
}
