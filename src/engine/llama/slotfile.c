#include "engine/llama/slotfile.h"

#include <sys/param.h>

#include "base/cursor.h"

enum { MAGIC = 0x67677371, WRAPPER_WORDS = 4 };

#define NOT_CUTTABLE(reason) FAIL(KVS_INVALID, "the slot file cannot be cut: " reason)

static bool is_transposed(const slotfile_section *section, size_t plane) {
    return section->v_transposed && plane >= section->layers;
}

static kvs_status parse_tokens(cursor *c, slotfile *out) {
    bool wrapped = out->layout.version == 4;
    size_t words = cursor_u32(c);
    out->count = words;
    if (wrapped) {
        uint32_t marker = cursor_u32(c), revision = cursor_u32(c);
        out->count = cursor_u32(c);
        if (marker != UINT32_MAX || revision != 1 || words != out->count + WRAPPER_WORDS)
            return NOT_CUTTABLE("its tokens are wrapped in an unknown way");
    }
    if (out->count == 0 || out->count > SLOTFILE_MAX_TOKENS)
        return NOT_CUTTABLE("it has no tokens, or too many");
    out->tokens = cursor_take(c, out->count * TOKEN_BYTES);
    if (wrapped && cursor_u32(c) != 0)
        return NOT_CUTTABLE("it holds media");
    return KVS_OK;
}

static kvs_status parse_cells(cursor *c, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t position = cursor_u32(c), sequences = cursor_u32(c);
        cursor_u32(c); /* the slot that wrote it */
        if (position != i || sequences != 1)
            return NOT_CUTTABLE("its cells are not in token order");
    }
    return KVS_OK;
}

static kvs_status parse_plane(cursor *c, bool transposed, slotfile *out) {
    slotfile_layout *layout = &out->layout;
    uint32_t type = cursor_u32(c);
    uint64_t cell_bytes = transposed ? cursor_u32(c) : cursor_u64(c);
    uint64_t rows = transposed ? cursor_u32(c) : 1;
    uint64_t per_token = rows * cell_bytes;
    if (per_token == 0 || per_token > SLOTFILE_MAX_TOKEN_BYTES - layout->token_bytes ||
        layout->plane_count == SLOTFILE_MAX_PLANES)
        return NOT_CUTTABLE("a layer is empty or too large");
    layout->token_bytes += (uint32_t)per_token;
    out->plane_at[layout->plane_count] = out->bytes.len - c->rest.len;
    layout->planes[layout->plane_count++] =
        (slotfile_plane){type, (uint32_t)rows, (uint32_t)cell_bytes};
    cursor_take(c, per_token * out->count);
    return KVS_OK;
}

static kvs_status parse_stream(cursor *c, slotfile_section *section, slotfile *out) {
    TRY(parse_cells(c, out->count));
    section->v_transposed = cursor_u32(c);
    section->layers = cursor_u32(c);
    for (size_t i = 0; out->layout.version == 4 && i < COUNT_OF(section->extra); i++)
        section->extra[i] = cursor_u32(c);
    if (section->v_transposed > 1 || section->layers == 0)
        return NOT_CUTTABLE("its layers are unknown");
    for (size_t i = 0; i < 2 * (size_t)section->layers; i++)
        TRY(parse_plane(c, is_transposed(section, i), out));
    return KVS_OK;
}

static kvs_status parse_section(cursor *c, slotfile_section *section, slotfile *out) {
    section->streams = cursor_u32(c);
    if (section->streams > SLOTFILE_MAX_STREAMS)
        return NOT_CUTTABLE("it has too many streams");
    for (size_t i = 0; i < section->streams; i++) {
        uint32_t cells = cursor_u32(c);
        if (cells == 0)
            continue;
        if (cells != out->count || section->layers)
            return NOT_CUTTABLE("its cells do not match its tokens");
        TRY(parse_stream(c, section, out));
    }
    return section->layers ? KVS_OK : NOT_CUTTABLE("it has no cells");
}

kvs_status slotfile_parse(span bytes, slotfile *out) {
    *out = (slotfile){.bytes = bytes};
    slotfile_layout *layout = &out->layout;
    cursor c = {{bytes.ptr, bytes.len}};
    uint32_t magic = cursor_u32(&c);
    layout->version = cursor_u32(&c);
    if (magic != MAGIC || (layout->version != 2 && layout->version != 4))
        return NOT_CUTTABLE("its format is unknown");
    TRY(parse_tokens(&c, out));
    do {
        TRY(parse_section(&c, &layout->sections[layout->section_count++], out));
    } while (c.rest.len && layout->section_count < SLOTFILE_MAX_SECTIONS);
    return cursor_done(&c) ? KVS_OK : NOT_CUTTABLE("its length is wrong");
}

