#include "gateway/api/api.h"

#include "base/clock.h"
#include "base/encode.h"
#include "crypto/random.h"
#include "gateway/api/anthropic.h"
#include "gateway/api/embeddings.h"
#include "gateway/api/openai.h"
#include "gateway/api/responses.h"
#include "json/write.h"

enum { DROPPED_NAME_MAX = 64 };

static const api *const apis[] = {&openai_chat,   &openai_completions, &embeddings_api,
                                  &responses_api, &anthropic_messages, &anthropic_count_tokens};

const api *api_at(slice path) {
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        if (slice_is(path, apis[i]->path))
            return apis[i];
    return NULL;
}

const api *api_for(engine_route route) {
    return api_at(slice_text(engine_route_path(route)));
}

void conversion_start(conversion *c, const api *a, const model_settings *model, pin *p) {
    *c = (conversion){.api = a, .model = model, .pin = p, .created = clock_wall_ms() / 1000};
    c->tokens = (token_counts){TOKENS_UNKNOWN, TOKENS_UNKNOWN, TOKENS_UNKNOWN};
    uint8_t id[REQUEST_ID_LENGTH / 2];
    random_fill_public(SPAN_OF(id));
    encode_hex(&BUF_ON(c->id), SLICE_OF(id));
}

void conversion_cleanup(conversion *c) {
    if (c->state)
        c->api->cleanup(c);
    buf_cleanup(&c->dropped);
}

void conversion_write_id(const conversion *c, const char *key, const char *prefix, buf *out) {
    jwrite_open(out, key, '"');
    buf_text(out, prefix);
    buf_add(out, slice_make(c->id, REQUEST_ID_LENGTH));
    buf_u8(out, '"');
}

static bool is_listed(slice names, slice name) {
    while (names.len)
        if (slice_equal(slice_trim(slice_split(&names, ',')), name))
            return true;
    return false;
}

void conversion_drop(conversion *c, const char *parent, slice name) {
    if (c->dropped_count >= MAX_DROPPED_NAMES)
        return;
    char room[4 * DROPPED_NAME_MAX];
    SCOPED(buf) entry = BUF_ON(room);
    if (parent)
        buf_printf(&entry, "%s.", parent);
    encode_percent(&entry, slice_first(name, DROPPED_NAME_MAX));
    if (is_listed(buf_slice(&c->dropped), buf_slice(&entry)))
        return;
    if (c->dropped_count++)
        buf_text(&c->dropped, ", ");
    buf_add(&c->dropped, buf_slice(&entry));
}
