/* What commands print. Everything for standard output goes through here, so that other people's
 * text cannot drive a terminal and a failed write cannot pass for success. Main thread only. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* One line on standard output, with control and direction-changing characters escaped. */
void output_line(const char *format, ...) KVS_PRINTF(1);

/* The same on standard error, for remarks that a script should not have to skip. */
void output_note(const char *format, ...) KVS_PRINTF(1);

/* One JSON value on one line. */
void output_json(const json_t *value);

/* An object with one member. */
void output_json_text(const char *key, const char *text);

/* status_message() on standard error, and with `json` also as an error object on standard output,
 * unless something is there already. */
void output_failure(kvs_status status, bool json);

/* Bytes as they are: JSON that is already written, or our own text. */
void output_raw(slice bytes);

/* Flushes, and fails if any write so far has. A long output calls it to stop early. */
KVS_MUST_USE kvs_status output_flush(void);

/* A string member of a reply; "" if it is absent. */
const char *output_member(const json_t *object, const char *key);

/* A number, whole or not; 0 if it is absent. */
double output_number(const json_t *object, const char *key);

enum { OUTPUT_MAX_COLUMNS = 12 };

/* Aligned columns, filled row by row, headings first. Start it with OUTPUT_TABLE, or as
 * {.columns = N}. */
typedef struct {
    size_t columns, cell_count;
    size_t widths[OUTPUT_MAX_COLUMNS];
    buf cells;
} output_table;

/* `headings` ends with NULL. */
output_table output_table_start(const char *const *headings);
#define OUTPUT_TABLE(...) output_table_start((const char *const[]){__VA_ARGS__, NULL})

void output_cell(output_table *t, const char *format, ...) KVS_PRINTF(2);
KVS_MUST_USE kvs_status output_table_print(const output_table *t);
void output_table_cleanup(output_table *t);
