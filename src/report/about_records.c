/* Erasures, holds and the log. Declared in about.h. */
#include <inttypes.h>

#include "base/encode.h"
#include "db/alert_history.h"
#include "db/certificate_rows.h"
#include "db/hold_rows.h"
#include "erase/certificate.h"
#include "report/about.h"
#include "json/tree.h"

enum { LATEST_ERASURES = 10 };

typedef struct {
    uint64_t count;
    struct {
        opaque_id id;
        uint64_t started_ms;
        const char *level;
        buf scope;
    } latest[LATEST_ERASURES];
} erasure_ring;

static void erasure_ring_cleanup(erasure_ring *ring) {
    for (size_t i = 0; i < LATEST_ERASURES; i++)
        buf_cleanup(&ring->latest[i].scope);
}

static kvs_status note_erasure(void *context, const certificate_row *row) {
    erasure_ring *ring = context;
    size_t at = ring->count++ % LATEST_ERASURES;
    ring->latest[at].id = row->id;
    ring->latest[at].started_ms = row->started_ms;
    ring->latest[at].level = certificate_level_name(row->level, row->project);
    buf_clear(&ring->latest[at].scope);
    scope_format(&ring->latest[at].scope, &(scope_path){{row->org, row->project}});
    return buf_status(&ring->latest[at].scope);
}

static kvs_status add_erasures(const inquiry *q, dossier *d) {
    SCOPED(erasure_ring) ring = {0};
    certificate_filter filter = {q->org, .limit = INT64_MAX};
    TRY(certificate_rows_list(q->db, &filter, note_erasure, &ring));
    DOSSIER_ADD(d, "erasures", "Erasures certified", BASIS_MEASURED,
                dossier_count(d, ring.count, "certificate"),
                ring.count ? "The latest follow. Each certificate says what became of every copy."
                           : NULL);
    for (uint64_t back = 1; back <= ring.count && back <= LATEST_ERASURES; back++) {
        size_t at = (ring.count - back) % LATEST_ERASURES;
        buf detail = {0};
        buf_printf(&detail, "Begun %s. Certificate ", about_time(d, ring.latest[at].started_ms));
        encode_hex(&detail, SLICE_OF(ring.latest[at].id));
        buf_u8(&detail, '.');
        DOSSIER_ADD(d, "erasure", "Erasure", BASIS_MEASURED,
                    dossier_text(d, "one %s", ring.latest[at].level), dossier_take(d, &detail),
                    dossier_take(d, &ring.latest[at].scope));
    }
    return KVS_OK;
}

typedef struct {
    dossier *d;
    uint64_t requests, unnamed, projects;
    fact listed[DOSSIER_MAX_LISTED];
} traffic_sum;

static const char *share_of(dossier *d, uint64_t unnamed, uint64_t requests) {
    return dossier_text(d, "%" PRIu64 " of %s", unnamed, dossier_count(d, requests, "request"));
}

static kvs_status note_traffic(void *context, const usage_row *row) {
    traffic_sum *sum = context;
    uint64_t requests = row->counts[USAGE_REQUESTS], unnamed = row->counts[USAGE_UNNAMED];
    sum->requests += requests;
    sum->unnamed += unnamed;
    if (unnamed && sum->projects++ < DOSSIER_MAX_LISTED)
        sum->listed[sum->projects - 1] =
            (fact){"unnamed_in_project", "Not erasable by person", BASIS_MEASURED,
                   share_of(sum->d, unnamed, requests),
                   .subject = about_scope(sum->d, row->org, row->project)};
    return KVS_OK;
}

static kvs_status add_unnamed(const inquiry *q, dossier *d) {
    traffic_sum sum = {d};
    usage_filter filter = {q->org, .days = about_days(q),
                           .groups = 1U << BY_ORG | 1U << BY_PROJECT};
    TRY(usage_rows_sum(q->db, &filter, note_traffic, &sum));
    DOSSIER_ADD(d, "unnamed", "Traffic not erasable by person", BASIS_MEASURED,
                share_of(d, sum.unnamed, sum.requests),
                dossier_text(d,
                             "Requests of the last %d days that named no user. Erasing a person "
                             "does not reach their state; erasing the project does.%s",
                             INQUIRY_DAYS,
                             sum.projects > DOSSIER_MAX_LISTED
                                 ? " More projects have some than are listed; see kvseal usage."
                                 : ""),
                .attention = sum.unnamed > 0);
    for (size_t i = 0; i < sum.projects && i < DOSSIER_MAX_LISTED; i++)
        dossier_add(d, &sum.listed[i]);
    return KVS_OK;
}

kvs_status about_erasure(const inquiry *q, dossier *d) {
    dossier_section(d, "erasure", "Erasure", NULL);
    TRY(add_unnamed(q, d));
    SCOPED(buf) holds = {0};
    TRY(hold_rows_read(q->db, q->org, &holds));
    DOSSIER_ADD(d, "holds", "Legal holds", BASIS_CONFIGURED,
                dossier_count(d, holds.len / sizeof(hold_row), "hold"),
                "A hold blocks erasure, but not the expiry of the cache.");
    return add_erasures(q, d);
}

typedef struct {
    const inquiry *q;
    uint64_t count;
} alert_sum;

static void note_alerts(void *context, slice org, slice project, uint64_t alerts) {
    (void)project;
    alert_sum *sum = context;
    if (org.len && about_concerns(sum->q, org))
        sum->count += alerts;
}

static kvs_status add_tenant_alerts(const inquiry *q, dossier *d) {
    alert_sum sum = {q};
    TRY(alert_history_each(q->db, about_days(q).first * CALENDAR_DAY_MS, note_alerts, &sum));
    DOSSIER_ADD(d, "tenant_alerts", "Alerts on the use of the cache", BASIS_MEASURED,
                dossier_count(d, sum.count, "alert"),
                dossier_text(d,
                             "Probing, floods and the like, in the last %d days. Repeats count "
                             "once; see kvseal alerts.",
                             INQUIRY_DAYS),
                .attention = sum.count > 0);
    return KVS_OK;
}

static void add_own_alerts(const inquiry *q, dossier *d) {
    SCOPED(buf) text = {0};
    audit_describe(q->log, &text);
    json_auto_t *described = NULL;
    d->failed |= text.failed || jtree_parse(buf_slice(&text), &described) != KVS_OK;
    uint64_t count = about_number(described, "alerts_total");
    DOSSIER_ADD(d, "alerts", "Alerts on this node since it started", BASIS_MEASURED,
                dossier_count(d, count, "alert"), count ? "See kvseal status." : NULL,
                .attention = count > 0);
}

kvs_status about_log(const inquiry *q, const checkpoint *head, dossier *d) {
    dossier_section(d, "log", "Logging", NULL);
    DOSSIER_ADD(d, "kvseal_logs_prompts", "Prompts logged by kvseal", BASIS_CONFIGURED, "no",
                "No setting turns that on. The audit log has requests, block movement, erasures "
                "and admin acts, with users as pseudonyms, and orgs and projects by name.");
    buf detail = {0};
    buf_text(&detail, "This node's log, for all orgs, just before this report. Root hash ");
    encode_base64(&detail, SLICE_OF(head->root));
    DOSSIER_ADD(d, "checkpoint", "Latest log checkpoint", BASIS_MEASURED,
                dossier_count(d, head->size, "record"), dossier_take(d, &detail));
    if (!q->org.len)
        add_own_alerts(q, d);
    return add_tenant_alerts(q, d);
}
