/* kvseal alerts, and kvseal lift. */
#include "admin/routes.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/output.h"

static void print_alert(const json_t *alert) {
    json_int_t count = json_integer_value(json_object_get(alert, "count"));
    output_line("%s  %s  %s", output_member(alert, "time"), output_member(alert, "kind"),
                output_member(alert, "id"));
    output_line("  %s", output_member(alert, "message"));
    const char *user = output_member(alert, "user");
    if (json_object_get(alert, "org"))
        output_line("  in %s/%s%s%s, key %s", output_member(alert, "org"),
                    output_member(alert, "project"), *user ? ", user " : "", user,
                    output_member(alert, "key"));
    else
        output_line("  on %s", output_member(alert, "node"));
    if (count > 1)
        output_line("  raised %lld times since %s", (long long)count,
                    output_member(alert, "first"));
    const json_t *response = json_object_get(alert, "response");
    if (response)
        output_line("  response: %s, %s %s", output_member(response, "action"),
                    json_is_true(json_object_get(response, "in_force")) ? "in force until"
                                                                        : "ended",
                    output_member(response, "until"));
}

static kvs_status print_list(const json_t *reply) {
    const json_t *alerts = json_object_get(reply, "alerts");
    for (size_t i = 0; i < json_array_size(alerts); i++)
        print_alert(json_array_get(alerts, i));
    if (!json_array_size(alerts))
        output_note("No alerts.");
    if (json_is_true(json_object_get(reply, "more")))
        output_note("There are older ones; raise --limit.");
    return KVS_OK;
}

static kvs_status run_list(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(link_scope_input(in, in->arguments[0], SCOPE_PROJECT, &input));
    const char *kind = command_value(in, "kind"), *limit = command_value(in, "limit");
    uint64_t most = 0;
    if (limit && (!slice_to_u64(slice_text(limit), &most) || !most || most > 10000))
        return FAIL_USAGE(in, "--limit takes a number from 1 to 10000");
    if (kind && json_object_set_new(input, "kind", json_string(kind)))
        return FAIL_USAGE(in, "--kind takes a word such as probing");
    if ((limit && json_object_set_new(input, "limit", json_integer((json_int_t)most))) ||
        (command_value(in, "in-force") && json_object_set_new(input, "in_force", json_true())))
        return FAIL_NO_MEMORY();
    return ask_and_print(in, &route_alerts, input, print_list);
}

static kvs_status print_lifted(const json_t *reply) {
    output_line("Lifted the response to the alert %s.", output_member(reply, "id"));
    return KVS_OK;
}

static kvs_status run_lift(invocation *in) {
    OWNED(json_t) input = json_pack("{ss}", "id", in->arguments[0]);
    if (!input)
        return FAIL_USAGE(in, "give an alert's id from `kvseal alerts --in-force`");
    return ask_and_print(in, &route_alerts_lift, input, print_lifted);
}

const command cmd_alerts = {
    .name = "alerts",
    .arguments = "[ORG[/PROJECT]]",
    .max_arguments = 1,
    .summary = "List alerts and the responses to them, the latest first",
    .options = (const command_option[]){{"kind", "KIND", "only that kind, such as probing"},
                                        {"in-force", NULL, "only those whose response is in force"},
                                        {"limit", "N", "at most that many (default: 100)"},
                                        {0}},
    .run = run_list,
};

const command cmd_lift = {
    .name = "lift",
    .arguments = "ID",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "End the throttle, narrowing or suspension that an alert caused",
    .run = run_lift,
};
