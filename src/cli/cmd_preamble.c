/* kvseal preamble add, list and remove. */
#include <poll.h>

#include "admin/routes.h"
#include "base/file.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "config/charset.h"

enum { POLL_MS = 200, MAX_FILE = 4 * PREAMBLE_MAX_TEXT /* UTF-16 with CRLF shrinks that much */ };

static const char *audience_of(const json_t *entry) {
    const char *scope = output_member(entry, "scope");
    return *scope ? scope : "all orgs";
}

static size_t count_models(const json_t *entry, const char *state) {
    const json_t *models = json_object_get(entry, "models");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(models); i++)
        count += strcmp(output_member(json_array_get(models, i), "state"), state) == 0;
    return count;
}

static const char *state_of(const json_t *model, buf *out) {
    buf_text(out, output_member(model, "state"));
    if (json_object_get(model, "tokens"))
        buf_printf(out, ", %" JSON_INTEGER_FORMAT " tokens",
                   json_integer_value(json_object_get(model, "tokens")));
    if (json_object_get(model, "problem"))
        buf_printf(out, ": %s", output_member(model, "problem"));
    return buf_cstr(out);
}

static kvs_status read_text(const char *path, buf *out) {
    SCOPED(buf) bytes = {0};
    TRY(file_read(path, MAX_FILE, &bytes));
    TRY(charset_decode(path, buf_slice(&bytes), out));
    if (bytes.len && memchr(bytes.ptr, '\r', bytes.len) &&
        slice_contains(slice_trim(buf_slice(out)), SLICE("\n")))
        output_note("Lines are registered as ending in LF. A request whose lines end in CRLF "
                    "matches only up to the first.");
    return KVS_OK;
}

static kvs_status read_input(invocation *in, json_t **input) {
    const char *path = in->arguments[0], *name = command_value(in, "name");
    const char *model = command_value(in, "model"), *slash = strrchr(path, '/');
    bool everyone = command_value(in, "everyone") != NULL;
    if (everyone == (in->argument_count > 1))
        return FAIL_USAGE(in,
                          "say who shares the preamble: give either ORG[/PROJECT] or --everyone");
    if (everyone)
        *input = json_pack("{sb}", "everyone", true);
    else
        TRY(link_scope_input(in, in->arguments[1], SCOPE_PROJECT, input));
    SCOPED(buf) text = {0};
    TRY(read_text(path, &text));
    if (!name)
        name = slash ? slash + 1 : path;
    TRY_IN(catalog_check(&(catalog_entry){.name = slice_text(name), .text = buf_slice(&text)}),
           "%s", path);
    if (json_object_set_new(*input, "text", json_string(buf_cstr(&text))) != 0 ||
        json_object_set_new(*input, "name", json_string(name)) != 0)
        return FAIL_NO_MEMORY();
    if (model && json_object_set_new(*input, "model", json_string(model)) != 0)
        return FAIL_USAGE(in, "--model takes the name of a model in the settings");
    return KVS_OK;
}

static kvs_status refresh(const invocation *in, json_t *entry) {
    OWNED(json_t) reply = NULL;
    TRY(link_call_once(in, &route_preamble_list, NULL, &reply));
    json_t *all = json_object_get(reply, "preambles");
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *now = json_array_get(all, i);
        if (strcmp(output_member(now, "id"), output_member(entry, "id")) != 0)
            continue;
        json_object_del(entry, "models");
        return json_object_update(entry, now) == 0 ? KVS_OK : FAIL_NO_MEMORY();
    }
    return FAIL(KVS_NOT_FOUND, "the preamble was removed while it was being computed");
}

static void print_added(const json_t *entry) {
    const json_t *models = json_object_get(entry, "models");
    for (size_t i = 0; i < json_array_size(models); i++) {
        SCOPED(buf) state = {0};
        const json_t *model = json_array_get(models, i);
        output_line("  %s: %s", output_member(model, "name"), state_of(model, &state));
    }
    if (!models)
        output_line("It will be computed when the server starts.");
}

