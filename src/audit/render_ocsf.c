/* A record as an OCSF event (schema.ocsf.io): an alert is a Detection Finding, and every other
 * record an API Activity. Declared in render.h. */
#include <inttypes.h>
#include <stdio.h>

#include "audit/checkpoint.h"
#include "audit/entry.h"
#include "audit/render.h"
#include "json/write.h"

enum { DETECTION_FINDING = 2004, API_ACTIVITY = 6003 };
enum { INFORMATIONAL = 1, LOW, MEDIUM };
enum { SUCCESS = 1, FAILURE };
enum { USER = 1, ADMIN };
typedef enum { CREATE = 1, READ, UPDATE, DELETE, OTHER = 99 } activity;

static activity activity_of(const jnode *kind) {
    static const struct {
        const char *kind;
        activity does;
    } known[] = {
        {"alert", CREATE},           {"allocation", CREATE},    {"key-create", CREATE},
        {"preamble-add", CREATE},    {"request", READ},         {"request-end", READ},
        {"pseudonym-lookup", READ},  {"policy-set", UPDATE},    {"policy-unset", UPDATE},
        {"reload", UPDATE},          {"erase-request", DELETE}, {"erasure", DELETE},
        {"expiry", DELETE},          {"policy-change", DELETE}, {"key-revoke", DELETE},
        {"preamble-remove", DELETE}, {"keys-reset", DELETE},    {"log-prune", DELETE},
        {"hold-set", CREATE},        {"hold-release", DELETE},  {"trust-rotate", UPDATE},
        {"log-retire", DELETE},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (jnode_is(kind, known[i].kind))
            return known[i].does;
    return OTHER;
}

static void copy_text(buf *out, const char *key, const jnode *value) {
    if (jnode_has_kind(value, J_STRING))
        jwrite_raw(out, key, jnode_raw(value));
}

static void write_class(const log_entry *e, uint64_t class, buf *out) {
    activity does = activity_of(entry_get(e, "kind"));
    jwrite_u64(out, "category_uid", class / 1000);
    jwrite_u64(out, "class_uid", class);
    jwrite_text(out, "class_name", class == API_ACTIVITY ? "API Activity" : "Detection Finding");
    jwrite_u64(out, "activity_id", does);
    if (does == OTHER)
        copy_text(out, "activity_name", entry_get(e, "kind"));
    jwrite_u64(out, "type_uid", class * 100 + does);
    jwrite_u64(out, "time", e->wall_ms);
}

static void write_metadata(const log_entry *e, const char *origin, const char *uid, buf *out) {
    jwrite_open(out, "metadata", '{');
    jwrite_text(out, "version", RENDER_OCSF_VERSION);
    jwrite_raw(out, "product", SLICE("{\"name\":\"kvseal\",\"vendor_name\":\"kvseal\"}"));
    jwrite_text(out, "uid", uid);
    jwrite_text(out, "log_name", origin);
    jwrite_u64(out, "sequence", e->seq);
    copy_text(out, "event_code", entry_get(e, "kind"));
    copy_text(out, "tenant_uid", entry_get(e, "org"));
    copy_text(out, "correlation_uid", entry_get(e, "request"));
    buf_u8(out, '}');
}

static void write_finding(const log_entry *e, const char *uid, buf *out) {
    jwrite_u64(out, "severity_id", MEDIUM);
    copy_text(out, "message", entry_get(e, "message"));
    jwrite_open(out, "finding_info", '{');
    jwrite_text(out, "uid", uid);
    const jnode *title = entry_get(e, "alert");
    copy_text(out, "title", title ? title : entry_get(e, "kind"));
    buf_u8(out, '}');
}

static bool is_refusal(const log_entry *e) {
    const jnode *kind = entry_get(e, "kind");
    return jnode_is(kind, "refusal") || jnode_is(kind, "admin-denied") ||
           jnode_is(kind, "erase-refused");
}

static void write_status(const log_entry *e, buf *out) {
    const jnode *result = entry_get(e, "result");
    bool ended_badly = jnode_is(entry_get(e, "kind"), "request-end") && !jnode_is(result, "ok");
    jwrite_u64(out, "severity_id", is_refusal(e) ? LOW : INFORMATIONAL);
    jwrite_u64(out, "status_id", is_refusal(e) || ended_badly ? FAILURE : SUCCESS);
    copy_text(out, "status_code", result);
    uint64_t count = jnode_u64_or(entry_get(e, "count"), 0);
    if (count)
        jwrite_u64(out, "count", count);
}

/* The class requires a source, but the log keeps no addresses, so this is only the side that the
 * act came from. In an erasure or an admin's act, the user is the object and not the actor. */
static void write_actor(const log_entry *e, buf *out) {
    const jnode *by = entry_get(e, "by"), *kind = entry_get(e, "kind");
    const jnode *user = entry_get(e, "user"), *key = entry_get(e, "key");
    bool by_client = !by && (jnode_is(kind, "refusal") || jnode_is(kind, "request") ||
                             jnode_is(kind, "request-end") || jnode_is(kind, "allocation"));
    jwrite_open(out, "actor", '{');
    if (by || (by_client && (user || key))) {
        jwrite_open(out, "user", '{');
        jwrite_u64(out, "type_id", by && !jnode_is(jnode_get(by, "role"), "member") ? ADMIN : USER);
        copy_text(out, "name", jnode_get(by, "role"));
        copy_text(out, "uid", by ? jnode_get(by, "id") : user ? user : key);
        copy_text(out, "credential_uid", by ? NULL : key);
        buf_u8(out, '}');
    } else {
        jwrite_text(out, "app_name", by_client ? "unidentified" : "kvseal");
    }
    buf_u8(out, '}');
    jwrite_open(out, "src_endpoint", '{');
    jwrite_text(out, "svc_name", by ? "admin" : by_client ? "client" : "kvseal");
    buf_u8(out, '}');
}

static void write_resources(const log_entry *e, buf *out) {
    static const char *const types[] = {"org", "project", "user", "model"};
    jwrite_open(out, "resources", '[');
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const jnode *name = entry_get(e, types[i]);
        if (!jnode_has_kind(name, J_STRING))
            continue;
        jwrite_open(out, NULL, '{');
        jwrite_text(out, "type", types[i]);
        copy_text(out, "name", name);
        buf_u8(out, '}');
    }
    buf_u8(out, ']');
}

static void write_activity(const log_entry *e, buf *out) {
    write_status(e, out);
    jwrite_open(out, "api", '{');
    copy_text(out, "operation", entry_get(e, "kind"));
    buf_u8(out, '}');
    write_actor(e, out);
}

kvs_status render_ocsf(slice line, const char *origin, buf *out) {
    SCOPED(log_entry) entry = {0};
    TRY(entry_read(&entry, line));
    const log_entry *e = &entry;
    char uid[CHECKPOINT_ORIGIN_MAX + 32];
    (void)snprintf(uid, sizeof uid, "%s/%" PRIu64, origin, e->seq);
    bool is_alert = jnode_is(entry_get(e, "kind"), "alert");
    buf_u8(out, '{');
    write_class(e, is_alert ? DETECTION_FINDING : API_ACTIVITY, out);
    write_metadata(e, origin, uid, out);
    if (is_alert)
        write_finding(e, uid, out);
    else
        write_activity(e, out);
    write_resources(e, out);
    jwrite_key(out, "unmapped");
    entry_add_details(e, out);
    jwrite_slice(out, "raw_data", e->line);
    buf_text(out, "}\n");
    return buf_status(out);
}
