/* kvseal erase: erases a scope or a person, and keeps the certificate safe. */
#include "admin/route_erase.h"
#include "base/encode.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/erase_ask.h"
#include "cli/erase_list.h"
#include "cli/keepsake.h"
#include "cli/output.h"
#include "crypto/random.h"

static kvs_status set_member(json_t *input, const char *key, json_t *value) {
    return json_object_set_new(input, key, value) ? FAIL_NO_MEMORY() : KVS_OK;
}

static kvs_status check_form(invocation *in) {
    bool person = command_value(in, "person"), from = command_value(in, "from");
    if (from && (person || in->argument_count || command_value(in, "org")))
        return FAIL_USAGE(in, "--from takes its scopes from the file alone");
    if (from && command_value(in, "purge-engines"))
        return FAIL_USAGE(in, "--purge-engines would purge once for each line; erase the list "
                              "without its last scope, then that one with --purge-engines");
    if (person != (command_value(in, "org") != NULL))
        return FAIL_USAGE(in, "--org and --person go together; for a whole org, write erase ORG");
    if (person && (!in->argument_count || !command_value(in, "ref")))
        return FAIL_USAGE(in, "write --org ORG --person NAME... --ref TICKET");
    if (!from && !in->argument_count)
        return FAIL_USAGE(in, "erase needs ORG[/PROJECT[/USER[/SESSION]]], --person or --from");
    if (!person && in->argument_count > 1)
        return FAIL_USAGE(in,
                          "\"%.64s\" is one argument too many; put quotes around a name that has "
                          "spaces",
                          in->arguments[1]);
    if (!command_value(in, "output") && !command_value(in, "dry-run"))
        return FAIL_USAGE(in, "erase needs --output CERT");
    return KVS_OK;
}

/* The members that every form takes. */
static kvs_status add_options(invocation *in, json_t *input) {
    const char *ref = command_value(in, "ref");
    if (order_check_text("the reference", slice_text(ref)) != KVS_OK)
        return FAIL_USAGE(in, "%s", status_message());
    if (ref)
        TRY(set_member(input, "ref", json_string(ref)));
    if (command_value(in, "purge-engines"))
        TRY(set_member(input, "purge_engines", json_true()));
    return command_value(in, "dry-run") ? set_member(input, "dry_run", json_true()) : KVS_OK;
}

static kvs_status add_names(invocation *in, json_t *input) {
    TRY(set_member(input, "person", json_array()));
    for (size_t i = 0; i < in->argument_count; i++) {
        SCOPED(buf) storage = {0};
        slice name;
        TRY(erase_ask_name(in, in->arguments[i], &storage, &name));
        if (json_array_append_new(json_object_get(input, "person"),
                                  json_stringn((const char *)name.ptr, name.len)))
            return FAIL_NO_MEMORY();
    }
    return KVS_OK;
}

static kvs_status add_scope(invocation *in, json_t *input, size_t *depth) {
    const char *org = command_value(in, "org"), *scope = org ? org : in->arguments[0];
    SCOPED(buf) storage = {0};
    scope_path path;
    if (scope_parse(slice_text(scope), &storage, &path) != KVS_OK)
        return FAIL_USAGE(in, "%s", status_message());
    *depth = scope_depth(&path);
    if (org && *depth > 1)
        return FAIL_USAGE(in, "--org takes an org alone; write a slash inside its name as %%2F");
    TRY(set_member(input, "scope", json_string(scope)));
    return org ? add_names(in, input) : KVS_OK;
}

/* Never under the certificate's own name, where it could be filed as one. */
static kvs_status save_statement(const invocation *in, const json_t *input, buf *statement) {
    OWNED(admin_link) l = NULL;
    TRY(link_open(in, &l));
    TRY(erase_ask_statement(l, input, statement));
    const char *output = command_value(in, "output");
    if (keepsake_is_standard_output(output)) {
        output_note("The signed statement that no key exists: %s", buf_cstr(statement));
        return KVS_OK;
    }
    SCOPED(buf) path = {0};
    buf_printf(&path, "%s" KEEPSAKE_NO_KEY, output);
    TRY(keepsake_save(buf_cstr(&path), buf_cstr(statement)));
    output_note("A signed statement that no key exists is in %s.", buf_cstr(&path));
    return KVS_OK;
}

