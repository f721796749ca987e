#include "cli/erase_list.h"

#include <stdio.h>

#include "admin/route_erase.h"
#include "base/file.h"
#include "cli/erase_ask.h"
#include "cli/keepsake.h"
#include "cli/output.h"
#include "erase/scope_list.h"

typedef struct {
    json_t *input;
    const char *folder; /* NULL in a dry run */
    admin_link *link;
    json_t *results; /* one for each entry */
    size_t done;
    outcome stop; /* why the rest is not tried */
} batch;

static void set_text(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, json_string(text));
}

static kvs_status save(const batch *b, size_t line, const char *suffix, const char *text,
                       json_t *result) {
    SCOPED(buf) path = {0};
    buf_printf(&path, "%s/line-%zu.jws%s", b->folder, line, suffix);
    TRY(keepsake_save(buf_cstr(&path), text));
    set_text(result, "file", buf_cstr(&path));
    return KVS_OK;
}

static kvs_status save_statement(const batch *b, size_t line, json_t *result) {
    SCOPED(buf) statement = {0};
    TRY(erase_ask_statement(b->link, b->input, &statement));
    return save(b, line, KEEPSAKE_NO_KEY, buf_cstr(&statement), result);
}

/* An unknown name or a hold concerns one entry. Any other failure would meet the next one too. */
static kvs_status erase_entry(batch *b, const scope_entry *entry, json_t *result) {
    if (json_object_set_new(b->input, "scope", json_string(entry->scope)))
        return FAIL_NO_MEMORY();
    OWNED(json_t) reply = NULL;
    kvs_status status = link_call(b->link, &route_erase, b->input, &reply);
    if (status != KVS_OK) {
        set_text(result, "message", status_message());
        set_text(result, "result",
                 status == KVS_NOT_FOUND  ? "no-key"
                 : status == KVS_CONFLICT ? "held"
                                          : "failed");
        if (status == KVS_NOT_FOUND && b->folder)
            return save_statement(b, entry->line, result);
        return status == KVS_NOT_FOUND || status == KVS_CONFLICT ? KVS_OK : status;
    }
    b->done++;
    set_text(result, "result", b->folder ? "erased" : "would-erase");
    static const char *const kept[] = {"generations_destroyed", "keys_revoked", "also_cold", "id"};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        json_object_set(result, kept[i], json_object_get(reply, kept[i]));
    if (b->folder)
        TRY_IN(save(b, entry->line, "", output_member(reply, "certificate"), result),
               "line %zu is erased, and `kvseal cert get %s` gives its certificate", entry->line,
               output_member(reply, "id"));
    return KVS_OK;
}

/* The narrowest first, or a project would leave no key for its listed users to be certified by. */
static void erase_all(batch *b, const scope_list *l) {
    for (size_t level = SCOPE_SESSION; level > SCOPE_ORG; level--) {
        for (size_t i = 0; i < l->count && b->stop.status == KVS_OK; i++) {
            if (link_interrupted())
                outcome_save(&b->stop, FAIL(KVS_CANCELLED, "interrupted"));
            else if (l->entries[i].level == level)
                outcome_save(&b->stop,
                             erase_entry(b, &l->entries[i], json_array_get(b->results, i)));
        }
    }
}

static kvs_status print_results(const json_t *results) {
    SCOPED(output_table)
    rows = OUTPUT_TABLE("LINE", "RESULT", "CACHE KEYS", "API KEYS", "SCOPE", "FILE", "NOTE");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *r = json_array_get(results, i);
        output_cell(&rows, "%lld", json_integer_value(json_object_get(r, "line")));
        output_cell(&rows, "%s", output_member(r, "result"));
        output_cell(&rows, "%lld", json_integer_value(json_object_get(r, "generations_destroyed")));
        output_cell(&rows, "%lld", json_integer_value(json_object_get(r, "keys_revoked")));
        output_cell(&rows, "%s", output_member(r, "scope"));
        output_cell(&rows, "%s", output_member(r, "file"));
        output_cell(&rows, "%s", output_member(r, "message"));
    }
    return output_table_print(&rows);
}

static kvs_status confirm_projects(invocation *in, const scope_list *l) {
    bool any = false;
    for (size_t i = 0; i < l->count && !command_value(in, "yes"); i++) {
        if (l->entries[i].level != SCOPE_PROJECT)
            continue;
        TRY(erase_ask_possible(in));
        output_note("Line %zu erases the whole project %s.", l->entries[i].line,
                    l->entries[i].scope);
        any = true;
    }
    return any ? erase_ask_confirm("yes") : KVS_OK;
}

static kvs_status prepare_folder(invocation *in, const char *folder) {
    if (keepsake_is_standard_output(folder))
        return FAIL_USAGE(in, "with --from, --output names a folder for the certificates");
    char trial[PATH_MAX];
    TRY(file_make_folder(folder));
    TRY(file_join(trial, folder, "line-1.jws"));
    return keepsake_check(trial);
}

static kvs_status read_list(const char *path, scope_list *out) {
    SCOPED(buf) bytes = {0};
    TRY(file_read(path, SCOPE_LIST_MAX_BYTES, &bytes));
    return scope_list_parse(path, buf_slice(&bytes), out);
}

static kvs_status start_report(const scope_list *l, json_t **out) {
    *out = json_pack("{s[]}", "results");
    for (const scope_entry *e = l->entries; e < l->entries + l->count; e++)
        if (json_array_append_new(json_object_get(*out, "results"),
                                  json_pack("{sIssss}", "line", (json_int_t)e->line, "scope",
                                            e->scope, "result", "not-tried")))
            return FAIL_NO_MEMORY();
    return KVS_OK;
}

kvs_status erase_list_run(invocation *in, json_t *input) {
    SCOPED(scope_list) l = {0};
    TRY_IN(read_list(command_value(in, "from"), &l), "nothing was erased");
    batch b = {input, command_value(in, "dry-run") ? NULL : command_value(in, "output")};
    if (b.folder) {
        TRY(confirm_projects(in, &l));
        TRY_IN(prepare_folder(in, b.folder), "nothing was erased");
    }
    OWNED(json_t) report = NULL;
    TRY(start_report(&l, &report));
    b.results = json_object_get(report, "results");
    link_defer_interrupts();
    OWNED(admin_link) link = NULL;
    TRY(link_open(in, &link));
    b.link = link;
    erase_all(&b, &l);
    if (in->json)
        output_json(report);
    else
        TRY(print_results(b.results));
    TRY_IN(outcome_restore(&b.stop), "stopped after %zu of %zu scopes", b.done, l.count);
    if (b.done < l.count)
        return FAIL(KVS_NOT_FOUND, "%zu of %zu scopes %s erased", l.count - b.done, l.count,
                    b.folder ? "were not" : "would not be");
    return KVS_OK;
}
