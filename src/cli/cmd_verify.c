/* `kvseal verify`: checks an erasure certificate or a report, with no settings, state or server. */
#include "audit/lines.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/erase_ask.h"
#include "cli/keepsake.h"
#include "cli/output.h"
#include "cli/trust_file.h"
#include "cli/verify_report.h"
#include "erase/certificate.h"
#include "erase/no_key.h"
#include "erase/page.h"
#include "erase/person.h"
#include "json/tree.h"

static json_int_t number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static kvs_status print_places(const json_t *places) {
    SCOPED(output_table) rows = OUTPUT_TABLE("PLACE", "STATUS", "DETAIL");
    for (size_t i = 0; i < json_array_size(places); i++) {
        const json_t *place = json_array_get(places, i);
        SCOPED(buf) name = {0};
        certificate_name_place(place, &name);
        output_cell(&rows, "%s", buf_cstr(&name));
        output_cell(&rows, "%s", output_member(place, "status"));
        output_cell(&rows, "%s", output_member(place, "detail"));
    }
    return output_table_print(&rows);
}

static void print_nodes(const json_t *nodes) {
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *peer = json_array_get(nodes, i);
        output_line("%-10s %s: %s", i ? "" : "Nodes:", output_member(peer, "name"),
                    output_member(peer, "outcome"));
    }
}

static void print_person(const json_t *person, const json_t *matches) {
    const json_t *names = json_object_get(person, "names");
    size_t unknown = 0;
    for (size_t i = 0; i < json_array_size(names); i++)
        unknown += !number(json_array_get(names, i), "users");
    output_line("  names    %zu asked for; %zu erased, and no key existed for %zu",
                json_array_size(names), json_array_size(names) - unknown, unknown);
    for (size_t i = 0; i < json_array_size(matches); i++) {
        const json_t *match = json_array_get(matches, i);
        const char *name = output_member(match, "name");
        if (number(match, "users"))
            output_line("  name     \"%s\": erased in %lld of the org's projects", name,
                        number(match, "users"));
        else
            output_line("  name     \"%s\": NOT erased; %s", name,
                        json_is_true(json_object_get(match, "listed"))
                            ? "no key existed for it"
                            : "the certificate does not cover it");
    }
}

static kvs_status print_summary(const json_t *claims, const json_t *matches) {
    const json_t *erasure = json_object_get(claims, "erasure");
    output_line("The certificate is valid: signature, checkpoint and inclusion proof hold.");
    output_line("Erased:    one %s, at %s", output_member(erasure, "level"),
                output_member(claims, "time"));
    for (scope_level level = SCOPE_ORG; level <= SCOPE_SESSION; level++) {
        const char *name = scope_level_name(level);
        if (json_object_get(erasure, name))
            output_line("  %-8s %s%s", name, output_member(erasure, name),
                        level >= SCOPE_USER ? " (a pseudonym)" : "");
    }
    if (json_object_get(erasure, "person"))
        print_person(json_object_get(erasure, "person"), matches);
    if (json_object_get(erasure, "ref"))
        output_line("Reference: %s", output_member(erasure, "ref"));
    output_line("Cache generations destroyed: %lld; API keys revoked: %lld",
                number(erasure, "generations_destroyed"), number(erasure, "keys_revoked"));
    output_line("Logged:    record %lld of %s", number(json_object_get(claims, "log"), "seq"),
                output_member(claims, "iss"));
    print_nodes(json_object_get(erasure, "nodes"));
    const json_t *root = json_object_get(erasure, "root");
    output_line("Root key:  %s. %s", output_member(root, "location"),
                output_member(root, "assurance"));
    output_raw(SLICE("\n"));
    TRY(print_places(json_object_get(erasure, "places")));
    output_raw(SLICE("\nkvseal does not control:\n"));
    const json_t *limits = json_object_get(erasure, "not_controlled");
    for (size_t i = 0; i < json_array_size(limits); i++)
        output_line("  - %.*s", SLICE_ARG(jtree_string(json_array_get(limits, i))));
    return KVS_OK;
}

static kvs_status read_verified(const char *path, const jwk_set *trust, buf *token,
                                json_t **claims) {
    TRY(lines_read_file(path, token));
    if (slice_starts(buf_slice(token), "{"))
        return FAIL(KVS_INVALID,
                    "%s is JSON, not a certificate; for a log use `kvseal audit verify`", path);
    if (slice_starts(buf_slice(token), "<"))
        return FAIL(KVS_INVALID, "%s is a page; save the signed text at its end as a file", path);
    if (slice_contains(buf_slice(token), SLICE("\n")))
        return FAIL(KVS_INVALID,
                    "%s has several lines, but a certificate is one; join them if it was wrapped",
                    path);
    SCOPED(buf) text = {0};
    if (no_key_verify(buf_slice(token), trust, &text) != KVS_OK)
        TRY_IN(certificate_verify(buf_slice(token), trust, &text), "%s does not verify", path);
    return jtree_parse(buf_slice(&text), claims);
}

