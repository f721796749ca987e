/* The admin routes for public preambles. */
#include "admin/routes.h"
#include "base/diag.h"
#include "base/encode.h"
#include "json/write.h"

static void write_digest(buf *out, const preamble *of) {
    SCOPED(preamble_text) text = {0};
    if (preamble_open(of, &text) != KVS_OK) {
        jwrite_text(out, "problem", status_message());
        return;
    }
    digest sum = hash_of(preamble_text_slice(&text));
    jwrite_hex(out, "sha256", SLICE_OF(sum));
}

static void write_preamble(const admin_call *call, const preamble *of) {
    buf *out = call->reply;
    jwrite_hex(out, "id", SLICE_OF(of->row.id));
    jwrite_slice(out, "name", of->row.name);
    route_write_scope(out, &of->row.owner);
    if (of->row.model.len)
        jwrite_slice(out, "model", of->row.model);
    jwrite_time(out, "created", of->row.created_ms);
    write_digest(out, of);
    if (!call->node->gateway)
        return;
    jwrite_open(out, "models", '[');
    gateway_describe_preamble(call->node->gateway, of, out);
    buf_u8(out, ']');
}

/* Neither the name nor a hash: the log outlasts an erasure, and a hash confirms a guess. */
static kvs_status log_act(const admin_call *call, const char *kind, const preamble *of) {
    SCOPED(buf) details = {0};
    jwrite_hex(&details, "preamble", SLICE_OF(of->row.id));
    if (of->row.model.len)
        jwrite_slice(&details, "model", of->row.model);
    return route_log(call, kind, &of->row.owner, &details);
}

/* Sharing with everyone is never what an absent member means. */
static kvs_status read_owner(const admin_call *call, buf *names, scope_path *out) {
    bool everyone = route_flag(call, "everyone");
    if (everyone == (json_object_get(call->input, "scope") != NULL))
        return FAIL(KVS_INVALID, "say who shares the preamble: give either scope or everyone");
    if (everyone && call->caller->role != ROLE_OPERATOR)
        return FAIL(KVS_DENIED, "only an operator can share a preamble with everyone");
    return route_scope(call, "scope", names, out);
}

static kvs_status check_model(const node *n, const catalog_entry *entry) {
    const slice *owner = entry->owner.names;
    OWNED(policy_snapshot) held = NULL;
    policy_pair rules =
        policy_find(policies_follow(n->policies, &held), owner[SCOPE_ORG], owner[SCOPE_PROJECT]);
    for (size_t i = 0; i < n->settings->model_count; i++) {
        const char *name = n->settings->models[i].name;
        if (slice_is(entry->model, name) &&
            (!owner[SCOPE_ORG].len || rule_lists(policy_value(rules.project, RULE_MODELS), name)))
            return KVS_OK;
    }
    return FAIL(KVS_NOT_FOUND, "there is no such model, or the scope's policy does not allow it");
}

static kvs_status log_or_withdraw(const admin_call *call, const preamble *made) {
    outcome logged;
    outcome_save(&logged, log_act(call, "preamble-add", made));
    if (logged.status != KVS_OK && catalog_remove(call->node->preambles, made) != KVS_OK)
        diag(DIAG_WARNING, "a preamble stays, though it is not logged: %s", status_message());
    return outcome_restore(&logged);
}

static kvs_status add(admin_call *call) {
    SCOPED(buf) names = {0};
    catalog_entry entry = {.name = route_text(call, "name"),
                           .model = route_text(call, "model"),
                           .text = route_text(call, "text")};
    TRY(read_owner(call, &names, &entry.owner));
    if (json_object_get(call->input, "model"))
        TRY(check_model(call->node, &entry));
    TRY_IN(audit_writable(call->node->log), "nothing was added");
    OWNED(preamble) made = NULL;
    bool added = false;
    TRY(catalog_add(call->node->preambles, &entry, &made, &added));
    if (added)
        TRY_IN(log_or_withdraw(call, made), "nothing was added");
    write_preamble(call, made);
    jwrite_bool(call->reply, "added", added);
    return KVS_OK;
}

