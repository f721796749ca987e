/* kvseal usage. */
#include <ctype.h>

#include "admin/routes.h"
#include "base/csv.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/output.h"

static const char *group_at(const json_t *reply, size_t index) {
    return json_string_value(json_array_get(json_object_get(reply, "by"), index));
}

static json_int_t count_of(const json_t *row, size_t index) {
    return json_integer_value(json_object_get(row, usage_count_names[index]));
}

static void add_heading(output_table *rows, const char *name) {
    char heading[32] = {0};
    for (size_t i = 0; i + 1 < sizeof heading && name[i] && name[i] != '_'; i++)
        heading[i] = (char)toupper((unsigned char)name[i]);
    output_cell(rows, "%s", heading);
}

/* `label` stands in for the first name. */
static void add_row(output_table *rows, const json_t *reply, const json_t *row, const char *label) {
    for (size_t i = 0; group_at(reply, i); i++)
        output_cell(rows, "%s", label && !i ? label : output_member(row, group_at(reply, i)));
    for (size_t i = 0; i < USAGE_COUNTS; i++)
        output_cell(rows, "%lld", count_of(row, i));
}

static kvs_status print_table(const json_t *reply) {
    const json_t *usage = json_object_get(reply, "usage"), *total = json_object_get(reply, "total");
    size_t groups = json_array_size(json_object_get(reply, "by"));
    if (groups > USAGE_GROUPS)
        return FAIL(KVS_NEWER, "the server is newer than this command; use --json");
    if (!json_array_size(usage)) {
        output_note("No usage in that scope and time.");
        return KVS_OK;
    }
    SCOPED(output_table) rows = {.columns = groups + USAGE_COUNTS};
    for (size_t i = 0; i < rows.columns; i++)
        add_heading(&rows, i < groups ? group_at(reply, i) : usage_count_names[i - groups]);
    for (size_t i = 0; i < json_array_size(usage); i++)
        add_row(&rows, reply, json_array_get(usage, i), NULL);
    add_row(&rows, reply, total, "total");
    TRY(output_table_print(&rows));
    if (count_of(total, USAGE_ESTIMATED))
        output_line("ESTIMATED: prompt tokens of cut requests, guessed from their size.");
    if (count_of(total, USAGE_UNNAMED))
        output_line("UNNAMED: requests that named no user, and so are not erasable by person.");
    return KVS_OK;
}

/* RFC 4180. */
static kvs_status print_csv(const json_t *reply) {
    SCOPED(buf) out = {0};
    for (size_t i = 0; group_at(reply, i); i++)
        buf_printf(&out, "%s,", group_at(reply, i));
    for (size_t i = 0; i < USAGE_COUNTS; i++)
        buf_printf(&out, "%s%s", usage_count_names[i], i + 1 < USAGE_COUNTS ? "," : "\r\n");
    const json_t *usage = json_object_get(reply, "usage");
    for (size_t at = 0; at < json_array_size(usage); at++) {
        const json_t *row = json_array_get(usage, at);
        for (size_t i = 0; group_at(reply, i); i++) {
            csv_text(&out, slice_text(output_member(row, group_at(reply, i))));
            buf_u8(&out, ',');
        }
        for (size_t i = 0; i < USAGE_COUNTS; i++)
            buf_printf(&out, "%lld%s", count_of(row, i), i + 1 < USAGE_COUNTS ? "," : "\r\n");
    }
    TRY(buf_status(&out));
    output_raw(buf_slice(&out));
    return KVS_OK;
}

static kvs_status run_usage(invocation *in) {
    static const char *const passed_on[] = {"from", "to", "by"};
    slice format = slice_text(command_value(in, "format"));
    bool csv = slice_is_nocase(format, "csv");
    if (format.len && !csv && !slice_is_nocase(format, "table"))
        return FAIL_USAGE(in, "--format is table or csv");
    if (csv && in->json)
        return FAIL_USAGE(in, "choose --format csv or --json");
    OWNED(json_t) input = NULL;
    TRY(link_scope_input(in, in->arguments[0], SCOPE_PROJECT, &input));
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        const char *value = command_value(in, passed_on[i]);
        if (value && json_object_set_new(input, passed_on[i], json_string(value)) != 0)
            return FAIL_USAGE(in, "--%s is not UTF-8", passed_on[i]);
    }
    return ask_and_print(in, &route_usage, input, csv ? print_csv : print_table);
}

const command cmd_usage = {
    .name = "usage",
    .arguments = "[ORG[/PROJECT]]",
    .max_arguments = 1,
    .summary = "Show requests and tokens by day, org, project, key and model",
    .options =
        (const command_option[]){
            {"from", "DAY", "the first day or month in UTC: 2026-01-31 or 2026-01"},
            {"to", "DAY", "the last day or month"},
            {"by", "LIST", "keep only these apart: day,org,project,key,model"},
            {"format", "FORMAT", "table (the default) or csv"},
            {0}},
    .run = run_usage,
};
