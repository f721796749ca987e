/* A text in pieces that lie elsewhere. No I/O. */
#pragma once

#include "base/buf.h"

typedef struct {
    const uint8_t *ptr;
    size_t start, end; /* within the whole text */
} excerpt_piece;

/* Zero-initialise it, or start `pieces` with BUF_ON. */
typedef struct {
    buf pieces, rewritten;
    size_t len;
} excerpt;

/* Appends a piece, which must outlive `e`. */
void excerpt_add(excerpt *e, slice text);

/* Copies the bytes from `start` on, which must exist. */
void excerpt_copy(const excerpt *e, size_t start, span out);

void excerpt_cleanup(excerpt *e);
