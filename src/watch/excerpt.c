#include "watch/excerpt.h"

#include <sys/param.h>

void excerpt_add(excerpt *e, slice text) {
    excerpt_piece piece = {text.ptr, e->len, e->len + text.len};
    if (text.len)
        buf_add(&e->pieces, SLICE_OF(piece));
    if (!e->pieces.failed)
        e->len = piece.end;
}

void excerpt_copy(const excerpt *e, size_t start, span out) {
    const excerpt_piece *piece = (const void *)e->pieces.ptr;
    for (size_t count = e->pieces.len / sizeof *piece; count > 1; count -= count / 2)
        if (piece[count / 2].start <= start)
            piece += count / 2;
    for (size_t done = 0; done < out.len; piece++) {
        size_t part = MIN(out.len - done, piece->end - start);
        memcpy(out.ptr + done, piece->ptr + (start - piece->start), part);
        done += part;
        start += part;
    }
}

void excerpt_cleanup(excerpt *e) {
    buf_cleanup(&e->pieces);
    buf_cleanup(&e->rewritten);
}
