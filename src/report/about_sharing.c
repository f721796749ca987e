/* Which models and replicas an org reaches, and who else does. Declared in about.h. */
#include "report/about.h"
#include "json/tree.h"

const model_settings *about_model_named(const inquiry *q, slice name) {
    const settings *s = policy_settings(q->policy);
    for (size_t i = 0; i < s->model_count; i++)
        if (slice_is(name, s->models[i].name))
            return &s->models[i];
    return NULL;
}

const char *about_reservation(const model_settings *model, slice org) {
    for (size_t i = 0; i < model->reserved_count; i++)
        if (slice_is(org, model->reserved[i].org))
            return model->reserved[i].org;
    return NULL;
}

static bool allows(const inquiry *q, slice project, const model_settings *model) {
    const policy *of = policy_find(q->policy, q->org, project).project;
    return rule_lists(policy_value(of, RULE_MODELS), model->name);
}

bool about_shows_model(const inquiry *q, const model_settings *model) {
    if (!q->org.len)
        return true;
    if (model->reserved_count && !model->urls.count && !about_reservation(model, q->org))
        return false;
    scope_path scope;
    for (size_t i = 0; policy_scope_at(q->policy, i, &scope); i++)
        if (slice_equal(scope.names[SCOPE_ORG], q->org) &&
            allows(q, scope.names[SCOPE_PROJECT], model))
            return true;
    return allows(q, (slice){0}, model);
}

bool about_serves(const model_settings *model, const json_t *replica, slice org) {
    return slice_is(jtree_text(replica, "reserved_for"), about_reservation(model, org));
}

static kvs_status note_user(void *context, const usage_row *row) {
    json_t *users = context;
    const char *model = (const char *)row->model.ptr;
    if (!row->model.len || !row->org.len)
        return KVS_OK;
    if (!json_object_getn(users, model, row->model.len) &&
        json_object_setn_new(users, model, row->model.len, json_object()))
        return FAIL_NO_MEMORY();
    json_t *orgs = json_object_getn(users, model, row->model.len);
    return json_object_setn_new(orgs, (const char *)row->org.ptr, row->org.len, json_true())
               ? FAIL_NO_MEMORY()
               : KVS_OK;
}

kvs_status about_read_users(const inquiry *q, json_t *users) {
    usage_filter filter = {.days = about_days(q), .groups = 1U << BY_ORG | 1U << BY_MODEL};
    return usage_rows_sum(q->db, &filter, note_user, users);
}

/* Adds the orgs that use one of `addresses` through that model. */
static void collect(const model_settings *model, const json_t *described, const json_t *addresses,
                    const json_t *users, json_t *orgs, dossier *d) {
    const json_t *replicas = json_object_get(described, "replicas");
    for (size_t i = 0; i < json_array_size(replicas); i++) {
        const json_t *replica = json_array_get(replicas, i);
        if (!json_object_get(addresses, about_member(replica, "name")))
            continue;
        const char *org;
        json_t *unused;
        json_object_foreach(json_object_get(users, model->name), org, unused) {
            if (about_serves(model, replica, slice_text(org)))
                d->failed |= json_object_set_new(orgs, org, json_true()) != 0;
        }
    }
}

/* One process can stand behind several models, as with adapters. Each llama-server has its own. */
static void find_orgs(const inquiry *q, const model_settings *model, const json_t *described,
                      const json_t *users, json_t *orgs, dossier *d) {
    json_auto_t *addresses = json_object();
    const json_t *replicas = json_object_get(described, "replicas");
    for (size_t i = 0; i < json_array_size(replicas); i++) {
        const json_t *replica = json_array_get(replicas, i);
        if (!q->org.len || about_serves(model, replica, q->org))
            d->failed |=
                json_object_set_new(addresses, about_member(replica, "name"), json_true()) != 0;
    }
    for (size_t i = 0; i < json_array_size(q->models); i++) {
        const json_t *other = json_array_get(q->models, i);
        const model_settings *of_other = about_model_named(q, jtree_text(other, "name"));
        if (of_other && (of_other == model || model->engine != ENGINE_LLAMA_SERVER))
            collect(of_other, other, addresses, users, orgs, d);
    }
}

static const char *list_orgs(dossier *d, json_t *orgs) {
    buf text = {0};
    buf_printf(&text, "With requests through kvseal in the last %d days", INQUIRY_DAYS);
    size_t listed = 0;
    const char *org;
    json_t *unused;
    json_object_foreach(orgs, org, unused) {
        if (listed < DOSSIER_MAX_LISTED)
            buf_printf(&text, "%s \"%s\"", listed ? "," : ":", org);
        listed++;
    }
    buf_text(&text, listed > DOSSIER_MAX_LISTED ? " and more; see kvseal usage." : ".");
    return dossier_take(d, &text);
}

void about_sharing(const inquiry *q, const json_t *described, const json_t *users, dossier *d) {
    const model_settings *model = about_model_named(q, jtree_text(described, "name"));
    json_auto_t *orgs = json_object();
    find_orgs(q, model, described, users, orgs, d);
    if (q->org.len) {
        bool reserved = about_reservation(model, q->org);
        DOSSIER_ADD(d, "tenancy", "Tenancy", BASIS_CONFIGURED, reserved ? "reserved" : "shared",
                    reserved ? "This org has replicas of its own for this model."
                             : "The same engine serves any org whose policy allows this model.");
        json_object_deln(orgs, (const char *)q->org.ptr, q->org.len);
    }
    for (size_t i = 0; !q->org.len && i < model->reserved_count; i++)
        DOSSIER_ADD(d, "tenancy", "Tenancy", BASIS_CONFIGURED, "reserved",
                    "This org has replicas of its own for this model.", model->reserved[i].org);
    const char *noun = q->org.len ? "other org" : "org";
    DOSSIER_ADD(d, "engine_shared_with", "Who shares the engine", BASIS_MEASURED,
                dossier_count(d, json_object_size(orgs), noun),
                list_orgs(d, q->org.len ? NULL : orgs));
    DOSSIER_ADD(d, "gpu_shared_with", "Who else shares the GPU", BASIS_UNKNOWN,
                .detail = "Those who share the engine share its hardware. kvseal does not see "
                          "what that is, or what else runs on it.");
    if (model->engine != ENGINE_LLAMA_SERVER)
        DOSSIER_ADD(d, "direct_access", "Access that bypasses kvseal", BASIS_UNKNOWN,
                    .detail = "kvseal cannot see who else can reach the engine. A firewall must "
                              "keep tenants from it.");
}
