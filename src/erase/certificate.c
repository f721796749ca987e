#include "erase/certificate.h"

#include <stdio.h>

#include "audit/receipt.h"
#include "json/tree.h"
#include "json/write.h"

#define CERTIFICATE_TYPE "kvseal-erasure+jwt"
#define RECORD_KIND "erasure"

enum { CERTIFICATE_VERSION = 1, ROOM_AFTER_PLACES = 8 << 10 };

/* With the method of each, and its category in NIST SP 800-88. Cryptographic erase counts as a
 * purge only if the old root was purged too, which kvseal cannot observe and so never claims. */
static const struct {
    const char *name, *method, *category;
} statuses[] = {
    [PLACE_KEY_DESTROYED] = {"key-destroyed", "cryptographic-erase", "clear"},
    [PLACE_OVERWRITTEN] = {"overwritten", "overwrite", "clear"},
    [PLACE_ENGINE_RESTARTED] = {"engine-restarted", "process-ended", "none"},
    [PLACE_UNREACHABLE] = {"unreachable", "none", "none"},
    [PLACE_NOT_COVERED] = {"not-covered", "none", "none"},
};

static const char *const not_controlled[] = {
    "prompts and replies kept by clients, or by proxies in front of kvseal",
    "what the same person sent outside this scope: under another name, or naming no user",
    "what an engine logs or offloads by its own settings",
    "swap, core dumps and snapshots of an engine's or kvseal's memory",
    "copies of the root key taken before this erasure",
};

static void write_list(buf *out, const char *key, const buf *items) {
    jwrite_open(out, key, '[');
    buf_add(out, buf_slice(items));
    buf_u8(out, ']');
}

void certificate_name_place(const json_t *item, buf *out) {
    buf_add(out, jtree_text(item, "name"));
    const json_t *nodes = json_object_get(item, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++)
        buf_printf(out, "%s%.*s", i ? ", " : " (on ",
                   SLICE_ARG(jtree_string(json_array_get(nodes, i))));
    if (json_array_size(nodes))
        buf_u8(out, ')');
}

kvs_status certificate_read_place(const json_t *item, certificate_place *out) {
    *out = (certificate_place){json_string_value(json_object_get(item, "name")), PLACE_NOT_COVERED,
                               json_string_value(json_object_get(item, "detail"))};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (slice_is(jtree_text(item, "status"), statuses[i].name))
            out->status = (place_status)i;
    return out->name && out->detail ? KVS_OK : FAIL(KVS_INVALID, "a place has no name or detail");
}

static void write_place(const certificate_place *place, buf *out) {
    jwrite_open(out, NULL, '{');
    jwrite_text(out, "name", place->name);
    jwrite_text(out, "status", statuses[place->status].name);
    jwrite_text(out, "method", statuses[place->status].method);
    jwrite_text(out, "category", statuses[place->status].category);
    if (place->detail)
        jwrite_text(out, "detail", place->detail);
    if (place->node_count)
        write_list(out, "nodes", &place->nodes);
    buf_u8(out, '}');
}

/* An erasure whose record the log refused could never be finished. */
void certificate_write_places(const certificate_place *items, size_t count, buf *out) {
    jwrite_open(out, "places", '[');
    size_t omitted = 0;
    for (size_t i = 0; i < count; i++) {
        size_t before = out->len;
        write_place(&items[i], out);
        if (out->len > AUDIT_RECORD_MAX - ROOM_AFTER_PLACES) {
            out->len = before;
            omitted++;
        }
    }
    if (omitted) {
        char detail[96];
        (void)snprintf(detail, sizeof detail,
                       "There was no room to list %zu more, so nothing is claimed of them.",
                       omitted);
        write_place(&(certificate_place){"further places", PLACE_NOT_COVERED, detail}, out);
    }
    buf_u8(out, ']');
}

