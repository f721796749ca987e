#include "gateway/api/media.h"

#include "gateway/api/shape.h"
#include "json/write.h"

enum { MAX_REMOTE_URL = 8192 };

static bool is_alphanumeric(uint8_t byte) {
    return (byte >= '0' && byte <= '9') || ((byte | 32) >= 'a' && (byte | 32) <= 'z');
}

/* Not empty, and nothing but letters, digits and `others`. */
static bool is_made_of(slice text, const char *others) {
    bool fits[256];
    for (size_t byte = 0; byte < COUNT_OF(fits); byte++)
        fits[byte] = is_alphanumeric((uint8_t)byte);
    for (; *others; others++)
        fits[(uint8_t)*others] = true;
    for (size_t i = 0; i < text.len; i++)
        if (!fits[text.ptr[i]])
            return false;
    return text.len > 0;
}

static bool is_base64(slice text) {
    return is_made_of(text, "+/=\r\n");
}

static bool is_media_type(slice text) {
    return is_made_of(slice_split(&text, '/'), "") && is_made_of(text, "+-._;=");
}

static kvs_status check_data_url(conversion *c, const char *param, slice rest) {
    static const char marker[] = ";base64";
    slice head = slice_split(&rest, ',');
    size_t type_length = head.len < sizeof marker ? 0 : head.len - (sizeof marker - 1);
    if (slice_is(slice_after(head, type_length), marker) &&
        is_media_type(slice_first(head, type_length)) && is_base64(rest))
        return KVS_OK;
    return SHAPE_REFUSE(c, param, "has a malformed data URL; write data:TYPE/SUBTYPE;base64,DATA");
}

/* Parsers disagree about backslashes, white space, encoded hosts and an @ even in the path, so
 * none of those passes, and the authority must equal a listed one. */
static kvs_status check_remote_url(conversion *c, const char *param, slice rest) {
    if (rest.len > MAX_REMOTE_URL || !is_made_of(rest, "-._~:/?#[]!$&'()*+,;=%"))
        return SHAPE_REFUSE(c, param,
                            "has a URL that is over 8192 bytes, or has a character that must be "
                            "percent-encoded, such as a space or @");
    slice authority = slice_split(&rest, '/');
    bool plain = is_made_of(authority, "-._:[]");
    for (size_t i = 0; plain && c->media_hosts && i < c->media_hosts->count; i++)
        if (slice_is_nocase(authority, c->media_hosts->items[i]))
            return KVS_OK;
    return SHAPE_REFUSE(c, param,
                        "names a host that the engine may not fetch from; send a data URL, or ask "
                        "the operator to allow the host");
}

/* Only vLLM's chat route takes the uuid that keeps its media caches apart. */
static void note_media(conversion *c) {
    c->needs_chat |= c->model->engine == ENGINE_VLLM;
}

kvs_status media_check_url(conversion *c, const char *param, const jnode *url) {
    static const char *const remote[] = {"https://", "http://"};
    SCOPED(buf) scratch = {0};
    slice text = jnode_string(url, &scratch);
    TRY(buf_status(&scratch));
    note_media(c);
    if (slice_starts(text, "data:"))
        return check_data_url(c, param, slice_after(text, strlen("data:")));
    c->fetches_media = true;
    for (size_t i = 0; i < COUNT_OF(remote); i++)
        if (slice_starts(text, remote[i]))
            return check_remote_url(c, param, slice_after(text, strlen(remote[i])));
    return SHAPE_REFUSE(c, param, "needs a URL that starts with data:, https:// or http://");
}

kvs_status media_check_inline(conversion *c, const char *param, const jnode *media_type,
                              const jnode *base64) {
    SCOPED(buf) scratch = {0};
    note_media(c);
    if (!is_media_type(jnode_string(media_type, &scratch)))
        return SHAPE_REFUSE(c, param, "needs a `media_type` such as image/png");
    if (!is_base64(jnode_string(base64, &scratch)))
        return SHAPE_REFUSE(c, param, "needs `data` in base64");
    return buf_status(&scratch);
}

/* vLLM keys its caches of decoded and encoded media by this alone, or else by the content, and
 * never by the salt. So every item gets one that only its own generation can produce. What a remote
 * URL holds may change, so that is reused only if the client names it. */
static void write_uuid(conversion *c, const jnode *uuid, const jnode *content, bool remote,
                       buf *out) {
    hasher h;
    hash_start(&h);
    hash_add_field(&h, jnode_inside(uuid));
    hash_add_field(&h, jnode_inside(content));
    digest item = hash_finish(&h), name;
    bool reusable = !remote || jnode_inside(uuid).len;
    if (!reusable || pin_name(c->pin, &item, SLICE("media uuid"), &name) != KVS_OK) {
        hash_start(&h);
        hash_add(&h, SLICE_OF(c->id));
        hash_add(&h, SLICE_OF(item));
        name = hash_finish(&h);
    }
    jwrite_hex(out, "uuid", SLICE_OF(name));
}

static kvs_status write_audio(conversion *c, const jnode *audio, buf *out) {
    static const field shape[] = {{"data", IS_STRING}, {"format", IS_STRING}, {0}};
    SCOPED(buf) scratch = {0};
    if (!is_made_of(jnode_inside(jnode_get(audio, "format")), "") ||
        !is_base64(jnode_string(jnode_get(audio, "data"), &scratch)))
        return SHAPE_REFUSE(c, "input_audio", "needs `data` in base64 and a `format` such as wav");
    TRY(buf_status(&scratch));
    return shape_object(c, shape, "input_audio", "input_audio", audio, out);
}

static kvs_status write_link(conversion *c, const char *type, const jnode *link, const jnode *url,
                             buf *out) {
    static const field shape[] = {{"url", IS_STRING}, {"detail", IS_STRING}, {0}};
    TRY(media_check_url(c, type, url));
    if (link != url)
        return shape_object(c, shape, type, type, link, out);
    jwrite_open(out, type, '{');
    jwrite_raw(out, "url", jnode_raw(url));
    buf_u8(out, '}');
    return KVS_OK;
}

static const char *type_of(const jnode *part) {
    static const char *const types[] = {"image_url", "audio_url", "video_url", "input_audio"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (jnode_is(jnode_get(part, "type"), types[i]))
            return types[i];
    return NULL;
}

kvs_status media_write_part(conversion *c, const jnode *part, buf *out) {
    const char *type = type_of(part);
    if (!type)
        return SHAPE_REFUSE(c, "content",
                            "may hold only parts of the types text, image_url, input_audio, "
                            "audio_url and video_url");
    const field shape[] = {{"type"}, {type}, {"uuid", IS_STRING}, {"cache_control"}, {0}};
    TRY(shape_check(c, shape, "content", part));

    bool audio = strcmp(type, "input_audio") == 0;
    const jnode *value = jnode_get(part, type);
    const jnode *content =
        jnode_has_kind(value, J_OBJECT) ? jnode_get(value, audio ? "data" : "url") : value;
    jwrite_open(out, NULL, '{');
    jwrite_text(out, "type", type);
    TRY(audio ? write_audio(c, value, out) : write_link(c, type, value, content, out));
    if (c->model->engine == ENGINE_VLLM)
        write_uuid(c, jnode_get(part, "uuid"), content,
                   !audio && !slice_starts(jnode_inside(content), "data:"), out);
    buf_u8(out, '}');
    return KVS_OK;
}
