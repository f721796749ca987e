/* HTTP/1.1 messages, by llhttp, pulled one step at a time. It does no I/O. The head is collected
 * whole before it is parsed, so its limits are checked in one place and no field is split. */
#pragma once

#include <llhttp.h>

#include "base/buf.h"

enum { HTTP_MAX_HEAD = 64 << 10, HTTP_MAX_HEADERS = 256 };

typedef enum { HTTP_NEEDS_MORE, HTTP_GOT_HEAD, HTTP_GOT_END } http_step;

typedef struct {
    llhttp_t llhttp;
    buf head, fields;
    slice target;
    buf *body;
    size_t framing; /* bytes of chunk lines and trailers since the last byte of the body */
    bool in_body, complete;
} http_parser;

/* Readies a zeroed or used parser for one HTTP_REQUEST or HTTP_RESPONSE, freeing the last head. */
void http_parser_start(http_parser *p, llhttp_type_t type);
void http_parser_cleanup(http_parser *p);

/* Consumes *input as far as the next step, appending to `body`. Call again after HTTP_GOT_HEAD,
 * even with no input left. KVS_INVALID, or KVS_TOO_LARGE for a head past the limits. */
KVS_MUST_USE kvs_status http_parser_feed(http_parser *p, slice *input, buf *body, http_step *step);

/* The peer closed the connection: whether that completes the message. */
bool http_parser_ends_at_close(http_parser *p);

/* The `index`th header of that lower-case name; ptr is NULL if there is none. */
slice http_parser_header(const http_parser *p, const char *name, size_t index);

/* Where the next bytes of a body of known length belong, so that they can be read there and fed
 * without a copy. Empty at other times. */
span http_parser_room(http_parser *p, buf *body);
