#include "cli/cmd_drill.h"

#include <inttypes.h>

#include "check/drill_json.h"
#include "check/wire.h"
#include "cli/cmd_check_setup.h"
#include "cli/output.h"

static kvs_status refuse_other_options(invocation *in) {
    static const char *const taken[] = {"drill",   "model", "key",          "other-key",  "routes",
                                        "samples", "rate",  "max-requests", "max-tokens", "ca"};
    for (const command_option *option = in->command->options; option->name; option++) {
        bool is_taken = false;
        for (size_t i = 0; i < COUNT_OF(taken); i++)
            is_taken |= strcmp(option->name, taken[i]) == 0;
        if (!is_taken && command_value(in, option->name))
            return FAIL_USAGE(in, "--%s does not go with --drill", option->name);
    }
    return KVS_OK;
}

static kvs_status read_route(invocation *in, const check_setup *s, target_route *out) {
    size_t named = 0;
    for (target_route route = 0; route < TARGET_ROUTES; route++)
        if (s->routes[route] && !named++)
            *out = route;
    if (named > 1 && command_value(in, "routes"))
        return FAIL_USAGE(in, "--drill takes one route at a time; name one in --routes");
    return KVS_OK;
}

static void print_signal(drill_signal signal) {
    const char *path = wire_route_path(signal.route);
    if (!signal.step)
        output_line("%s reported no hit for a key's own repeat, so the drills went by timing.",
                    path);
    else if (signal.step == 1)
        output_line("%s reports cached tokens one by one, and the drills went by those.", path);
    else
        output_line("%s reports cached tokens in blocks of %" PRIu64
                    ", and the drills went by those.",
                    path, signal.step);
}

static void add_row(output_table *rows, const drill_report *report, drill_kind kind) {
    const drill_about *about = &drill_abouts[kind];
    const drill_result *r = &report->results[kind];
    output_cell(rows, "%s (%s)", about->method, about->source);
    output_cell(rows, "%" PRIu64 " of %" PRIu64, r->recovered, r->trials);
    output_cell(rows, "%.1f", (double)r->trials / (double)about->choices);
    output_cell(rows, "%.2g", drill_p_value(report, kind));
    output_cell(rows, "%s", drill_json_result(report, kind));
}

static kvs_status print_drills(const drill_report *report) {
    SCOPED(output_table) rows = OUTPUT_TABLE("DRILL", "RIGHT", "BY CHANCE", "P", "RESULT");
    for (drill_kind kind = 0; kind < DRILL_KINDS; kind++)
        add_row(&rows, report, kind);
    print_signal(report->signal);
    output_raw(slice_text("\n"));
    TRY(output_table_print(&rows));
    output_raw(slice_text("\n"));
    const drill_result *tokens = &report->results[DRILL_TOKENS];
    if (tokens->skipped)
        output_line("Extending token by token was skipped: only a whole block hits, so one right "
                    "token shows nothing.");
    if (tokens->trials) {
        output_line("--key planted:       %s", tokens->planted);
        output_line("--other-key guessed: %s", tokens->guessed);
    }
    return KVS_OK;
}

static kvs_status print_text(const drill_report *report, const check_client *c) {
    if (report->has_signal)
        TRY(print_drills(report));
    output_line("Sent %" PRIu64 " requests and %" PRIu64 " tokens.", c->spent.requests,
                c->spent.tokens);
    output_line("Verdict: %s", drill_json_verdict(report));
    if (drill_leaks(report) && report->ending.status != KVS_OK)
        output_line("The drills stopped early: %s", report->ending.message);
    if (!drill_leaks(report) && report->ending.status == KVS_OK)
        output_line("That is no proof of isolation; for one, run the check without --drill.");
    return KVS_OK;
}

static kvs_status print_json(const drill_report *report, const check_client *c) {
    json_auto_t *document = drill_json(report, c);
    if (!document)
        return FAIL_NO_MEMORY();
    output_json(document);
    return KVS_OK;
}

kvs_status cmd_drill_run(invocation *in) {
    SCOPED(check_setup) s = {0};
    target_route route = TARGET_CHAT;
    uint64_t trials = DRILL_DEFAULT_TRIALS;
    TRY(refuse_other_options(in));
    TRY(check_setup_read(&s, in));
    TRY(read_route(in, &s, &route));
    TRY(check_setup_count(in, "samples", DRILL_LEAST_TRIALS, DRILL_MOST_TRIALS, &trials));

    output_note("The cost below is for timing; reported cached tokens bring it to about %" PRIu64
                " requests.",
                drill_cost((drill_signal){route, .step = 1}, trials).requests);
    check_setup_begin(&s, drill_cost((drill_signal){route}, trials));
    drill_report report;
    drill_run(&s.client, route, trials, &report);
    check_setup_end(&s);

    TRY(in->json ? print_json(&report, &s.client) : print_text(&report, &s.client));
    if (drill_leaks(&report))
        return FAIL(KVS_DENIED, "one key recovered the other's secrets from a shared cache");
    TRY_IN(outcome_restore(&report.ending), "the drills stopped early");
    return KVS_OK;
}
