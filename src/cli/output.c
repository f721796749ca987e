#include "cli/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "admin/route.h"
#include "base/text.h"
#include "json/write.h"

enum { COLUMN_GAP = 2 };

static bool started, lost;

void output_raw(slice bytes) {
    started = true;
    if (bytes.len)
        fwrite(bytes.ptr, 1, bytes.len, stdout);
}

static void emit_line(buf *line) {
    buf_u8(line, '\n');
    lost |= line->failed;
    output_raw(buf_slice(line));
}

__attribute__((format(printf, 2, 0))) static void add_printable(buf *out, const char *format,
                                                                va_list args) {
    char *text = NULL;
    if (vasprintf(&text, format, args) < 0) {
        out->failed = true;
        return;
    }
    text_printable(out, slice_text(text));
    free(text);
}

void output_line(const char *format, ...) {
    SCOPED(buf) line = {0};
    va_list args;
    va_start(args, format);
    add_printable(&line, format, args);
    va_end(args);
    emit_line(&line);
}

void output_note(const char *format, ...) {
    char room[2 * STATUS_MESSAGE_MAX];
    SCOPED(buf) line = BUF_ON(room);
    va_list args;
    va_start(args, format);
    add_printable(&line, format, args);
    va_end(args);
    fflush(stdout); /* keeps the order where both go to one place */
    fprintf(stderr, "%s\n", buf_cstr(&line));
}

/* ASCII only, since JSON is read on terminals too. */
void output_json(const json_t *value) {
    char *text = json_dumps(value, JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    SCOPED(buf) line = {.failed = !text};
    buf_text(&line, text);
    free(text);
    emit_line(&line);
}

void output_json_text(const char *key, const char *text) {
    SCOPED(buf) line = {0};
    jwrite_open(&line, NULL, '{');
    jwrite_text(&line, key, text);
    buf_u8(&line, '}');
    emit_line(&line);
}

void output_failure(kvs_status status, bool json) {
    output_note("kvseal: %s", status_message());
    if (!json || started)
        return;
    SCOPED(buf) line = {0};
    route_write_error(&line, status, status_message());
    emit_line(&line);
}

kvs_status output_flush(void) {
    if (fflush(stdout) != 0 || ferror(stdout))
        return FAIL_ERRNO("cannot write to standard output");
    return lost ? FAIL_NO_MEMORY() : KVS_OK;
}

double output_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

const char *output_member(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static size_t characters_in(slice text) {
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += (text.ptr[i] & 0xC0) != 0x80;
    return count;
}

/* Cells are kept one to a line: text_printable leaves no line break inside one. */
void output_cell(output_table *t, const char *format, ...) {
    size_t start = t->cells.len;
    va_list args;
    va_start(args, format);
    add_printable(&t->cells, format, args);
    va_end(args);
    size_t width = characters_in(slice_after(buf_slice(&t->cells), start));
    size_t *widest = &t->widths[t->cell_count++ % t->columns];
    if (width > *widest)
        *widest = width;
    buf_u8(&t->cells, '\n');
}

output_table output_table_start(const char *const *headings) {
    output_table t = {0};
    while (headings[t.columns])
        t.columns++;
    for (size_t column = 0; column < t.columns; column++)
        output_cell(&t, "%s", headings[column]);
    return t;
}

kvs_status output_table_print(const output_table *t) {
    TRY(buf_status(&t->cells));
    SCOPED(buf) line = {0};
    for (slice rest = buf_slice(&t->cells); rest.len; buf_clear(&line)) {
        size_t padding = 0;
        for (size_t column = 0; column < t->columns; column++) {
            slice cell = slice_split(&rest, '\n');
            if (cell.len) {
                buf_printf(&line, "%*s%.*s", (int)padding, "", SLICE_ARG(cell));
                padding = 0;
            }
            padding += t->widths[column] + COLUMN_GAP - characters_in(cell);
        }
        emit_line(&line);
    }
    return KVS_OK;
}

void output_table_cleanup(output_table *t) {
    buf_cleanup(&t->cells);
}
