/* `kvseal report`. */
#include "admin/routes.h"
#include "cli/commands.h"
#include "cli/keepsake.h"
#include "cli/link.h"
#include "cli/output.h"
#include "report/report.h"
#include "json/tree.h"

static kvs_status choose_format(invocation *in, const char *path, report_format *out) {
    const char *asked = command_value(in, "format"), *dot = path ? strrchr(path, '.') : NULL;
    *out = in->json ? REPORT_JSON : REPORT_MARKDOWN;
    if (asked && report_format_parse(slice_text(asked), out) != KVS_OK)
        return FAIL_USAGE(in, "--format is html, markdown or json");
    if (!asked && path && (!dot || report_format_parse(slice_text(dot + 1), out) != KVS_OK))
        return FAIL_USAGE(in, "end the file's name with .html, .md or .json, or give --format");
    if (in->json && !path && *out != REPORT_JSON)
        return FAIL_USAGE(in, "with --json, a report in another format needs -o FILE");
    return KVS_OK;
}

static kvs_status save(const invocation *in, const char *path, json_t *reply) {
    TRY(keepsake_save(path, output_member(reply, "report")));
    json_object_del(reply, "report");
    if (in->json)
        output_json(reply);
    else
        output_line("Wrote %s. Facts that need attention: %lld.", path,
                    json_integer_value(json_object_get(reply, "attention")));
    return KVS_OK;
}

static kvs_status run(invocation *in) {
    const char *path = command_value(in, "output");
    if (path && keepsake_is_standard_output(path))
        path = NULL;
    report_format format;
    TRY(choose_format(in, path, &format));
    OWNED(json_t) input = NULL;
    TRY(link_scope_input(in, in->arguments[0], SCOPE_ORG, &input));
    if (json_object_set_new(input, "format", json_string(report_format_name(format))))
        return FAIL_NO_MEMORY();
    if (path)
        TRY(keepsake_check(path));
    OWNED(json_t) reply = NULL;
    TRY(link_call_once(in, &route_report, input, &reply));
    if (path)
        return save(in, path, reply);
    output_raw(jtree_text(reply, "report"));
    return KVS_OK;
}

const command cmd_report = {
    .name = "report",
    .arguments = "[ORG]",
    .max_arguments = 1,
    .summary = "Issue a signed evidence report for a security review",
    .details = "It covers one org, or without ORG all that you may see. `kvseal verify` checks it."
               "\n\n  kvseal report acme -o acme.html",
    .options =
        (const command_option[]){
            {"output", "FILE", "where to write it (default: standard output)", 'o'},
            {"format", "FORMAT", "html, markdown or json (default: FILE's ending, or markdown)"},
            {0}},
    .run = run,
};
