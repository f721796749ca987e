/* kvseal key create, list, revoke and reset. */
#include "admin/routes.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "config/quantity.h"

/* The key alone goes to standard output, so that KEY=$(kvseal key create ...) works. */
static kvs_status print_created(const json_t *reply) {
    const char *kind = output_member(reply, "kind"), *scope = output_member(reply, "scope");
    const char *expires = output_member(reply, "expires");
    output_note("Created the %s key %s for %s%s%s. It is shown only this once:",
                strcmp(kind, "admin") == 0 ? output_member(reply, "role") : kind,
                output_member(reply, "id"), *scope ? scope : "every org",
                *expires ? ", until " : "", expires);
    output_line("%s", output_member(reply, "key"));
    return KVS_OK;
}

static kvs_status check_terms(const char *scope, const char *role, bool for_proxy) {
    credential_terms terms = {.gateway = for_proxy};
    SCOPED(buf) names = {0};
    scope_path path = {0};
    if (role)
        TRY(role_parse(slice_text(role), &terms.role));
    if (scope)
        TRY(scope_parse(slice_text(scope), &names, &path));
    return credentials_check_terms(&terms, scope_depth(&path));
}

static kvs_status run_create(invocation *in) {
    const char *role = command_value(in, "role"), *expires = command_value(in, "expires");
    bool for_proxy = command_value(in, "gateway") != NULL;
    if (check_terms(in->arguments[0], role, for_proxy) != KVS_OK)
        return FAIL_USAGE(in, "%s", status_message());
    uint64_t life_ms = 0;
    if (expires && (!quantity_read_duration(slice_text(expires), &life_ms) || life_ms < 1000))
        return FAIL_USAGE(in, "--expires takes a duration of 1s or more, such as 12h or 90d");
    OWNED(json_t)
    input = json_pack("{ss*ss*sb}", "scope", in->arguments[0], "role", role, "gateway", for_proxy);
    if (!input || (expires && json_object_set_new(input, "expires_in_s",
                                                  json_integer((json_int_t)(life_ms / 1000)))))
        return FAIL_NO_MEMORY();
    return ask_and_print(in, &route_key_create, input, print_created);
}

static kvs_status print_list(const json_t *reply) {
    static const char *const members[] = {"id", "kind", "role", "created", "expires", "scope"};
    const json_t *keys = json_object_get(reply, "keys");
    if (!json_array_size(keys)) {
        output_note("No keys. `kvseal key create ORG/PROJECT[/USER]` makes one.");
        return KVS_OK;
    }
    SCOPED(output_table) rows = OUTPUT_TABLE("ID", "KIND", "ROLE", "CREATED", "EXPIRES", "SCOPE");
    for (size_t i = 0; i < json_array_size(keys); i++)
        for (size_t column = 0; column < rows.columns; column++)
            output_cell(&rows, "%s", output_member(json_array_get(keys, i), members[column]));
    return output_table_print(&rows);
}

static kvs_status run_list(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(link_scope_input(in, in->arguments[0], SCOPE_USER, &input));
    return ask_and_print(in, &route_key_list, input, print_list);
}

static kvs_status print_revoked(const json_t *reply) {
    output_line("Revoked the key %s.", output_member(reply, "id"));
    return KVS_OK;
}

static kvs_status run_revoke(invocation *in) {
    OWNED(json_t) input = json_pack("{ss}", "key", in->arguments[0]);
    if (!input)
        return FAIL_USAGE(in, "give a key's id from `kvseal key list`, or the key itself");
    return ask_and_print(in, &route_key_revoke, input, print_revoked);
}

static kvs_status print_reset(const json_t *reply) {
    (void)reply;
    output_line("Started an empty key tree. API keys still work, and every cache starts cold.");
    return KVS_OK;
}

static kvs_status run_reset(invocation *in) {
    return ask_and_print(in, &route_key_reset, NULL, print_reset);
}

const command cmd_key_create = {
    .name = "key create",
    .arguments = "[ORG[/PROJECT[/USER]]]",
    .max_arguments = 1,
    .summary = "Make an API key, and print it once",
    .details =
        "ORG/PROJECT/USER gives a key that stands for that user. ORG/PROJECT gives one for a\n"
        "trusted application, which names its users. Gateway and admin keys are confined to the\n"
        "scope, if one is given. Write a slash inside a name as %2F.",
    .options =
        (const command_option[]){
            {"expires", "DURATION", "how long it lasts, such as 90d (default: for ever)"},
            {"role", "ROLE", "make an admin key: operator, org-admin or auditor"},
            {"gateway", NULL, "make a key for a proxy that names org, project and user"},
            {0}},
    .run = run_create,
};

const command cmd_key_list = {
    .name = "key list",
    .arguments = "[ORG[/PROJECT[/USER]]]",
    .max_arguments = 1,
    .summary = "List the API keys that are not revoked",
    .run = run_list,
};

const command cmd_key_revoke = {
    .name = "key revoke",
    .arguments = "ID|KEY",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Revoke an API key at once",
    .details = "The cache of its user stays; `kvseal erase` destroys that.",
    .run = run_revoke,
};

const command cmd_key_reset = {
    .name = "key reset",
    .summary = "Replace a key tree that its root no longer opens",
    .details =
        "This gives up the cache and the names of users; API keys keep working. It is\n"
        "refused while the tree opens. If the root file was only moved, put it back instead.",
    .run = run_reset,
};
