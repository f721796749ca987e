/* kvseal advise. */
#include "admin/routes.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "config/quantity.h"

static void print_verdict(const json_t *reply, const json_t *wider) {
    slice advice = slice_text(output_member(wider, "advice"));
    if (slice_is(advice, "too-little-data"))
        output_line("    Too little data: advice needs %.0f measured requests.",
                    output_number(reply, "least_requests"));
    else if (slice_is(advice, "no-gain"))
        output_line("    It would gain nothing.");
    else if (slice_is(advice, "set-leak-loss"))
        output_line("    To weigh that, set the rule leak_loss, or give --leak-loss.");
    else if (slice_is(advice, "always-pays"))
        output_line("    It pays at any share of adversaries.");
    else
        output_line("    It pays while adversaries send less than q* = %.3g%% of the requests.",
                    100 * output_number(wider, "critical_share"));
    if (json_object_get(wider, "advantage"))
        output_line("    At the given q, ds/dt = %.4g s(1 - s): sharing %s.",
                    output_number(wider, "advantage"),
                    output_number(wider, "advantage") > 0 ? "pays" : "does not pay");
}

static void print_project(const json_t *reply, const json_t *project) {
    output_line("%s/%s, now reuse=%s", output_member(project, "org"),
                output_member(project, "project"), output_member(project, "reuse"));
    const json_t *scopes = json_object_get(project, "wider");
    if (!json_array_size(scopes) || !output_number(project, "requests")) {
        output_line(json_array_size(scopes) ? "  Too little data: no request has been measured."
                                            : "  No reuse is wider.");
        return;
    }
    output_line("  Measured since %s: %.0f requests, of %.0f prompt tokens on average.",
                output_member(project, "since"), output_number(project, "requests"),
                output_number(project, "tokens_per_request"));
    if (output_number(project, "leak_loss"))
        output_line("  Assumed: a leak costs L = %.0f tokens, and r = %g%% of attacks are stopped.",
                    output_number(project, "leak_loss"),
                    100 * output_number(project, "detection_rate"));
    for (size_t i = 0; i < json_array_size(scopes); i++) {
        const json_t *wider = json_array_get(scopes, i);
        output_line("  reuse=%s would save g = %.1f tokens a request (%.1f%% of prompts).",
                    output_member(wider, "reuse"), output_number(wider, "gain"),
                    100 * output_number(wider, "gain_share"));
        print_verdict(reply, wider);
    }
}

static kvs_status print_advice(const json_t *reply) {
    const json_t *projects = json_object_get(reply, "projects");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        print_project(reply, json_array_get(projects, i));
        output_line("%s", "");
    }
    double left_out = output_number(reply, "projects_total") - (double)json_array_size(projects);
    if (left_out > 0)
        output_line("There are %.0f more; name an org to see them.", left_out);
    if (json_array_size(projects))
        output_line("By ds/dt = s(1 - s)(g - q(1 - r)L). Nothing was changed.");
    else
        output_note("No project in that scope.");
    return KVS_OK;
}

static kvs_status pass_percent(invocation *in, const char *option, const char *name,
                               json_t *input) {
    const char *value = command_value(in, option);
    uint64_t share;
    if (value && !quantity_read_percent(slice_text(value), &share))
        return FAIL_USAGE(in, "--%s is a percentage from 0%% to 100%%, with its sign", option);
    return value && json_object_set_new(input, name, json_string(value)) ? FAIL_NO_MEMORY()
                                                                         : KVS_OK;
}

static kvs_status run_advise(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(link_scope_input(in, in->arguments[0], SCOPE_PROJECT, &input));
    const char *text = command_value(in, "leak-loss");
    uint64_t loss = 0;
    if (text && (!slice_to_u64(slice_text(text), &loss) || !loss || loss > RULE_LIMIT_MAX))
        return FAIL_USAGE(in, "--leak-loss is a positive number of tokens, in digits alone");
    if (text && json_object_set_new(input, "leak_loss", json_integer((json_int_t)loss)))
        return FAIL_NO_MEMORY();
    TRY(pass_percent(in, "detection-rate", "detection_rate", input));
    TRY(pass_percent(in, "adversaries", "adversaries", input));
    return ask_and_print(in, &route_advice, input, print_advice);
}

const command cmd_advise = {
    .name = "advise",
    .arguments = "[ORG[/PROJECT]]",
    .max_arguments = 1,
    .summary = "Say for each project whether wider reuse would pay",
    .options =
        (const command_option[]){
            {"leak-loss", "TOKENS", "what a leak costs, in place of the policy's leak_loss"},
            {"detection-rate", "PERCENT", "in place of the policy's detection_rate"},
            {"adversaries", "PERCENT", "weigh sharing at this share of requests"},
            {0}},
    .run = run_advise,
};
