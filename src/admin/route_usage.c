/* The admin route for usage. */
#include "admin/routes.h"
#include "json/write.h"

enum { MOST_ROWS = 200000 };

typedef struct {
    buf *out;
    unsigned groups;
    size_t rows;
    uint64_t totals[USAGE_COUNTS];
} report;

static void write_counts(buf *out, const uint64_t counts[USAGE_COUNTS]) {
    for (size_t i = 0; i < USAGE_COUNTS; i++)
        jwrite_u64(out, usage_count_names[i], counts[i]);
    buf_u8(out, '}');
}

static void write_group(buf *out, usage_group group, const usage_row *row) {
    const char *name = usage_group_names[group];
    if (group == BY_DAY) {
        jwrite_open(out, name, '"');
        calendar_format(out, row->day);
        buf_u8(out, '"');
    } else if (group == BY_KEY) {
        jwrite_hex(out, name, row->key);
    } else {
        jwrite_slice(out, name,
                     group == BY_ORG       ? row->org
                     : group == BY_PROJECT ? row->project
                                           : row->model);
    }
}

static kvs_status write_row(void *context, const usage_row *row) {
    report *r = context;
    if (++r->rows > MOST_ROWS)
        return FAIL(KVS_TOO_LARGE,
                    "the answer has over %d rows; narrow the scope or the days, or sum by less",
                    MOST_ROWS);
    jwrite_open(r->out, NULL, '{');
    for (usage_group group = 0; group < USAGE_GROUPS; group++)
        if (r->groups >> group & 1)
            write_group(r->out, group, row);
    write_counts(r->out, row->counts);
    for (size_t i = 0; i < USAGE_COUNTS; i++)
        r->totals[i] += row->counts[i];
    return buf_status(r->out);
}

static kvs_status read_groups(slice text, unsigned *groups) {
    *groups = text.len ? 0 : (1U << USAGE_GROUPS) - 1;
    while (text.len) {
        slice name = slice_trim(slice_split(&text, ','));
        usage_group group = 0;
        while (group < USAGE_GROUPS && !slice_is_nocase(name, usage_group_names[group]))
            group++;
        if (group == USAGE_GROUPS)
            return FAIL(KVS_INVALID, "`by` takes day, org, project, key and model, with commas");
        *groups |= 1U << group;
    }
    if (*groups >> BY_PROJECT & 1) /* two orgs may have projects of one name */
        *groups |= 1U << BY_ORG;
    return KVS_OK;
}

static kvs_status read_days(const admin_call *call, const char *name, day_range *out) {
    *out = (day_range){0, INT32_MAX};
    if (json_object_get(call->input, name) && !calendar_parse(route_text(call, name), out))
        return FAIL(KVS_INVALID, "`%s` is a day such as 2026-01-31 or a month such as 2026-01",
                    name);
    return KVS_OK;
}

static kvs_status read_filter(const admin_call *call, buf *names, usage_filter *out) {
    scope_path path;
    TRY(route_scope(call, "scope", names, &path));
    if (scope_depth(&path) > SCOPE_PROJECT + 1)
        return FAIL(KVS_INVALID, "usage is not kept by user; write ORG or ORG/PROJECT");
    day_range from, to;
    TRY(read_days(call, "from", &from));
    TRY(read_days(call, "to", &to));
    if (from.first >= to.end)
        return FAIL(KVS_INVALID, "`from` is later than `to`");
    *out = (usage_filter){path.names[SCOPE_ORG], path.names[SCOPE_PROJECT], {from.first, to.end}};
    return read_groups(route_text(call, "by"), &out->groups);
}

static kvs_status report_usage(admin_call *call) {
    SCOPED(buf) names = {0};
    usage_filter filter;
    TRY(read_filter(call, &names, &filter));
    if (call->node->meter)
        TRY(meter_flush(call->node->meter));
    report r = {call->reply, filter.groups};
    jwrite_open(r.out, "by", '[');
    for (usage_group group = 0; group < USAGE_GROUPS; group++)
        if (r.groups >> group & 1)
            jwrite_text(r.out, NULL, usage_group_names[group]);
    buf_u8(r.out, ']');
    jwrite_open(r.out, "usage", '[');
    TRY(usage_rows_sum(call->node->db, &filter, write_row, &r));
    buf_u8(r.out, ']');
    jwrite_open(r.out, "total", '{');
    write_counts(r.out, r.totals);
    return KVS_OK;
}

const admin_route route_usage = {
    "POST",
    "/v1/usage",
    "Requests and tokens by day, org, project, key and model",
    (const admin_field[]){
        {"scope", ADMIN_TEXT, false, "ORG[/PROJECT]"},
        {"from", ADMIN_TEXT, false, "the first day or month in UTC: 2026-01-31 or 2026-01"},
        {"to", ADMIN_TEXT, false, "the last day or month"},
        {"by", ADMIN_TEXT, false, "which of day, org, project, key and model to keep apart"},
        {0}},
    (const admin_field[]){{"by", ADMIN_LIST, true, "the members that tell the rows apart"},
                          {"usage", ADMIN_LIST, true, "up to 200,000 rows; see docs/policy.md"},
                          {"total", ADMIN_OBJECT, true, "their counts together"},
                          {0}},
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = report_usage};