static kvs_status run_add(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(read_input(in, &input));
    OWNED(json_t) entry = NULL;
    TRY(link_call_once(in, &route_preamble_add, input, &entry));
    if (!in->json) {
        output_line("%s the preamble %s for %s.",
                    json_is_true(json_object_get(entry, "added")) ? "Added" : "Already had",
                    output_member(entry, "id"), audience_of(entry));
        TRY(output_flush());
    }
    while (count_models(entry, "computing")) {
        poll(NULL, 0, POLL_MS);
        TRY(refresh(in, entry));
    }
    if (in->json)
        output_json(entry);
    else
        print_added(entry);
    if (json_object_get(entry, "models") && !count_models(entry, "ready") &&
        !count_models(entry, "waiting"))
        return FAIL(KVS_UNAVAILABLE, "the preamble is registered, but no model could compute it");
    return KVS_OK;
}

static void add_row(output_table *rows, const json_t *entry, const char *model, const char *state) {
    const char *cells[] = {output_member(entry, "id"), output_member(entry, "name"),
                           audience_of(entry), model, state};
    for (size_t column = 0; column < COUNT_OF(cells); column++)
        output_cell(rows, "%s", cells[column]);
}

static void add_rows(output_table *rows, const json_t *entry) {
    const json_t *models = json_object_get(entry, "models");
    const char *problem = output_member(entry, "problem");
    for (size_t i = 0; i < json_array_size(models); i++) {
        SCOPED(buf) state = {0};
        const json_t *model = json_array_get(models, i);
        add_row(rows, entry, output_member(model, "name"), state_of(model, &state));
    }
    if (!json_array_size(models))
        add_row(rows, entry, output_member(entry, "model"),
                *problem ? problem
                : models ? "no model is open to it"
                         : "no server runs");
}

static kvs_status print_list(const json_t *reply) {
    const json_t *all = json_object_get(reply, "preambles");
    if (!json_array_size(all)) {
        output_note("No preambles. `kvseal preamble add FILE ORG[/PROJECT]` registers one.");
        return KVS_OK;
    }
    SCOPED(output_table) rows = OUTPUT_TABLE("ID", "NAME", "SHARED WITH", "MODEL", "STATE");
    for (size_t i = 0; i < json_array_size(all); i++)
        add_rows(&rows, json_array_get(all, i));
    return output_table_print(&rows);
}

static kvs_status run_list(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(link_scope_input(in, in->arguments[0], SCOPE_PROJECT, &input));
    return ask_and_print(in, &route_preamble_list, input, print_list);
}

static kvs_status print_removed(const json_t *reply) {
    output_line("Removed the preamble %s and destroyed its keys.", output_member(reply, "id"));
    return KVS_OK;
}

static kvs_status run_remove(invocation *in) {
    OWNED(json_t) input = json_pack("{ss}", "id", in->arguments[0]);
    if (!input)
        return FAIL_USAGE(in, "give an id from `kvseal preamble list`");
    return ask_and_print(in, &route_preamble_remove, input, print_removed);
}

const command cmd_preamble_add = {
    .name = "preamble add",
    .arguments = "FILE [ORG[/PROJECT]]",
    .min_arguments = 1,
    .max_arguments = 2,
    .summary = "Share the state of a system prompt, and wait until it is computed",
    .details = "A request whose system prompt starts with the file's text is warm on it; all that\n"
               "follows stays private. Whoever shares a preamble can learn its text by guessing,\n"
               "so it must hold no secret from them.",
    .options =
        (const command_option[]){
            {"everyone", NULL, "share it with every org, in place of one org or project"},
            {"model", "NAME", "compute it on this model only (default: on every model)"},
            {"name", "NAME", "its label in the list (default: the file's name)"},
            {0}},
    .run = run_add,
};

const command cmd_preamble_list = {
    .name = "preamble list",
    .arguments = "[ORG[/PROJECT]]",
    .max_arguments = 1,
    .summary = "List the preambles, and their state on each model",
    .run = run_list,
};

const command cmd_preamble_remove = {
    .name = "preamble remove",
    .arguments = "ID",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Remove a preamble and destroy its keys",
    .run = run_remove,
};