/* Passes on the failure of a call, with a statement if the name is unknown. */
static kvs_status fail_with_statement(const invocation *in, const json_t *input,
                                      kvs_status status) {
    /* A missing settings file is not found either. */
    if (status != KVS_NOT_FOUND || !slice_starts(slice_text(status_message()), ERASE_REFUSED))
        return status;
    outcome unknown;
    outcome_save(&unknown, status);
    SCOPED(buf) statement = {0};
    if (save_statement(in, input, &statement) != KVS_OK)
        output_note("No statement of that was saved: %s.", status_message());
    if (in->json && statement.len) {
        OWNED(json_t)
        failure = json_pack("{s{ssss}ss}", "error", "code", "not-found", "message", unknown.message,
                            "statement", buf_cstr(&statement));
        if (failure)
            output_json(failure);
    }
    return outcome_restore(&unknown);
}

static kvs_status preview(const invocation *in, json_t *input, json_t **reply) {
    TRY(set_member(input, "dry_run", json_true()));
    kvs_status status = link_call_once(in, &route_erase, input, reply);
    json_object_del(input, "dry_run");
    return fail_with_statement(in, input, status);
}

static kvs_status confirm(const invocation *in, json_t *input) {
    OWNED(json_t) reply = NULL;
    TRY(preview(in, input, &reply));
    erase_ask_describe(reply, output_note);
    return erase_ask_confirm(output_member(input, "scope"));
}

/* Saved before the erasure, so that a certificate fetched after a crash can still be matched. */
static kvs_status add_secret(const invocation *in, json_t *input, buf *file) {
    OWNED(json_t) reply = NULL;
    TRY(preview(in, input, &reply));
    secret_key secret;
    random_fill(SPAN_OF(secret));
    SCOPED(buf) hex = {0};
    encode_hex(&hex, SLICE_OF(secret));
    TRY(set_member(input, "secret", json_string(buf_cstr(&hex))));
    const char *output = command_value(in, "output");
    if (keepsake_is_standard_output(output)) {
        output_note("The secret that matches names to the certificate: %s", buf_cstr(&hex));
        return KVS_OK;
    }
    buf_printf(file, "%s" KEEPSAKE_SECRET, output);
    TRY_IN(keepsake_set_aside(output), "nothing was erased");
    TRY_IN(file_replace(buf_cstr(file), buf_slice(&hex)), "nothing was erased");
    return KVS_OK;
}

static void print_certificate(const invocation *in, const json_t *reply) {
    if (in->json)
        output_json(reply);
    else
        output_line("%s", output_member(reply, "certificate"));
    if (output_flush() != KVS_OK)
        output_note("The certificate: %s", output_member(reply, "certificate"));
}

static kvs_status deliver(const invocation *in, const json_t *reply, buf *secret_file) {
    const char *path = command_value(in, "output");
    if (keepsake_is_standard_output(path)) {
        print_certificate(in, reply);
        return KVS_OK;
    }
    outcome saved;
    outcome_save(&saved, keepsake_save(path, output_member(reply, "certificate")));
    if (saved.status != KVS_OK || in->json) {
        print_certificate(in, reply);
    } else {
        erase_ask_describe(reply, output_line);
        output_line("  certificate:          %s", path);
    }
    if (secret_file->len)
        output_note("Give %s to the requester. Without it, nobody can match the names to the "
                    "certificate.",
                    buf_cstr(secret_file));
    TRY_IN(outcome_restore(&saved), "the scope is erased, and its certificate is printed above");
    return KVS_OK;
}