static kvs_status list_preambles(admin_call *call) {
    SCOPED(buf) names = {0};
    scope_path path;
    TRY(route_scope(call, "scope", &names, &path));
    if (scope_depth(&path) > SCOPE_PROJECT + 1)
        return FAIL(KVS_INVALID, "no user has preambles; write ORG or ORG/PROJECT");
    SCOPED(catalog_listing) all = {0};
    catalog_list(call->node->preambles, &all);
    jwrite_open(call->reply, "preambles", '[');
    for (size_t i = 0; i < all.count; i++) {
        const slice *owner = all.items[i]->row.owner.names;
        if (!scope_covers(&path, owner[SCOPE_ORG], owner[SCOPE_PROJECT]))
            continue;
        jwrite_open(call->reply, NULL, '{');
        write_preamble(call, all.items[i]);
        buf_u8(call->reply, '}');
    }
    buf_u8(call->reply, ']');
    return KVS_OK;
}

/* One outside the caller's reach is not found either. */
static const preamble *identify(const admin_call *call, const catalog_listing *all) {
    for (size_t i = 0; i < all->count; i++) {
        const preamble *it = all->items[i];
        SCOPED(buf) id = {0};
        encode_hex(&id, SLICE_OF(it->row.id));
        if (slice_is_nocase(slice_trim(route_text(call, "id")), buf_cstr(&id)) && !id.failed &&
            route_reaches(call, &it->row.owner))
            return it;
    }
    return NULL;
}

/* It goes ahead even when the log is down: text shared by mistake must not wait for a disk. */
static kvs_status remove_preamble(admin_call *call) {
    SCOPED(catalog_listing) all = {0};
    catalog_list(call->node->preambles, &all);
    const preamble *it = identify(call, &all);
    if (!it)
        return FAIL(KVS_NOT_FOUND, "no preamble has that id; `kvseal preamble list` shows them");
    TRY(catalog_remove(call->node->preambles, it));
    TRY_IN(log_act(call, "preamble-remove", it), "the preamble is removed, but that is not logged");
    jwrite_hex(call->reply, "id", SLICE_OF(it->row.id));
    jwrite_bool(call->reply, "removed", true);
    return KVS_OK;
}

const admin_route route_preamble_add = {
    "POST",
    "/v1/preambles/add",
    "Register a system prompt whose state is shared",
    (const admin_field[]){{"text", ADMIN_TEXT, true, "as requests send it"},
                          {"scope", ADMIN_TEXT, false, "ORG[/PROJECT] that shares it"},
                          {"everyone", ADMIN_FLAG, false, "in place of a scope; for operators"},
                          {"name", ADMIN_TEXT, false, "a label for the list"},
                          {"model", ADMIN_TEXT, false, "default: every model"},
                          {0}},
    (const admin_field[]){{"id", ADMIN_TEXT, true, "for removing it"},
                          {"added", ADMIN_FLAG, true, "false if it was registered before"},
                          {"name", ADMIN_TEXT, true, "its label"},
                          {"scope", ADMIN_TEXT, true, "empty for everyone"},
                          {"model", ADMIN_TEXT, false, "if it is for one only"},
                          {"created", ADMIN_TEXT, true, "RFC 3339"},
                          {"sha256", ADMIN_TEXT, false, "of the text"},
                          {"problem", ADMIN_TEXT, false, "why the text cannot be read"},
                          {"models", ADMIN_LIST, false, "its state on each, if a server runs"},
                          {0}},
    .roles = FOR_ORG_ADMIN,
    .spreads = true,
    .handle = add};

const admin_route route_preamble_list = {
    "POST",
    "/v1/preambles/list",
    "List the preambles, and their state on each model",
    (const admin_field[]){{"scope", ADMIN_TEXT, false, "ORG[/PROJECT]"}, {0}},
    (const admin_field[]){{"preambles", ADMIN_LIST, true, "each as adding it answers"}, {0}},
    .roles = FOR_ORG_ADMIN | FOR_AUDITORS,
    .handle = list_preambles};

const admin_route route_preamble_remove = {
    "POST",
    "/v1/preambles/remove",
    "Remove a preamble and destroy its keys",
    (const admin_field[]){{"id", ADMIN_TEXT, true, "from the list"}, {0}},
    (const admin_field[]){
        {"id", ADMIN_TEXT, true, "of the preamble"}, {"removed", ADMIN_FLAG, true, "true"}, {0}},
    .roles = FOR_ORG_ADMIN,
    .spreads = true,
    .handle = remove_preamble};
