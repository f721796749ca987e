/* kvseal audit plan. */
#include "admin/routes.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "config/quantity.h"

enum { MOST_AUDITS = 20 };

static kvs_status print_projects(const json_t *reply) {
    const json_t *projects = json_object_get(reply, "projects");
    SCOPED(output_table)
    rows = OUTPUT_TABLE("ORG", "PROJECT", "VALUE", "ALERTS", "PAYOFF", "CHANCE");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        const json_t *row = json_array_get(projects, i);
        output_cell(&rows, "%s", output_member(row, "org"));
        output_cell(&rows, "%s", output_member(row, "project"));
        output_cell(&rows, "%.0f", output_number(row, "value_at_risk"));
        output_cell(&rows, "%.0f", output_number(row, "alerts"));
        output_cell(&rows, "%.0f", output_number(row, "payoff"));
        output_cell(&rows, "%.1f%%", 100 * output_number(row, "probability"));
    }
    TRY(output_table_print(&rows));
    double left_out = output_number(reply, "projects_total") - (double)json_array_size(projects);
    if (left_out > 0)
        output_line("and %.0f more; name an org to see them", left_out);
    return KVS_OK;
}

static kvs_status print_audits(const json_t *audits) {
    SCOPED(output_table)
    rows = OUTPUT_TABLE("ENDED", "ORG", "PROJECT", "VERDICT", "PROOFS", "ALERTS", "EVIDENCE");
    for (size_t i = 0; i < json_array_size(audits) && i < MOST_AUDITS; i++) {
        const json_t *row = json_array_get(audits, i);
        output_cell(&rows, "%s", output_member(row, "time"));
        output_cell(&rows, "%s", output_member(row, "org"));
        output_cell(&rows, "%s", output_member(row, "project"));
        output_cell(&rows, "%s", output_member(row, "verdict"));
        output_cell(&rows, "%.0f of %.0f", output_number(row, "proofs"),
                    output_number(row, "routes"));
        if (json_object_get(row, "alerts"))
            output_cell(&rows, "%.0f", output_number(row, "alerts"));
        else
            output_cell(&rows, "unknown");
        output_cell(&rows, "%s", output_member(row, "evidence"));
    }
    return output_table_print(&rows);
}

static kvs_status print_plan(const json_t *reply) {
    SCOPED(buf) period = {0};
    quantity_write_duration(&period, (uint64_t)output_number(reply, "period_s") * 1000);
    output_line("Budget: %.0f on each node, drawn afresh every %s.", output_number(reply, "budget"),
                buf_cstr(&period));
    if (!output_number(reply, "projects_total")) {
        output_note("No project in that scope.");
        return KVS_OK;
    }
    const json_t *summary = json_object_get(reply, "summary");
    if (summary)
        output_line("The best attack pays %.6g, against %.6g under uniform audits: %.1f%% less, at "
                    "a Gini coefficient of %.2f.",
                    output_number(summary, "level"), output_number(summary, "uniform_level"),
                    100 * output_number(summary, "gain"), output_number(summary, "gini"));
    output_line("%s", "");
    TRY(print_projects(reply));
    output_line("%s", "");
    const json_t *audits = json_object_get(reply, "audits");
    if (json_array_size(audits))
        return print_audits(audits);
    output_line("No audit in that scope has ended since the server started.");
    return KVS_OK;
}

static kvs_status run_plan(invocation *in) {
    OWNED(json_t) input = NULL;
    TRY(link_scope_input(in, in->arguments[0], SCOPE_PROJECT, &input));
    return ask_and_print(in, &route_audit_plan, input, print_plan);
}

const command cmd_audit_plan = {
    .name = "audit plan",
    .arguments = "[ORG[/PROJECT]]",
    .max_arguments = 1,
    .summary = "Show where deep audits are likely to go, and how the latest ended",
    .run = run_plan,
};