static kvs_status check_all_known(const invocation *in, const json_t *reply) {
    size_t unknown = json_array_size(json_object_get(reply, "unknown"));
    if (!unknown)
        return KVS_OK;
    return FAIL(
        KVS_NOT_FOUND, "no key exists for %zu of the %zu names%s", unknown, in->argument_count,
        command_value(in, "dry-run") ? "" : ", as the certificate states; the rest are erased");
}

static kvs_status check_purged(const json_t *reply) {
    const json_t *failures = json_object_get(reply, "unpurged");
    for (size_t i = 0; i < json_array_size(failures); i++) {
        const json_t *failure = json_array_get(failures, i);
        const char *where = output_member(failure, "node");
        output_note("Model %s was not purged%s%s: %s.", output_member(failure, "model"),
                    *where ? " on node " : "", where, output_member(failure, "cause"));
    }
    if (!json_array_size(failures))
        return KVS_OK;
    return FAIL(KVS_UNAVAILABLE,
                "the scope is erased, but not every engine was purged, as the certificate states");
}

static kvs_status run_dry(const invocation *in, const json_t *input) {
    OWNED(json_t) reply = NULL;
    TRY(link_call_once(in, &route_erase, input, &reply));
    if (in->json)
        output_json(reply);
    else
        erase_ask_describe(reply, output_line);
    return check_all_known(in, reply);
}

static kvs_status run_for_real(invocation *in, json_t *input, size_t depth) {
    bool person = command_value(in, "person");
    bool asks = !person && depth <= SCOPE_USER && !command_value(in, "yes");
    if (asks)
        TRY(erase_ask_possible(in));
    if (!keepsake_is_standard_output(command_value(in, "output")))
        TRY_IN(keepsake_check(command_value(in, "output")), "nothing was erased");
    if (asks)
        TRY(confirm(in, input));
    SCOPED(buf) secret_file = {0};
    if (person)
        TRY(add_secret(in, input, &secret_file));
    link_defer_interrupts();
    OWNED(json_t) reply = NULL;
    TRY(fail_with_statement(in, input, link_call_once(in, &route_erase, input, &reply)));
    TRY(deliver(in, reply, &secret_file));
    TRY(check_purged(reply));
    return check_all_known(in, reply);
}

static kvs_status run(invocation *in) {
    TRY(check_form(in));
    OWNED(json_t) input = json_object();
    if (!input)
        return FAIL_NO_MEMORY();
    TRY(add_options(in, input));
    if (command_value(in, "from"))
        return erase_list_run(in, input);
    size_t depth;
    TRY(add_scope(in, input, &depth));
    return command_value(in, "dry-run") ? run_dry(in, input) : run_for_real(in, input, depth);
}

const command cmd_erase = {
    .name = "erase",
    .arguments = "[ORG[/PROJECT[/USER[/SESSION]]] | NAME...]",
    .max_arguments = ORDER_MAX_NAMES,
    .summary = "Erase a scope's cache and write the certificate",
    .details = "It destroys the keys of all state that the scope could have used, and revokes the\n"
               "API keys inside it. This cannot be undone. Write a slash inside a name as %2F.\n\n"
               "  kvseal erase acme/chat/alice -o alice.jws\n"
               "  kvseal erase --org acme --person alice u-1041 --ref DSR-17 -o DSR-17.jws\n"
               "  kvseal erase --from leavers.csv -o certificates",
    .options =
        (const command_option[]){
            {"output", "CERT", "the file to write; - prints it; with --from, a folder", 'o'},
            {"ref", "TICKET", "a reference, which goes into the certificate and the log"},
            {"dry-run", NULL, "show what would go, and change nothing"},
            {"yes", NULL, "erase a project or an org without asking"},
            {"org", "ORG", "where --person looks"},
            {"person", NULL, "erase one person's NAMEs in every project of the org"},
            {"from", "FILE", "erase each scope of a list"},
            {"purge-engines", NULL, "also restart or flush the engines, as far as each allows"},
            {0}},
    .run = run,
};
