#include "cli/audit_source.h"

#include "admin/route_audit.h"
#include "base/clock.h"
#include "cli/output.h"
#include "json/tree.h"
#include "json/write.h"

kvs_status audit_source_open(const invocation *in, audit_source *s) {
    TRY(link_open(in, &s->link));
    s->node = command_value(in, "node");
    s->state = in->remote.url || s->node ? NULL : link_settings(s->link)->state;
    return KVS_OK;
}

void audit_source_cleanup(audit_source *s) {
    link_free(s->link);
}

kvs_status audit_source_sync(audit_source *s) {
    bool running = false;
    if (s->state)
        TRY(link_server_running(s->link, &running));
    OWNED(json_t) reply = NULL;
    outcome_save(&s->synced,
                 running ? link_call(s->link, &route_audit_sync, NULL, &reply) : KVS_OK);
    return KVS_OK;
}

kvs_status audit_source_check_synced(const audit_source *s) {
    TRY_IN(outcome_restore(&s->synced), "the log on disk lacks the newest records");
    return KVS_OK;
}

static kvs_status hold_back(void *held, slice line) {
    buf_add(held, line);
    buf_u8(held, '\n');
    return buf_status(held);
}

static kvs_status write_query(const char *name, const entry_filter *filter, uint64_t from,
                              json_t **out) {
    SCOPED(buf) json = {0};
    buf_u8(&json, '{');
    if (name)
        jwrite_text(&json, "node", name);
    if (from != PAGE_OLDEST)
        jwrite_u64(&json, "from", from);
    if (filter->org.len)
        route_write_scope(&json, &(scope_path){{filter->org, filter->project}});
    if (filter->user.len)
        jwrite_slice(&json, "user", filter->user);
    if (filter->kinds.len)
        jwrite_slice(&json, "kinds", filter->kinds);
    if (filter->not_before_ms)
        jwrite_u64(&json, "not_before_ms", filter->not_before_ms);
    if (filter->ends)
        jwrite_u64(&json, "before_ms", filter->before_ms);
    buf_u8(&json, '}');
    TRY(buf_status(&json));
    return jtree_parse(buf_slice(&json), out);
}

static kvs_status fetch_page(audit_source *s, const entry_filter *filter, page_cursor *at,
                             buf *held) {
    OWNED(json_t) input = NULL;
    OWNED(json_t) reply = NULL;
    TRY(write_query(s->node, filter, at->next, &input));
    TRY(link_call(s->link, &route_audit_export, input, &reply));
    const json_t *page = json_object_get(reply, "lines"), *next = json_object_get(reply, "next");
    const json_t *end = next ? next : json_object_get(reply, "end");
    json_int_t least = (at->next == PAGE_OLDEST ? 0 : (json_int_t)at->next) + (next != NULL);
    if (!page || !json_is_integer(end) || json_integer_value(end) < least)
        return FAIL(KVS_INVALID, "the server's reply is not a page of the log");
    for (size_t i = 0; i < json_array_size(page); i++) {
        /* Records are ASCII already; this keeps a false server from driving the terminal. */
        record_add_ascii(held, jtree_string(json_array_get(page, i)));
        buf_u8(held, '\n');
    }
    *at = (page_cursor){(uint64_t)json_integer_value(end), .ended = !next};
    buf origin = {(uint8_t *)at->origin, .cap = sizeof at->origin - 1, .borrowed = true};
    record_add_ascii(&origin, jtree_text(reply, "origin"));
    buf_cleanup(&origin);
    outcome_save(&s->synced, json_is_true(json_object_get(reply, "synced"))
                                 ? KVS_OK
                                 : FAIL(KVS_UNAVAILABLE, "the server cannot write to it"));
    return buf_status(held);
}

kvs_status audit_source_page(audit_source *s, const entry_filter *filter, page_cursor *at,
                             const line_sink *sink) {
    SCOPED(buf) held = {0};
    page_cursor after = *at;
    TRY(s->state ? page_read(s->state, NULL, filter, &after, &(line_sink){hold_back, &held})
                 : fetch_page(s, filter, &after, &held));
    if (at->origin[0] && strcmp(at->origin, after.origin) != 0)
        return FAIL(KVS_TAMPERED, "the log %s was replaced by %s, whose records have other numbers",
                    at->origin, after.origin);
    memcpy(at->origin, after.origin, sizeof at->origin);
    for (slice rest = buf_slice(&held); rest.len;)
        TRY(sink->take(sink->context, slice_split(&rest, '\n')));
    *at = after;
    return KVS_OK;
}

kvs_status audit_time_option(invocation *in, const char *name, period *out) {
    const char *text = command_value(in, name);
    if (text && period_read(slice_text(text), clock_wall_ms(), out) != KVS_OK)
        return FAIL_USAGE(in, "--%s: %s", name, status_message());
    return KVS_OK;
}
