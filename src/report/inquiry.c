#include "report/inquiry.h"

#include "audit/writer.h"
#include "base/clock.h"
#include "base/encode.h"
#include "crypto/random.h"
#include "report/about.h"
#include "report/render.h"

day_range about_days(const inquiry *q) {
    uint64_t end = q->now_ms / CALENDAR_DAY_MS + 1;
    return (day_range){end > INQUIRY_DAYS ? end - INQUIRY_DAYS : 0, end};
}

const char *about_scope(dossier *d, slice org, slice project) {
    buf text = {0};
    scope_format(&text, &(scope_path){{org, project}});
    return dossier_take(d, &text);
}

const char *about_time(dossier *d, uint64_t wall_ms) {
    SCOPED(buf) exact = {0};
    clock_format(&exact, wall_ms);
    d->failed |= exact.failed;
    return about_written_time(d, buf_slice(&exact));
}

const char *about_written_time(dossier *d, slice time) {
    buf text = {0};
    render_time(&text, time);
    return dossier_take(d, &text);
}

static void about_fleet(const settings *s, dossier *d) {
    if (settings_in_fleet(s))
        DOSSIER_ADD(d, "other_nodes", "The fleet's other nodes", BASIS_UNKNOWN,
                    .detail =
                        "Policy, usage, holds, erasures and alerts on the use of the cache are the "
                        "whole fleet's. Settings, "
                        "engines, proofs, tiers, other alerts and the log are those of the node "
                        "that signed this report; ask each node for its own.");
}

static void about_uncovered(dossier *d) {
    static const fact facts[] = {
        {"engine_memory", "An engine's live memory", BASIS_CONFIGURED, "not defended",
         "Attention needs its working set in clear, in GPU and host memory. The same holds for "
         "kvseal's own memory. Prompt text can stay on an engine's heap until it restarts."},
        {"load", "Other tenants' load", BASIS_CONFIGURED, "not hidden",
         "Queueing, batching and eviction show that others are busy."},
        {"operator", "A dishonest operator", BASIS_CONFIGURED, "not defended",
         "The operator holds the root key and the key that signs this report."},
        {"model_output", "Prompt injection", BASIS_CONFIGURED, "not defended",
         "kvseal does not inspect what a prompt asks or a model says."},
        {"other_copies", "Copies kept by clients and proxies", BASIS_UNKNOWN,
         .detail = "kvseal sees neither what callers keep, nor what a proxy in front of it logs."},
        {"host", "Swap, snapshots and disk encryption", BASIS_UNKNOWN,
         .detail = "kvseal does not inspect its host, or an engine's."},
    };
    dossier_section(d, "uncovered", "What remains uncovered", NULL);
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        dossier_add(d, &facts[i]);
}

static kvs_status read_checkpoint(audit_log *log, checkpoint *out) {
    TRY(audit_sync(log));
    SCOPED(buf) note = {0};
    const journal *j = writer_journal(audit_writer(log));
    return folder_read_checkpoint(&j->folder, audit_keys(log), &note, out);
}

kvs_status inquiry_run(const inquiry *q, dossier *d) {
    checkpoint head;
    TRY(read_checkpoint(q->log, &head));
    opaque_id id;
    random_fill(SPAN_OF(id));
    SCOPED(buf) hex = {0};
    SCOPED(buf) time = {0};
    encode_hex(&hex, SLICE_OF(id));
    clock_format(&time, q->now_ms);
    dossier_start(d, buf_cstr(&hex), buf_cstr(&time), head.origin, q->org);
    d->failed |= hex.failed || time.failed;

    about_isolation(q, d);
    TRY(about_engines(q, d));
    about_retention(q, d);
    about_encryption(q, d);
    TRY(about_erasure(q, d));
    about_audits(q, d);
    TRY(about_log(q, &head, d));
    about_uncovered(d);
    about_fleet(policy_settings(q->policy), d);
    return dossier_status(d);
}
