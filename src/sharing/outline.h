/* A chat request as one text, with the places where it can be cut. No I/O.
 *
 * The text holds the tools and template switches, and then for each message its other members and
 * its content. It ends before the first message that has media. A cut request is written from
 * nothing but what precedes the cut, so its tokens hold nothing that was not checked, in whatever
 * order a template prints it. */
#pragma once

#include "sharing/cleartext.h"
#include "json/scan.h"

enum {
    OUTLINE_STEP = 128,        /* bytes of content between cuts: about one block */
    OUTLINE_REACH = 256 << 10, /* no cut lies further in */
};

typedef struct {
    uint32_t content; /* where in the text its message's content starts */
    uint32_t end;     /* and where it lies itself */
    uint32_t message; /* the one that it lies in, or ends */
    bool ends_message;
} outline_cut;

/* Zero-initialise it. */
typedef struct {
    cleartext text;
    buf cuts; /* in order */
    jdoc request;
    const jnode *system, *messages; /* one of them is set */
} outline;

/* `body` is a rebuilt request, and must outlive the outline. Unless `is_chat`, only its `system` or
 * `instructions` text counts. There may be no cuts. */
KVS_MUST_USE kvs_status outline_read(slice body, bool is_chat, outline *out);
void outline_cleanup(outline *o);

static inline size_t outline_count(const outline *o) {
    return o->cuts.len / sizeof(outline_cut);
}

static inline const outline_cut *outline_at(const outline *o, size_t index) {
    return (const outline_cut *)(const void *)o->cuts.ptr + index;
}

/* Where the first `count` cuts end. */
static inline size_t outline_end(const outline *o, size_t count) {
    return count ? outline_at(o, count - 1)->end : 0;
}

/* Appends the members of a chat request that goes as far as that cut, and on with `ending`. */
void outline_write(const outline *o, const outline_cut *cut, const char *ending, buf *out);