static void write_sanitization(buf *out) {
    jwrite_open(out, "sanitization", '{');
    jwrite_text(out, "modelled_on", "NIST SP 800-88 Rev. 1");
    jwrite_text(out, "information",
                "The attention state (KV cache) that language models computed from prompts and "
                "replies.");
    jwrite_text(out, "tool", "kvseal " KVSEAL_VERSION);
    jwrite_text(out, "verification",
                "Each status was recorded after its step had reported success. Storage media were "
                "not read back or sampled. A place that was checked with a canary says so.");
    buf_u8(out, '}');
}

const char *certificate_level_name(scope_level level, slice project) {
    return level == SCOPE_USER && !project.len ? "person" : scope_level_name(level);
}

/* The member that the record and the claims share. */
static void write_statement(const certificate_facts *facts, buf *out) {
    jwrite_open(out, "erasure", '{');
    jwrite_hex(out, "id", SLICE_OF(facts->id));
    jwrite_time(out, "started", facts->started_ms);
    jwrite_text(out, "level", certificate_level_name(facts->level, facts->project));
    jwrite_slice(out, "org", facts->org);
    if (facts->project.len)
        jwrite_slice(out, "project", facts->project);
    if (opaque_id_is_set(&facts->user))
        jwrite_hex(out, "user", SLICE_OF(facts->user));
    if (opaque_id_is_set(&facts->session))
        jwrite_hex(out, "session", SLICE_OF(facts->session));
    if (facts->ref.len)
        jwrite_slice(out, "ref", facts->ref);
    if (facts->details.len)
        jwrite_raw(out, NULL, facts->details);
    jwrite_u64(out, "generations_destroyed", facts->generations_destroyed);
    jwrite_u64(out, "keys_revoked", facts->keys_revoked);
    write_sanitization(out);
    if (facts->nodes)
        write_list(out, "nodes", facts->nodes);
    certificate_write_places(facts->places, facts->place_count, out);
    jwrite_open(out, "root", '{');
    jwrite_text(out, "location", facts->root_location);
    jwrite_text(out, "assurance", facts->root_assurance);
    buf_u8(out, '}');
    jwrite_open(out, "not_controlled", '[');
    for (size_t i = 0; i < COUNT_OF(not_controlled); i++)
        jwrite_text(out, NULL, not_controlled[i]);
    buf_text(out, "]}");
}

kvs_status certificate_issue(audit_log *log, const certificate_facts *facts, buf *out) {
    SCOPED(buf) statement = {0};
    write_statement(facts, &statement);
    TRY(buf_status(&statement));
    audit_record record = {.kind = RECORD_KIND,
                           .org = facts->org,
                           .project = facts->project,
                           .user = opaque_id_is_set(&facts->user) ? &facts->user : NULL,
                           .details = buf_slice(&statement)};
    SCOPED(receipt) logged = {0};
    TRY(receipt_obtain(log, &record, &logged));
    return receipt_sign(log, &logged, CERTIFICATE_TYPE, CERTIFICATE_VERSION, buf_slice(&statement),
                        out);
}

static bool same_member(const json_t *a, const json_t *b, const char *key) {
    const json_t *left = json_object_get(a, key);
    const json_t *right = json_object_get(b, key);
    return (!left && !right) || json_equal(left, right);
}

static bool agrees(const json_t *claims, const json_t *record, const checkpoint *head) {
    const json_t *statement = json_object_get(claims, "erasure");
    return json_is_object(statement) && slice_is(jtree_text(record, "kind"), RECORD_KIND) &&
           slice_is(jtree_text(claims, "iss"), head->origin) &&
           same_member(claims, record, "erasure") && same_member(claims, record, "time") &&
           same_member(json_object_get(claims, "log"), record, "seq") &&
           same_member(statement, record, "org") && same_member(statement, record, "project") &&
           same_member(statement, record, "user");
}

kvs_status certificate_verify(slice certificate, const jwk_set *trust, buf *claims) {
    SCOPED(receipt_token) t = {0};
    TRY(receipt_open(certificate, trust, CERTIFICATE_TYPE, CERTIFICATE_VERSION, &t));
    if (!agrees(t.claims, t.record, &t.head))
        return FAIL(KVS_TAMPERED, "its claims differ from the record in the log");
    buf_add(claims, buf_slice(&t.payload));
    return buf_status(claims);
}
