#include "engine/llama/control.h"

#include <stdio.h>

void control_reply_cleanup(control_reply *reply) {
    fetch_reply_cleanup(&reply->http);
    jdoc_cleanup(&reply->json);
}

/* Each call has a connection of its own: one kept open would occupy a thread of the engine. */
kvs_status control_call(const control *c, const char *path, const buf *body, control_reply *reply) {
    char url[128];
    (void)snprintf(url, sizeof url, "http://localhost%s", path);
    fetch_request request = {
        .url = url, .unix_socket = c->socket, .timeout_ms = c->timeout_ms, .stop = c->stop};
    if (body) {
        TRY(buf_status(body));
        request.body = buf_slice(body);
    }
    kvs_status status = fetch(NULL, &request, &reply->http);
    /* The engine closes a silent connection, as when this process was paused after connecting. */
    if (status != KVS_OK && reply->http.unsent)
        status = fetch(NULL, &request, &reply->http);
    TRY_IN(status, "llama-server did not answer %s", path);
    bool is_json = jdoc_scan(&reply->json, buf_slice(&reply->http.body)) == KVS_OK;
    if (!is_json)
        reply->json.root = NULL;
    if (!is_json || reply->http.status != 200)
        return FAIL(KVS_DENIED, "llama-server refused %s with status %d", path, reply->http.status);
    return KVS_OK;
}

kvs_status control_tokenize(const control *c, slice content, control_reply *reply, buf *tokens) {
    SCOPED(buf) body = {0};
    buf_text(&body, "{\"add_special\":true,\"content\":");
    buf_add(&body, content);
    buf_u8(&body, '}');
    TRY(control_call(c, "/tokenize", &body, reply));
    JNODE_EACH(token, jnode_get(reply->json.root, "tokens"))
        buf_u32(tokens, (uint32_t)jnode_u64_or(token, UINT32_MAX));
    return buf_status(tokens);
}

static kvs_status act(const control *c, size_t slot, const char *action, control_reply *reply) {
    char path[64];
    (void)snprintf(path, sizeof path, "/slots/%zu?action=%s", slot, action);
    SCOPED(buf) body = {0};
    buf_printf(&body, "{\"filename\":\"%zu\"}", CONTROL_FIRST_TRAY + slot);
    return control_call(c, path, &body, reply);
}

kvs_status control_erase(const control *c, size_t slot) {
    SCOPED(control_reply) reply = {0};
    return act(c, slot, "erase", &reply);
}

/* A save that failed is answered with 200 too, so the counts decide. */
static kvs_status transfer(const control *c, size_t slot, const char *action, const char *tokens,
                           const char *bytes, size_t *count) {
    SCOPED(control_reply) reply = {0};
    TRY(act(c, slot, action, &reply));
    *count = jnode_u64_or(jnode_get(reply.json.root, tokens), 0);
    if (*count == 0 || jnode_u64_or(jnode_get(reply.json.root, bytes), 0) == 0)
        return FAIL(KVS_DENIED, "llama-server had no state to %s", action);
    return KVS_OK;
}

kvs_status control_save(const control *c, size_t slot, size_t *count) {
    return transfer(c, slot, "save", "n_saved", "n_written", count);
}

kvs_status control_restore(const control *c, size_t slot, size_t *count) {
    return transfer(c, slot, "restore", "n_restored", "n_read", count);
}

kvs_status control_erase_all(const control *c, size_t slots, uint64_t *held) {
    SCOPED(control_reply) reply = {0};
    *held = 0;
    for (size_t slot = 0; slot < slots; slot++) {
        TRY(act(c, slot, "erase", &reply));
        uint64_t count = jnode_u64_or(jnode_get(reply.json.root, "n_erased"), UINT64_MAX);
        if (count > INT32_MAX)
            return FAIL(KVS_DENIED, "llama-server does not say what slot %zu held", slot);
        *held += count;
    }
    return KVS_OK;
}

kvs_status control_is_busy(const control *c, size_t first, size_t count, bool *busy) {
    SCOPED(control_reply) reply = {0};
    TRY(control_call(c, "/slots", NULL, &reply));
    *busy = false;
    for (size_t slot = first; slot < first + count; slot++) {
        const jnode *processing = jnode_get(jnode_at(reply.json.root, slot), "is_processing");
        if (!jnode_has_kind(processing, J_BOOL))
            return FAIL(KVS_DENIED, "llama-server does not say whether slot %zu is busy", slot);
        *busy |= jnode_is_true(processing);
    }
    return KVS_OK;
}
