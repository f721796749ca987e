/* The admin routes that erase a scope or a person, or state that there is nothing to erase. */
#include "admin/route_erase.h"

#include "erase/no_key.h"
#include "erase/person.h"
#include "keys/names.h"
#include "json/tree.h"
#include "json/write.h"

kvs_status route_erase_order(const admin_call *call, buf *storage, erase_order *out) {
    const admin_caller *by = call->caller;
    /* An unknown org must not be answered with the names of others like it. */
    *out =
        (erase_order){.by = {by->role, by->through, by->id}, .discreet = scope_depth(&by->reach)};
    TRY(route_scope(call, "scope", storage, &out->who.path));
    size_t depth = scope_depth(&out->who.path);
    out->level = depth ? (scope_level)(depth - 1) : SCOPE_ORG;
    return KVS_OK;
}

typedef struct {
    erase_order order;
    slice names[ORDER_MAX_NAMES];
    buf storage;
} order_form;

static void order_form_cleanup(order_form *f) {
    explicit_bzero(&f->order.secret, sizeof f->order.secret);
    buf_cleanup(&f->storage);
}

static kvs_status read_order(const admin_call *call, order_form *f) {
    erase_order *order = &f->order;
    TRY(route_erase_order(call, &f->storage, order));
    order->ref = route_text(call, "ref");
    order->dry_run = route_flag(call, "dry_run");
    order->purge_engines = route_flag(call, "purge_engines");
    if (order->purge_engines && scope_depth(&call->caller->reach))
        return FAIL(KVS_DENIED,
                    "a purge holds up every org's requests, so only an operator may ask for one");
    const json_t *names = json_object_get(call->input, "person");
    if (!names)
        return KVS_OK;
    if (order->level != SCOPE_ORG)
        return FAIL(KVS_INVALID, "a person is looked for in a whole org; give the org alone");
    order->level = SCOPE_USER;
    order->names = f->names;
    order->name_count = json_array_size(names);
    if (!order->name_count || order->name_count > ORDER_MAX_NAMES)
        return FAIL(KVS_INVALID, "a person has 1 to %d names", ORDER_MAX_NAMES);
    for (size_t i = 0; i < order->name_count; i++)
        if (!(f->names[i] = jtree_string(json_array_get(names, i))).len)
            return FAIL(KVS_INVALID, "\"person\" must be a list of names, as strings");
    return KVS_OK;
}

static kvs_status read_secret(const admin_call *call, erase_order *order) {
    /* Without this, a caller who forgot "person" would erase the org. */
    if (!order->name_count && json_object_get(call->input, "secret"))
        return FAIL(KVS_INVALID, "\"secret\" is for \"person\", which is missing");
    if (!order->name_count || order->dry_run)
        return KVS_OK;
    TRY_IN(person_read_secret(route_text(call, "secret"), &order->secret),
           "\"person\" needs a random \"secret\", which the requester keeps");
    return KVS_OK;
}

static void write_scopes(buf *out, const order_targets *targets) {
    scope_level widest = SCOPE_REQUEST;
    SCOPED(buf) text = {0};
    jwrite_open(out, "scopes", '[');
    for (const destroy_target *t = targets->items; t < targets->items + targets->count; t++) {
        buf_clear(&text);
        scope_format(&text, &t->who.path);
        jwrite_slice(out, NULL, buf_slice(&text));
        out->failed |= text.failed;
        for (scope_level level = SCOPE_ORG; level < t->level && level < widest; level++)
            if (opaque_id_is_set(&t->plan.slot_ids[level]))
                widest = level;
    }
    buf_u8(out, ']');
    if (widest != SCOPE_REQUEST)
        jwrite_text(out, "also_cold", scope_level_name(widest));
}

static void write_unknown(const admin_call *call, const erase_order *order,
                          const order_targets *targets) {
    buf *out = call->reply;
    jwrite_open(out, "unknown", '[');
    for (size_t i = 0; i < order->name_count; i++) {
        if (order_count_matches(targets, order->names[i]))
            continue;
        scope_path path = order->who.path;
        path.names[SCOPE_USER] = order->names[i];
        SCOPED(buf) similar = {0};
        names_similar(call->node->keyring, &path, SCOPE_USER, &similar);
        jwrite_open(out, NULL, '{');
        jwrite_slice(out, "name", order->names[i]);
        if (similar.len)
            jwrite_slice(out, "similar", buf_slice(&similar));
        buf_u8(out, '}');
    }
    buf_u8(out, ']');
}

