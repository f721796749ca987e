/* Reading the log's records, within the caller's reach. Declared in route_audit.h. */
#include "admin/route_audit.h"
#include "audit/page.h"
#include "audit/search.h"
#include "audit/writer.h"
#include "fleet/shipped.h"
#include "keys/pseudonym.h"
#include "json/write.h"

static kvs_status add_line(void *reply, slice line) {
    jwrite_slice(reply, NULL, line);
    return buf_status(reply);
}

static kvs_status read_filter(const admin_call *call, buf *names, entry_filter *out) {
    scope_path path;
    TRY(route_scope(call, "scope", names, &path));
    if (scope_depth(&path) > SCOPE_PROJECT + 1)
        return FAIL(KVS_INVALID, "\"scope\" is ORG[/PROJECT]; give a user's pseudonym as \"user\"");
    *out = (entry_filter){.org = path.names[SCOPE_ORG],
                          .project = path.names[SCOPE_PROJECT],
                          .user = route_text(call, "user"),
                          .kinds = route_text(call, "kinds"),
                          .not_before_ms = route_number(call, "not_before_ms", 0),
                          .ends = json_object_get(call->input, "before_ms") != NULL,
                          .before_ms = route_number(call, "before_ms", 0)};
    if (out->kinds.len > ENTRY_KINDS_MAX)
        return FAIL(KVS_TOO_LARGE, "\"kinds\" may have at most %d bytes", ENTRY_KINDS_MAX);
    return KVS_OK;
}

static bool is_this_node(const node *n, slice name) {
    return slice_is(name, n->settings->fleet.node) ||
           slice_is(name, writer_journal(audit_writer(n->log))->origin);
}

static kvs_status read_page(admin_call *call, const entry_filter *filter, page_cursor *at) {
    const node *n = call->node;
    line_sink sink = {add_line, call->reply};
    slice name;
    TRY(route_audit_node(call, &name));
    if (!name.len)
        return page_read(n->settings->state, audit_keys(n->log), filter, at, &sink);
    if (is_this_node(n, name))
        TRY(shipper_flush(n->shipper));
    return shipped_page(n->db, name, filter, at, &sink);
}

static kvs_status export_records(admin_call *call) {
    SCOPED(buf) names = {0};
    entry_filter filter;
    TRY(read_filter(call, &names, &filter));
    page_cursor at = {route_number(call, "from", PAGE_OLDEST)};
    /* A log that cannot be written is still read, since that is when it is needed most. */
    bool synced = audit_sync(call->node->log) == KVS_OK;
    jwrite_open(call->reply, "lines", '[');
    TRY(read_page(call, &filter, &at));
    buf_u8(call->reply, ']');
    jwrite_bool(call->reply, "synced", synced);
    jwrite_text(call->reply, "origin", at.origin);
    jwrite_u64(call->reply, at.ended ? "end" : "next", at.next);
    return KVS_OK;
}

#define FILTER_FIELDS                                                                              \
    {"scope", ADMIN_TEXT, false, "ORG[/PROJECT]; by default all that the caller may see"},         \
        {"user", ADMIN_TEXT, false, "a pseudonym"},                                                \
        {"kinds", ADMIN_TEXT, false, "kinds of record, separated by commas"},                      \
        {"not_before_ms", ADMIN_NUMBER, false, "the earliest time, in milliseconds since 1970"},   \
        {"before_ms", ADMIN_NUMBER, false, "the first time that is too late"},

static const admin_field export_fields[] = {
    {"from", ADMIN_NUMBER, false, "the first record; by default the oldest that is kept"},
    {"node", ADMIN_TEXT, false, "in a fleet, a node or a log's origin; by default this node"},
    FILTER_FIELDS{0},
};

static const admin_field export_returns[] = {
    {"lines", ADMIN_LIST, true,
     "lines of the export, as strings; the last page ends with the checkpoint, unless there is a "
     "filter or the caller has an org"},
    {"synced", ADMIN_FLAG, true, "false if the newest records could not be written first"},
    {"origin", ADMIN_TEXT, true, "the log's name"},
    {"next", ADMIN_NUMBER, false, "`from` for the next page; absent on the last"},
    {"end", ADMIN_NUMBER, false, "on the last page, `from` for records that are yet to come"},
    {0},
};

const admin_route route_audit_export = {"POST",
                                        "/v1/audit/export",
                                        "One page of the log, or of the records that match",
                                        export_fields,
                                        export_returns,
                                        .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
                                        .handle = export_records};

static kvs_status add_record(void *reply, slice line) {
    jwrite_raw(reply, NULL, line);
    return buf_status(reply);
}

static kvs_status search_records(admin_call *call) {
    SCOPED(buf) names = {0};
    log_search search = {.text = route_text(call, "text"),
                         .below = route_number(call, "below", SEARCH_NEWEST),
                         .window = SEARCH_WINDOW};
    TRY(read_filter(call, &names, &search.filter));
    if (search.text.len > SEARCH_TEXT_MAX)
        return FAIL(KVS_TOO_LARGE, "\"text\" may have at most %d bytes", SEARCH_TEXT_MAX);
    jwrite_bool(call->reply, "synced", audit_sync(call->node->log) == KVS_OK);
    jwrite_open(call->reply, "records", '[');
    TRY(search_step(call->node->settings->state, audit_keys(call->node->log), &search,
                    &(line_sink){add_record, call->reply}));
    buf_u8(call->reply, ']');
    if (search.below)
        jwrite_u64(call->reply, "below", search.below);
    return KVS_OK;
}

static const admin_field search_fields[] = {
    {"below", ADMIN_NUMBER, false, "look at records with lower numbers; by default at all"},
    {"text", ADMIN_TEXT, false, "bytes that the record's line must hold, such as a request's id"},
    FILTER_FIELDS{0},
};

static const admin_field search_returns[] = {
    {"records", ADMIN_LIST, true, "up to 50, newest first; there may be none although more follow"},
    {"synced", ADMIN_FLAG, true, "false if the newest records could not be written first"},
    {"below", ADMIN_NUMBER, false, "`below` for the next page; absent on the last"},
    {0},
};

const admin_route route_audit_search = {"POST",
                                        "/v1/audit/search",
                                        "The newest records that match",
                                        search_fields,
                                        search_returns,
                                        .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
                                        .handle = search_records};

/* Linking a name to its records is itself on record. */
static kvs_status find_pseudonym(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(route_scope(call, "scope", &names, &path));
    if (scope_depth(&path) != SCOPE_USER + 1)
        return FAIL(KVS_INVALID, "\"scope\" must be ORG/PROJECT/USER");
    opaque_id pseudonym;
    TRY(pseudonym_find(call->node->keyring, &path, &pseudonym));
    TRY(route_log(call, "pseudonym-lookup", &path, NULL));
    jwrite_hex(call->reply, "user", SLICE_OF(pseudonym));
    return KVS_OK;
}

const admin_route route_audit_pseudonym = {
    "POST",
    "/v1/audit/pseudonym",
    "What the log calls a user who is not erased",
    (const admin_field[]){{"scope", ADMIN_TEXT, true, "ORG/PROJECT/USER"}, {0}},
    (const admin_field[]){{"user", ADMIN_TEXT, true, "the pseudonym"}, {0}},
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = find_pseudonym};