bool slotfile_same_layout(const slotfile_layout *a, const slotfile_layout *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

void slotfile_describe(const slotfile_layout *layout, buf *out) {
    buf_u32(out, layout->version);
    buf_u32(out, layout->section_count);
    for (size_t i = 0; i < layout->section_count; i++) {
        const slotfile_section *section = &layout->sections[i];
        buf_u32(out, section->v_transposed);
        buf_u32(out, section->layers);
        buf_u32(out, section->extra[0]);
        buf_u32(out, section->extra[1]);
    }
    for (size_t i = 0; i < layout->plane_count; i++) {
        buf_u32(out, layout->planes[i].type);
        buf_u32(out, layout->planes[i].rows);
        buf_u32(out, layout->planes[i].cell_bytes);
    }
}

size_t slotfile_size(const slotfile_layout *layout, size_t count) {
    bool wrapped = layout->version == 4;
    size_t words = 3 + count + (wrapped ? WRAPPER_WORDS : 0) + 3 * (size_t)layout->plane_count;
    for (size_t i = 0; i < layout->section_count; i++)
        words += 1 + layout->sections[i].streams + 3 * count + (wrapped ? 4 : 2);
    return 4 * words + count * layout->token_bytes;
}

static void put(uint8_t **at, size_t word) {
    for (size_t i = 0; i < 4; i++)
        *(*at)++ = (uint8_t)(word >> (8 * i));
}

/* The engine takes the state from any stream and under any sequence id, so both are written as 0.
 */
static void frame_section(uint8_t **at, const slotfile_section *section, size_t first_plane,
                          slotfile *out) {
    put(at, section->streams);
    put(at, out->count);
    for (size_t i = 0; i < out->count; i++) {
        put(at, i);
        put(at, 1);
        put(at, 0);
    }
    put(at, section->v_transposed);
    put(at, section->layers);
    for (size_t i = 0; out->layout.version == 4 && i < COUNT_OF(section->extra); i++)
        put(at, section->extra[i]);
    for (size_t i = 0; i < 2 * (size_t)section->layers; i++) {
        const slotfile_plane *plane = &out->layout.planes[first_plane + i];
        put(at, plane->type);
        put(at, plane->cell_bytes);
        put(at, is_transposed(section, i) ? plane->rows : 0);
        out->plane_at[first_plane + i] = (size_t)(*at - out->bytes.ptr);
        *at += out->count * plane->rows * plane->cell_bytes;
    }
    for (size_t i = 1; i < section->streams; i++)
        put(at, 0);
}

void slotfile_frame(const slotfile_layout *layout, size_t count, slice tokens, span bytes,
                    slotfile *out) {
    *out = (slotfile){.layout = *layout, .bytes = bytes, .count = count};
    uint8_t *at = bytes.ptr;
    put(&at, MAGIC);
    put(&at, layout->version);
    if (layout->version == 4) {
        put(&at, count + WRAPPER_WORDS);
        put(&at, UINT32_MAX);
        put(&at, 1);
    }
    put(&at, count);
    out->tokens = slice_make(at, count * TOKEN_BYTES);
    if (tokens.len)
        memcpy(at, tokens.ptr, out->tokens.len);
    at += out->tokens.len;
    if (layout->version == 4)
        put(&at, 0);
    for (size_t i = 0, plane = 0; i < layout->section_count; i++) {
        frame_section(&at, &layout->sections[i], plane, out);
        plane += 2 * (size_t)layout->sections[i].layers;
    }
}

static uint8_t *cell_at(const slotfile *file, size_t plane, size_t row, size_t token) {
    size_t cell = row * file->count + token;
    return file->bytes.ptr + file->plane_at[plane] + cell * file->layout.planes[plane].cell_bytes;
}

void slotfile_cut(const slotfile *file, size_t first, span block) {
    size_t count = block.len / file->layout.token_bytes;
    for (size_t i = 0; i < file->layout.plane_count; i++) {
        size_t run = count * file->layout.planes[i].cell_bytes;
        for (size_t row = 0; row < file->layout.planes[i].rows; row++, block.ptr += run)
            memcpy(block.ptr, cell_at(file, i, row, first), run);
    }
}

void slotfile_paste(slotfile *file, size_t first, slice block) {
    size_t count = block.len / file->layout.token_bytes, kept = MIN(count, file->count - first);
    for (size_t i = 0; i < file->layout.plane_count; i++) {
        size_t cell = file->layout.planes[i].cell_bytes;
        for (size_t row = 0; row < file->layout.planes[i].rows; row++, block.ptr += count * cell)
            memcpy(cell_at(file, i, row, first), block.ptr, kept * cell);
    }
}
