/* kvseal cert list and get. */
#include "admin/route_erase.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/output.h"

static kvs_status fetch_all(const invocation *in, json_t *input, json_t *all) {
    OWNED(admin_link) l = NULL;
    TRY(link_open(in, &l));
    for (;;) {
        OWNED(json_t) reply = NULL;
        TRY(link_call(l, &route_certificate_list, input, &reply));
        if (json_array_extend(all, json_object_get(reply, "certificates")))
            return FAIL_NO_MEMORY();
        if (!json_is_true(json_object_get(reply, "more")))
            return KVS_OK;
        const json_t *last = json_array_get(all, json_array_size(all) - 1);
        if (json_object_set(input, "after", json_object_get(last, "id")))
            return FAIL_NO_MEMORY();
    }
}

static kvs_status print_list(const json_t *all) {
    static const char *const members[] = {"id", "started", "level", "scope", "ref"};
    if (!json_array_size(all)) {
        output_note("No certificates.");
        return KVS_OK;
    }
    SCOPED(output_table) rows = OUTPUT_TABLE("ID", "STARTED", "LEVEL", "IN", "REF");
    for (size_t i = 0; i < json_array_size(all); i++)
        for (size_t column = 0; column < rows.columns; column++)
            output_cell(&rows, "%s", output_member(json_array_get(all, i), members[column]));
    return output_table_print(&rows);
}

static kvs_status run_list(invocation *in) {
    OWNED(json_t)
    input = json_pack("{ss*ss*}", "scope", in->arguments[0], "ref", command_value(in, "ref"));
    /* For text that is not UTF-8, "s*" leaves the member out. */
    if (json_object_size(input) != in->argument_count + (command_value(in, "ref") != NULL))
        return FAIL_USAGE(in, "the scope and the reference must be UTF-8");
    OWNED(json_t) listing = json_pack("{s[]}", "certificates");
    json_t *all = json_object_get(listing, "certificates");
    TRY(fetch_all(in, input, all));
    if (!in->json)
        return print_list(all);
    output_json(listing);
    return KVS_OK;
}

static kvs_status print_certificate(const json_t *reply) {
    output_line("%s", output_member(reply, "certificate"));
    return KVS_OK;
}

static kvs_status run_get(invocation *in) {
    OWNED(json_t) input = json_pack("{ss}", "id", in->arguments[0]);
    if (!input)
        return FAIL_USAGE(in, "give a certificate's id from `kvseal cert list`");
    return ask_and_print(in, &route_certificate_get, input, print_certificate);
}

const command cmd_cert_list = {
    .name = "cert list",
    .arguments = "[ORG[/PROJECT]]",
    .max_arguments = 1,
    .summary = "List the erasure certificates that were issued",
    .options = (const command_option[]){{"ref", "TICKET", "only those with this reference"}, {0}},
    .run = run_list,
};

const command cmd_cert_get = {
    .name = "cert get",
    .arguments = "ID",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Print an erasure certificate again",
    .run = run_get,
};
