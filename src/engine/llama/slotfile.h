/* llama.cpp's slot file, formats 2 and 4: reads one, cuts blocks of tokens out of it, and builds
 * one from blocks. No I/O and no allocation. docs/llama-server.md gives the formats. */
#pragma once

#include "base/buf.h"

enum {
    TOKEN_BYTES = 4, /* a run of tokens is a slice of little-endian i32, as in the file */
    SLOTFILE_MAX_SECTIONS = 2,
    SLOTFILE_MAX_PLANES = 1024,
    SLOTFILE_MAX_STREAMS = 256,
    SLOTFILE_MAX_TOKENS = 1 << 24,
    SLOTFILE_MAX_TOKEN_BYTES = 1 << 24,
};

/* One layer's K or V: `rows` runs, each with `cell_bytes` for every token. */
typedef struct {
    uint32_t type, rows, cell_bytes;
} slotfile_plane;

/* One cache. A model with sliding-window attention has a second, for its window layers. */
typedef struct {
    uint32_t streams, v_transposed, layers;
    uint32_t extra[2]; /* format 4 only; carried over unread */
} slotfile_section;

/* What is equal in every file that one engine process writes. */
typedef struct {
    uint32_t version, section_count, plane_count;
    uint32_t token_bytes; /* of all planes together */
    slotfile_section sections[SLOTFILE_MAX_SECTIONS];
    slotfile_plane planes[SLOTFILE_MAX_PLANES];
} slotfile_layout;

/* Points into the file's bytes. */
typedef struct {
    slotfile_layout layout;
    span bytes;
    slice tokens;
    size_t count;
    size_t plane_at[SLOTFILE_MAX_PLANES];
} slotfile;

/* KVS_INVALID unless every section holds exactly the tokens, at least one, in order. */
KVS_MUST_USE kvs_status slotfile_parse(span bytes, slotfile *out);

bool slotfile_same_layout(const slotfile_layout *a, const slotfile_layout *b);

/* Appends all that gives a block's bytes their meaning. The number of slots does not. */
void slotfile_describe(const slotfile_layout *layout, buf *out);

size_t slotfile_size(const slotfile_layout *layout, size_t count);

/* Writes all but the planes of a file of `count` tokens into `bytes`, which are zero and number
 * slotfile_size. `tokens` may be empty, which leaves every token 0. */
void slotfile_frame(const slotfile_layout *layout, size_t count, slice tokens, span bytes,
                    slotfile *out);

/* Copy between the file and a block: block.len / token_bytes tokens, from token `first` on.
 * Pasting leaves out those past the end of the file, which `first` must not be. */
void slotfile_cut(const slotfile *file, size_t first, span block);
void slotfile_paste(slotfile *file, size_t first, slice block);
