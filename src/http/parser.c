#include "http/parser.h"

#include <sys/param.h>

typedef struct {
    slice name, value;
} field;

/* A connection keeps this much for its next head. A body is given this much room ahead. */
enum { KEPT_BYTES = 2048, BODY_AHEAD = 256 << 10 };

static http_parser *parser_of(llhttp_t *llhttp) {
    return CONTAINER_OF(llhttp, http_parser, llhttp);
}

static size_t field_count(const http_parser *p) {
    return p->fields.len / sizeof(field);
}

static field *fields_of(const http_parser *p) {
    return (field *)(void *)p->fields.ptr;
}

static int on_target(llhttp_t *llhttp, const char *at, size_t length) {
    parser_of(llhttp)->target = slice_make(at, length);
    return 0;
}

static int on_name(llhttp_t *llhttp, const char *at, size_t length) {
    http_parser *p = parser_of(llhttp);
    field added = {slice_make(at, length), slice_make(at, 0)};
    if (!p->in_body) /* trailers are ignored */
        buf_add(&p->fields, SLICE_OF(added));
    return p->fields.failed ? -1 : 0;
}

static int on_value(llhttp_t *llhttp, const char *at, size_t length) {
    http_parser *p = parser_of(llhttp);
    if (!p->in_body && field_count(p))
        fields_of(p)[field_count(p) - 1].value = slice_trim(slice_make(at, length));
    return 0;
}

static int on_head(llhttp_t *llhttp) {
    llhttp->upgrade = 0; /* Java's client offers h2c with every POST; the offer may be ignored */
    parser_of(llhttp)->in_body = true;
    return 0;
}

static int on_body(llhttp_t *llhttp, const char *at, size_t length) {
    http_parser *p = parser_of(llhttp);
    if ((uintptr_t)at == (uintptr_t)p->body->ptr + p->body->len)
        p->body->len += length; /* it was read in place */
    else
        buf_add(p->body, slice_make(at, length));
    return p->body->failed ? -1 : 0;
}

static int on_end(llhttp_t *llhttp) {
    parser_of(llhttp)->complete = true;
    return HPE_PAUSED;
}

void http_parser_cleanup(http_parser *p) {
    buf_cleanup(&p->head);
    buf_cleanup(&p->fields);
}

void http_parser_start(http_parser *p, llhttp_type_t type) {
    static const llhttp_settings_t callbacks = {
        .on_url = on_target,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    if (p->head.cap + p->fields.cap > KEPT_BYTES)
        http_parser_cleanup(p);
    *p = (http_parser){.head = p->head, .fields = p->fields};
    buf_clear(&p->head);
    buf_clear(&p->fields);
    llhttp_init(&p->llhttp, type, &callbacks);
}

static kvs_status malformed(const char *reason) {
    return FAIL(KVS_INVALID, "malformed HTTP: %s", reason);
}

static kvs_status execute(http_parser *p, slice *input) {
    const char *start = (const char *)input->ptr;
    llhttp_errno_t error = llhttp_execute(&p->llhttp, start, input->len);
    if (p->fields.failed || p->body->failed)
        return FAIL_NO_MEMORY();
    if (error != HPE_OK && error != HPE_PAUSED)
        return malformed(llhttp_get_error_reason(&p->llhttp));
    size_t used = error ? (size_t)(llhttp_get_error_pos(&p->llhttp) - start) : input->len;
    *input = slice_after(*input, used);
    return KVS_OK;
}

/* llhttp 8 lets some of these through, and a proxy before us might read them differently. */
static kvs_status check_lines(slice head) {
    for (size_t lines = 0; head.len; lines++) {
        slice line = slice_split(&head, '\n');
        if (lines > HTTP_MAX_HEADERS + 1)
            return FAIL(KVS_TOO_LARGE, "there are more than %d headers", HTTP_MAX_HEADERS);
        if (!line.len || memchr(line.ptr, '\r', line.len) != line.ptr + line.len - 1)
            return malformed("lines must end in CR LF");
        if (line.ptr[0] == ' ' || line.ptr[0] == '\t')
            return malformed("a header is folded over two lines");
        if (line.ptr[0] == ':')
            return malformed("a header has no name");
    }
    return KVS_OK;
}

static bool ends_with_blank_line(const buf *head) {
    slice tail = slice_after(buf_slice(head), head->len < 3 ? 0 : head->len - 3);
    return slice_is(tail, "\n\r\n") || slice_is(slice_after(tail, 1), "\n\n");
}

static kvs_status feed_head(http_parser *p, slice *input, http_step *step) {
    while (!p->head.len && input->len && (input->ptr[0] == '\r' || input->ptr[0] == '\n'))
        *input = slice_after(*input, 1);
    if (!p->head.len && input->len && (input->ptr[0] < 'A' || input->ptr[0] > 'Z'))
        return malformed("this does not start like HTTP/1.1; is one side using TLS?");
    while (!ends_with_blank_line(&p->head)) {
        if (!input->len)
            return KVS_OK;
        const uint8_t *newline = memchr(input->ptr, '\n', input->len);
        size_t length = newline ? (size_t)(newline + 1 - input->ptr) : input->len;
        if (p->head.len + length > HTTP_MAX_HEAD)
            return FAIL(KVS_TOO_LARGE, "the headers are larger than %d bytes", HTTP_MAX_HEAD);
        buf_add(&p->head, slice_first(*input, length));
        TRY(buf_status(&p->head));
        *input = slice_after(*input, length);
    }
    slice head = buf_slice(&p->head);
    TRY(check_lines(head));
    TRY(execute(p, &head));
    if (!p->in_body || p->llhttp.http_major != 1)
        return malformed("only HTTP/1.0 and 1.1 are spoken here");
    *step = HTTP_GOT_HEAD;
    return KVS_OK;
}

kvs_status http_parser_feed(http_parser *p, slice *input, buf *body, http_step *step) {
    *step = HTTP_NEEDS_MORE;
    p->body = body;
    if (!p->in_body)
        return feed_head(p, input, step);
    if (!p->complete && input->len) {
        size_t had = body->len, offered = input->len;
        TRY(execute(p, input));
        p->framing = body->len > had ? 0 : p->framing + offered - input->len;
        if (p->framing > HTTP_MAX_HEAD)
            return malformed("chunk extensions or trailers are too long");
    }
    if (p->complete)
        *step = HTTP_GOT_END;
    return KVS_OK;
}

span http_parser_room(http_parser *p, buf *body) {
    if (!p->in_body || p->complete || !(p->llhttp.flags & F_CONTENT_LENGTH))
        return (span){0};
    size_t length = MIN(p->llhttp.content_length, BODY_AHEAD);
    uint8_t *room = buf_reserve(body, length);
    return (span){room, room ? length : 0};
}

bool http_parser_ends_at_close(http_parser *p) {
    return p->in_body && (p->complete || p->llhttp.finish == HTTP_FINISH_SAFE_WITH_CB);
}

slice http_parser_header(const http_parser *p, const char *name, size_t index) {
    size_t length = strlen(name);
    for (size_t i = 0; i < field_count(p); i++) {
        const field *f = &fields_of(p)[i];
        if (f->name.len == length && slice_is_nocase(f->name, name) && index-- == 0)
            return f->value;
    }
    return (slice){0};
}
