/* The admin routes that list certificates and give one again. */
#include "admin/route_erase.h"
#include "db/certificate_rows.h"
#include "erase/certificate.h"
#include "json/write.h"

enum { PAGE_ROWS = 1000 };

typedef struct {
    const admin_call *call;
    size_t count;
} listing;

static void write_members(buf *out, const certificate_row *row) {
    jwrite_hex(out, "id", SLICE_OF(row->id));
    jwrite_time(out, "started", row->started_ms);
    jwrite_text(out, "level", certificate_level_name(row->level, row->project));
    route_write_scope(out, &(scope_path){{row->org, row->project}});
    if (row->ref.len)
        jwrite_slice(out, "ref", row->ref);
}

/* The row past the page only shows that there are more. */
static kvs_status list_row(void *context, const certificate_row *row) {
    listing *l = context;
    if (l->count++ == PAGE_ROWS)
        return KVS_OK;
    jwrite_open(l->call->reply, NULL, '{');
    write_members(l->call->reply, row);
    buf_u8(l->call->reply, '}');
    return KVS_OK;
}

static kvs_status list_certificates(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(route_scope(call, "scope", &names, &path));
    if (scope_depth(&path) > SCOPE_PROJECT + 1)
        return FAIL(KVS_INVALID, "certificates name no user; give ORG or ORG/PROJECT, or look for "
                                 "a reference");
    certificate_filter filter = {path.names[SCOPE_ORG], path.names[SCOPE_PROJECT],
                                 route_text(call, "ref"), .limit = PAGE_ROWS + 1};
    TRY(route_id(call, "after", &filter.after));
    listing l = {call};
    jwrite_open(call->reply, "certificates", '[');
    TRY(certificate_rows_list(call->node->db, &filter, list_row, &l));
    buf_u8(call->reply, ']');
    jwrite_bool(call->reply, "more", l.count > PAGE_ROWS);
    return KVS_OK;
}

static kvs_status give_row(void *context, const certificate_row *row) {
    listing *l = context;
    if (!route_reaches(l->call, &(scope_path){{row->org, row->project}}))
        return KVS_OK;
    l->count++;
    write_members(l->call->reply, row);
    jwrite_slice(l->call->reply, "certificate", row->token);
    return KVS_OK;
}

static kvs_status get_certificate(admin_call *call) {
    opaque_id id = {0};
    TRY(route_id(call, "id", &id));
    listing l = {call};
    TRY(certificate_rows_find(call->node->db, &id, give_row, &l));
    return l.count ? KVS_OK
                   : FAIL(KVS_NOT_FOUND, "no certificate has that id; see `kvseal cert list`");
}

const admin_route route_certificate_list = {
    "POST",
    "/v1/certificates/list",
    "List erasure certificates, oldest first",
    (const admin_field[]){{"scope", ADMIN_TEXT, false, "ORG[/PROJECT]"},
                          {"ref", ADMIN_TEXT, false, "only those with this reference"},
                          {"after", ADMIN_TEXT, false, "the last id of the page before"},
                          {0}},
    (const admin_field[]){
        {"certificates", ADMIN_LIST, true, "up to 1,000 of: id, started, level, scope, ref"},
        {"more", ADMIN_FLAG, true, "whether another page follows"},
        {0}},
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = list_certificates};

const admin_route route_certificate_get = {
    "POST",
    "/v1/certificates/get",
    "Give an erasure certificate again",
    (const admin_field[]){{"id", ADMIN_TEXT, true, "from the list"}, {0}},
    (const admin_field[]){{"id", ADMIN_TEXT, true, "as it was given"},
                          {"started", ADMIN_TEXT, true, "when the erasure began"},
                          {"level", ADMIN_TEXT, true, "org, project, user, session or person"},
                          {"scope", ADMIN_TEXT, true, "its org and project"},
                          {"ref", ADMIN_TEXT, false, "the requester's reference"},
                          {"certificate", ADMIN_TEXT, true, "a compact JWS"},
                          {0}},
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = get_certificate};