static kvs_status write_page(const invocation *in, const json_t *claims, slice token,
                             const json_t *matches) {
    const char *path = command_value(in, "html");
    if (!path)
        return KVS_OK;
    SCOPED(buf) page = {0};
    page_write(claims, token, matches, &page);
    TRY(buf_status(&page));
    TRY(keepsake_check(path));
    return keepsake_save(path, buf_cstr(&page));
}

static kvs_status print_json(const char *key, json_t *claims, bool valid, json_t *matches) {
    json_auto_t *result = json_pack("{sbsOsO*}", "valid", valid, key, claims, "names", matches);
    if (!result)
        return FAIL_NO_MEMORY();
    output_json(result);
    return KVS_OK;
}

/* Genuine as it is, it answers the question "was this erased?" with no. */
static kvs_status refuse_statement(const invocation *in, json_t *claims) {
    const json_t *finding = json_object_get(claims, "no_key");
    const json_t *names = json_object_get(finding, "names");
    if (in->json) {
        TRY(print_json("statement", claims, false, NULL));
    } else {
        output_line("At %s, no key existed for:", output_member(claims, "time"));
        output_line("  scope    %s", output_member(finding, "scope"));
        for (size_t i = 0; i < json_array_size(names); i++)
            output_line("  name     %.*s", SLICE_ARG(jtree_string(json_array_get(names, i))));
        output_line("%s", output_member(finding, "meaning"));
    }
    return FAIL(KVS_NOT_FOUND,
                "%s is not a certificate of erasure, but a genuine statement that no key existed",
                in->arguments[0]);
}

static kvs_status match_names(invocation *in, const json_t *erasure, json_t **matches,
                              size_t *missed) {
    const char *path = command_value(in, "secret");
    SCOPED(buf) text = {0};
    TRY(lines_read_file(path, &text));
    secret_key secret;
    TRY_IN(person_read_secret(buf_slice(&text), &secret), "%s", path);
    TRY(person_check_secret(erasure, &secret));
    *matches = json_array();
    for (size_t i = 1; i < in->argument_count; i++) {
        SCOPED(buf) storage = {0};
        slice name;
        TRY(erase_ask_name(in, in->arguments[i], &storage, &name));
        uint64_t users = 0;
        bool listed = person_match(erasure, &secret, name, &users);
        *missed += !users;
        if (json_array_append_new(*matches,
                                  json_pack("{ss%sbsI}", "name", name.ptr, name.len, "listed",
                                            listed, "users", (json_int_t)users)))
            return FAIL_NO_MEMORY();
    }
    return KVS_OK;
}

static kvs_status check_form(invocation *in) {
    bool person = command_value(in, "person"), secret = command_value(in, "secret");
    if (person != secret || person != (in->argument_count > 1))
        return FAIL_USAGE(in, "verify takes one CERT; to match names, add --person NAME... "
                              "--secret FILE");
    const char *page = command_value(in, "html");
    if (page && keepsake_is_standard_output(page))
        return FAIL_USAGE(in, "--html needs the name of a file");
    return KVS_OK;
}

static kvs_status run(invocation *in) {
    TRY(check_form(in));
    SCOPED(jwk_set) trust = {0};
    TRY(trust_file_read(command_value(in, "trust"), &trust));
    SCOPED(buf) file = {0};
    if (verify_report_read(in->arguments[0], &file))
        return verify_report_run(in, buf_slice(&file), &trust);
    SCOPED(buf) token = {0};
    json_auto_t *claims = NULL;
    TRY(read_verified(in->arguments[0], &trust, &token, &claims));
    const json_t *erasure = json_object_get(claims, "erasure");
    json_auto_t *matches = NULL;
    size_t missed = 0;
    if (erasure && command_value(in, "person"))
        TRY(match_names(in, erasure, &matches, &missed));
    TRY(write_page(in, claims, buf_slice(&token), matches));
    if (!erasure)
        return refuse_statement(in, claims);
    TRY(in->json ? print_json("claims", claims, !missed, matches) : print_summary(claims, matches));
    if (missed)
        return FAIL(KVS_NOT_FOUND, "the certificate shows no erasure for %zu of the %zu names",
                    missed, json_array_size(matches));
    return KVS_OK;
}

const command cmd_verify = {
    .name = "verify",
    .arguments = "CERT [NAME...]",
    .min_arguments = 1,
    .max_arguments = 1 + ORDER_MAX_NAMES,
    .summary = "Verify an erasure certificate or a report offline",
    .details = "It exits 0 only for a genuine certificate that shows the erasure of every NAME,\n"
               "or for an unchanged report, which takes no NAME.\n\n"
               "  kvseal verify DSR-17.jws --trust trust.json --person alice --secret "
               "DSR-17.jws.secret",
    .options =
        (const command_option[]){{"trust", "FILE", TRUST_FILE_HELP, .required = true},
                                 {"person", NULL, "match the NAMEs to the certificate of a person"},
                                 {"secret", "FILE", "for --person: the secret that came with it"},
                                 {"html", "FILE", "also write it as a page, to read or print"},
                                 {0}},
    .run = run,
    .local = true,
};