static kvs_status erase(admin_call *call) {
    SCOPED(order_form) form = {0};
    TRY(read_order(call, &form));
    TRY(read_secret(call, &form.order));
    erase_context context = node_erase_context(call->node);
    SCOPED(erase_result) result = {0};
    TRY(erase_run(&context, &form.order, &result));
    buf *out = call->reply;
    jwrite_slice(out, "scope", route_text(call, "scope"));
    write_scopes(out, &result.targets);
    if (form.order.name_count)
        write_unknown(call, &form.order, &result.targets);
    jwrite_u64(out, "generations_destroyed", result.generations_destroyed);
    jwrite_u64(out, "keys_revoked", result.keys_revoked);
    if (form.order.dry_run) {
        jwrite_bool(out, "dry_run", true);
        return KVS_OK;
    }
    if (form.order.purge_engines) {
        jwrite_open(out, "unpurged", '[');
        buf_add(out, buf_slice(&result.unpurged));
        buf_u8(out, ']');
    }
    jwrite_hex(out, "id", SLICE_OF(result.id));
    jwrite_slice(out, "certificate", buf_slice(&result.certificate));
    return KVS_OK;
}

static kvs_status state_no_key(admin_call *call) {
    SCOPED(order_form) form = {0};
    TRY(read_order(call, &form));
    erase_context context = node_erase_context(call->node);
    SCOPED(buf) statement = {0};
    TRY(no_key_issue(&context, &form.order, &statement));
    jwrite_slice(call->reply, "statement", buf_slice(&statement));
    return KVS_OK;
}

#define ORDER_FIELDS                                                                               \
    {"scope", ADMIN_TEXT, true, "ORG[/PROJECT[/USER[/SESSION]]]; for a person, ORG"},              \
        {"person", ADMIN_LIST, false, "one person's user names, looked for in every project"},     \
        {"ref", ADMIN_TEXT, false, "a reference such as a ticket's number, which is logged"},

static const admin_field erase_fields[] = {
    ORDER_FIELDS{"secret", ADMIN_TEXT, false, "for a person: 32 random bytes in hex"},
    {"dry_run", ADMIN_FLAG, false, "only say what would go"},
    {"purge_engines", ADMIN_FLAG, false, "also restart or flush the engines; operators only"},
    {0},
};

static const admin_field erase_returns[] = {
    {"scope", ADMIN_TEXT, true, "as it was given"},
    {"scopes", ADMIN_LIST, true, "what was found"},
    {"also_cold", ADMIN_TEXT, false, "the level around it whose shared cache goes too"},
    {"unknown", ADMIN_LIST, false, "a person's names that have no key: name, similar"},
    {"generations_destroyed", ADMIN_NUMBER, true, "cache keys"},
    {"keys_revoked", ADMIN_NUMBER, true, "API keys"},
    {"dry_run", ADMIN_FLAG, false, "present if nothing was done"},
    {"unpurged", ADMIN_LIST, false, "the engines whose purge failed: model, cause"},
    {"id", ADMIN_TEXT, false, "of the certificate"},
    {"certificate", ADMIN_TEXT, false, "a compact JWS"},
    {0},
};

const admin_route route_erase = {
    "POST",         "/v1/erase",   "Erase a scope or a person, and certify it",
    erase_fields,   erase_returns, .roles = FOR_ORG_ADMIN,
    .handle = erase};

const admin_route route_no_key = {
    "POST",
    "/v1/erase/no-key",
    "Sign a statement that no key exists for a name",
    (const admin_field[]){ORDER_FIELDS{0}},
    (const admin_field[]){{"statement", ADMIN_TEXT, true, "a compact JWS"}, {0}},
    .roles = FOR_ORG_ADMIN,
    .handle = state_no_key};
