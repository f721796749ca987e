/* kvseal hold set, list and release. */
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/route_erase.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/output.h"

/* The state folder knows only that its owner calls, and under sudo that is nobody in particular. */
static const char *who_acts(const invocation *in) {
    if (command_value(in, "by"))
        return command_value(in, "by");
    const char *before_sudo = getenv("SUDO_USER");
    if (before_sudo)
        return before_sudo;
    const struct passwd *login = getpwuid(getuid());
    return login ? login->pw_name : NULL;
}

static kvs_status add_text(invocation *in, json_t *input, const char *key, const char *text) {
    if (order_check_text(key, slice_text(text)) != KVS_OK)
        return FAIL_USAGE(in, "--%s", status_message());
    return text && json_object_set_new(input, key, json_string(text)) ? FAIL_NO_MEMORY() : KVS_OK;
}

static kvs_status print_set(const json_t *reply) {
    output_note("The %s is under a legal hold, which blocks erasure but not expiry. Its id:",
                output_member(reply, "level"));
    output_line("%s", output_member(reply, "id"));
    return KVS_OK;
}

static kvs_status run_set(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(link_scope_input(in, in->arguments[0], SCOPE_SESSION, &input));
    TRY(add_text(in, input, "reason", command_value(in, "reason")));
    TRY(add_text(in, input, "by", who_acts(in)));
    return ask_and_print(in, &route_hold_set, input, print_set);
}

static kvs_status print_list(const json_t *reply) {
    static const char *const members[] = {"id", "set", "level", "scope"};
    const json_t *holds = json_object_get(reply, "holds");
    if (!json_array_size(holds)) {
        output_note("No legal holds.");
        return KVS_OK;
    }
    SCOPED(output_table) rows = OUTPUT_TABLE("ID", "SET", "LEVEL", "SCOPE", "BY", "REASON");
    for (size_t i = 0; i < json_array_size(holds); i++) {
        const json_t *hold = json_array_get(holds, i), *by = json_object_get(hold, "by");
        for (size_t column = 0; column < COUNT_OF(members); column++)
            output_cell(&rows, "%s", output_member(hold, members[column]));
        const char *name = output_member(by, "name"), *id = output_member(by, "id");
        output_cell(&rows, "%s%s(%s%s%s)", name, *name ? " " : "", output_member(by, "role"),
                    *id ? " " : "", id);
        output_cell(&rows, "%s", output_member(hold, "reason"));
    }
    return output_table_print(&rows);
}

static kvs_status run_list(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(link_scope_input(in, in->arguments[0], SCOPE_SESSION, &input));
    return ask_and_print(in, &route_hold_list, input, print_list);
}

static kvs_status print_released(const json_t *reply) {
    output_line("Released the hold %s.", output_member(reply, "id"));
    return KVS_OK;
}

static kvs_status run_release(invocation *in) {
    OWNED(json_t) input = json_pack("{ss}", "id", in->arguments[0]);
    if (!input)
        return FAIL_USAGE(in, "give a hold's id from `kvseal hold list`");
    TRY(add_text(in, input, "by", who_acts(in)));
    return ask_and_print(in, &route_hold_release, input, print_released);
}

#define BY_OPTION                                                                                  \
    { "by", "NAME", "who does it, for the log (default: your login name)" }

const command cmd_hold_set = {
    .name = "hold set",
    .arguments = "ORG[/PROJECT[/USER[/SESSION]]]",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Put a scope under a legal hold",
    .details = "Nothing that contains the scope or lies inside it can be erased until the hold is\n"
               "released. Its cache still expires.",
    .options = (const command_option[]){{"reason", "TEXT", "shown with the hold"}, BY_OPTION, {0}},
    .run = run_set,
};

const command cmd_hold_list = {
    .name = "hold list",
    .arguments = "[ORG[/PROJECT[/USER[/SESSION]]]]",
    .max_arguments = 1,
    .summary = "List legal holds, or those that block a scope's erasure",
    .run = run_list,
};

const command cmd_hold_release = {
    .name = "hold release",
    .arguments = "ID",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Release a legal hold",
    .options = (const command_option[]){BY_OPTION, {0}},
    .run = run_release,
};
