#include "cli/verify_report.h"

#include <sys/stat.h>

#include "base/file.h"
#include "cli/output.h"
#include "report/report.h"

/* A pipe can be read only once, so it is left to the reader of certificates. */
bool verify_report_read(const char *path, buf *file) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) &&
           file_read(path, REPORT_MAX_FILE, file) == KVS_OK && report_recognise(buf_slice(file));
}

static void print_summary(const json_t *claims) {
    const json_t *statement = json_object_get(claims, "report");
    output_line("The report is valid: its text, signature and inclusion proof hold.");
    output_line("It is an evidence report, not a certificate of erasure.");
    if (json_object_get(statement, "org"))
        output_line("Covers:    the org %s", output_member(statement, "org"));
    else
        output_line("Covers:    every org");
    output_line("Issued:    %s, as number %s", output_member(claims, "time"),
                output_member(statement, "id"));
    output_line("Logged:    record %lld of %s",
                json_integer_value(json_object_get(json_object_get(claims, "log"), "seq")),
                output_member(claims, "iss"));
    output_line("Attention: %lld of its facts",
                json_integer_value(json_object_get(statement, "attention")));
}

kvs_status verify_report_run(invocation *in, slice file, const jwk_set *trust) {
    const char *path = in->arguments[0];
    if (command_value(in, "person") || command_value(in, "html"))
        return FAIL(KVS_INVALID,
                    "%s is a report, not a certificate of erasure; --person and --html "
                    "are for certificates",
                    path);
    json_auto_t *claims = NULL;
    TRY(report_verify(path, file, trust, &claims));
    if (!in->json) {
        print_summary(claims);
        return KVS_OK;
    }
    json_auto_t *result = json_pack("{sbsO}", "valid", true, "report", claims);
    if (!result)
        return FAIL_NO_MEMORY();
    output_json(result);
    return KVS_OK;
}
