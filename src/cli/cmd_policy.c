/* kvseal policy show, set and unset. */
#include "admin/routes.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/output.h"

static void add_rule(output_table *rows, const char *name, const json_t *rule) {
    output_cell(rows, "%s", name);
    output_cell(rows, "%s", output_member(rule, "from"));
    output_cell(rows, "%s", output_member(rule, "set_by"));
    output_cell(rows, "%s", output_member(rule, "value"));
}

static kvs_status print_policy(const json_t *reply) {
    SCOPED(output_table) rows = OUTPUT_TABLE("RULE", "FROM", "SET BY", "VALUE");
    const char *name;
    json_t *rule;
    json_object_foreach(json_object_get(reply, "policy"), name, rule) {
        add_rule(&rows, name, rule);
        if (json_object_get(rule, "org_limit"))
            add_rule(&rows, "  within", json_object_get(rule, "org_limit"));
    }
    TRY(output_table_print(&rows));
    const json_t *inner = json_object_get(reply, "scopes_with_rules");
    if (json_array_size(inner))
        output_line("%s", "");
    for (size_t i = 0; i < json_array_size(inner); i++)
        output_line("See also %s", json_string_value(json_array_get(inner, i)));
    return KVS_OK;
}

static kvs_status read_scope(invocation *in, json_t **input) {
    return link_scope_input(in, in->arguments[0], SCOPE_PROJECT, input);
}

static kvs_status run_show(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(read_scope(in, &input));
    return ask_and_print(in, &route_policy_show, input, print_policy);
}

static kvs_status add_setting(json_t *input, slice value) {
    rule_id id;
    TRY(rule_find(slice_split(&value, '='), &id));
    if (!value.len)
        return FAIL(KVS_INVALID, "write %s=VALUE", rule_name(id));
    if (json_object_get(input, rule_name(id)))
        return FAIL(KVS_INVALID, "%s is given twice; separate a list by commas", rule_name(id));
    SCOPED(arena) memory = {0};
    TRY_IN(rule_parse(id, value, &memory, &(rule_value){0}), "%s", rule_name(id));
    json_t *text = json_stringn((const char *)value.ptr, value.len);
    return json_object_set_new(input, rule_name(id), text) == 0 ? KVS_OK : FAIL_NO_MEMORY();
}

static kvs_status run_set(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(read_scope(in, &input));
    for (size_t i = 1; i < in->argument_count; i++)
        if (add_setting(input, slice_text(in->arguments[i])) != KVS_OK)
            return FAIL_USAGE(in, "%s", status_message());
    return ask_and_print(in, &route_policy_set, input, print_policy);
}

static kvs_status run_unset(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(read_scope(in, &input));
    SCOPED(buf) names = {0};
    for (size_t i = 1; i < in->argument_count; i++) {
        rule_id id;
        if (rule_find(slice_text(in->arguments[i]), &id) != KVS_OK)
            return FAIL_USAGE(in, "%s", status_message());
        buf_printf(&names, "%s%s", names.len ? "," : "", rule_name(id));
    }
    if (json_object_set_new(input, "rules", json_string(buf_cstr(&names))) != 0)
        return FAIL_NO_MEMORY();
    return ask_and_print(in, &route_policy_unset, input, print_policy);
}

const command cmd_policy_show = {
    .name = "policy show",
    .arguments = "[ORG[/PROJECT]]",
    .max_arguments = 1,
    .summary = "Show the policy in force, and where each value comes from",
    .run = run_show,
};

#define RULE_HELP(id, name, kind, help) "\n  " name "\n      " help

const command cmd_policy_set = {
    .name = "policy set",
    .arguments = "ORG[/PROJECT] RULE=VALUE...",
    .min_arguments = 2,
    .max_arguments = 1 + RULE_COUNT,
    .summary = "Set rules of an org or a project, without a restart",
    .details = "Separate the items of a list by commas. A change of reuse destroys the cache keys\n"
               "that it affects. The rules:" RULES(RULE_HELP),
    .run = run_set,
};

const command cmd_policy_unset = {
    .name = "policy unset",
    .arguments = "ORG[/PROJECT] RULE...",
    .min_arguments = 2,
    .max_arguments = 1 + RULE_COUNT,
    .summary = "Let an org or a project inherit rules again",
    .run = run_unset,
};

_Static_assert(1 + RULE_COUNT <= COMMAND_MAX_ARGUMENTS, "one command can name every rule");
