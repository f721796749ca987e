/* From a caller's names to slots and pins, creating what is missing. */
#include "keys/keyring_state.h"
#include "keys/recent.h"

lineage keyring_lineage(const keyring *k, const scope_path *path) {
    lineage line = {0};
    for (size_t level = 0; level < SCOPE_LEVELS; level++)
        line.names[level] = slots_name(&k->slots, path->names[level]);
    return line;
}

void keyring_resolve(const keyring *k, lineage *line, const opaque_id *user_id) {
    slot *parent = NULL;
    for (size_t level = 0; level < SCOPE_SESSION; level++) {
        if (level == SCOPE_USER && user_id && !line->names[level].text.len)
            parent = slots_find_user(&k->slots, parent, user_id);
        else
            parent = slots_find(&k->slots, parent, SLOT_ORG + level, line->names[level]);
        if (!(line->scopes[level] = parent))
            return;
    }
}

static kvs_status check_names(const scope_path *path, size_t required) {
    for (size_t level = 0; level < SCOPE_LEVELS; level++)
        if (level < required || path->names[level].len)
            TRY(scope_check_name(level, path->names[level]));
    return KVS_OK;
}

static kvs_status create_scope(keyring *k, lineage *line, scope_level level, const opaque_id *id) {
    if (line->scopes[level])
        return KVS_OK;
    return slots_create(&k->slots, level ? line->scopes[level - 1] : NULL, SLOT_ORG + level,
                        line->names[level], id, &line->scopes[level]);
}

static bool is_full(const keyring *k, const lineage *line, scope_level level) {
    const cache_settings *c = &k->options.cache;
    if (level == SCOPE_ORG)
        return c->max_orgs && k->slots.orgs >= c->max_orgs;
    if (level == SCOPE_PROJECT)
        return c->max_projects && line->scopes[SCOPE_ORG]->projects >= c->max_projects;
    return c->max_scopes && line->scopes[SCOPE_PROJECT]->scopes >= c->max_scopes;
}

/* Whether a request may add a scope at that level. */
static kvs_status check_quota(keyring *k, const lineage *line, scope_level level) {
    static const char *const alerts[SCOPE_LEVELS] = {
        "requests of new orgs run uncached; erase unused orgs, or raise cache.max_orgs",
        "requests of an org's new projects run uncached; erase unused projects, or raise "
        "cache.max_projects",
        "requests of a project's new users run uncached; erase unused users, or raise "
        "cache.max_scopes",
        "requests of a project's new sessions run uncached; shorten its retention, or raise "
        "cache.max_scopes"};
    if (!is_full(k, line, level))
        return KVS_OK;
    if (!(k->quotas_alerted & 1U << level))
        keyring_emit(k, &(keyring_event){"keys-over-quota", .alert = alerts[level]});
    k->quotas_alerted |= 1U << level;
    return KVS_BUSY;
}

/* In a fleet, a slot that cannot be committed would be one that no other node can erase. */
static kvs_status check_writable(const keyring *k) {
    return k->member && k->pins.failing ? KVS_UNAVAILABLE : KVS_OK;
}

/* A failure means that the request runs uncached. */
static kvs_status find_generation(keyring *k, lineage *line, const caller *who, scope_level reuse,
                                  uint64_t now_ms, slot **out) {
    if (k->lost || !pin_set_has_lease(&k->pins))
        return KVS_UNAVAILABLE;
    keyring_resolve(k, line, &who->user_id);
    for (scope_level level = SCOPE_ORG; level < SCOPE_SESSION; level++) {
        if (line->scopes[level])
            continue;
        TRY(check_writable(k));
        if (k->pins.credentials_stale)
            return KVS_CONFLICT;
        TRY(check_quota(k, line, level));
        TRY(create_scope(k, line, level, line->names[level].text.len ? NULL : &who->user_id));
    }
    bool per_session = reuse == SCOPE_SESSION;
    slot_name name = per_session ? line->names[SCOPE_SESSION] : (slot_name){0};
    if (reuse == SCOPE_REQUEST || (per_session && !name.text.len))
        return KVS_NOT_FOUND;
    slot *owner = line->scopes[per_session ? SCOPE_USER : reuse];
    if ((*out = slots_find(&k->slots, owner, SLOT_GENERATION, name)))
        return KVS_OK;
    TRY(check_writable(k));
    if (per_session)
        TRY(check_quota(k, line, SCOPE_SESSION));
    TRY(slots_create(&k->slots, owner, SLOT_GENERATION, name, NULL, out));
    (*out)->born_ms = now_ms;
    atomic_store_explicit(&(*out)->used_ms, now_ms, memory_order_relaxed);
    return KVS_OK;
}

/* Without this record, nobody could tell after a restart that the org's generation holds state of a
 * project which no longer shares. */
static kvs_status find_share(keyring *k, slot *project, const slot *generation, slot **out) {
    slot_name name = slots_name(&k->slots, SLICE_OF(generation->id));
    if ((*out = slots_find(&k->slots, project, SLOT_SHARE, name)))
        return KVS_OK;
    TRY(check_writable(k));
    return slots_create(&k->slots, project, SLOT_SHARE, name, NULL, out);
}

/* In a fleet any node may judge it idle, so a use is saved now rather than by the next sweep. An
 * org's generation answers to the retention of other projects too. */
static void note_use(keyring *k, slot *generation, const keyring_rule *rule, uint64_t now_ms) {
    if (!k->member) {
        atomic_store_explicit(&generation->used_ms, now_ms, memory_order_relaxed);
        return;
    }
    if (generation->used_ms < now_ms)
        generation->used_ms = now_ms;
    bool is_orgs = generation->parent->kind == SLOT_ORG && k->options.rules;
    uint64_t retention_ms = is_orgs ? k->options.rules->shortest_ms : rule->retention_ms;
    if (generation->change <= k->pins.durable && sweep_use_is_unsaved(generation, retention_ms)) {
        slots_mark_dirty(&k->slots, generation->index / SLOTS_PER_LEAF);
        pthread_cond_signal(&k->wake);
    }
}

/* Lets queues be fair to a scope that has no slot. It lasts as long as the process. */
static opaque_id stand_in_id(const keyring *k, const lineage *line, scope_level level) {
    hasher h;
    mac_start(k->slots.tag_key, &h);
    for (size_t i = 0; i <= level; i++)
        hash_add_field(&h, line->names[i].text);
    digest mac = mac_finish(k->slots.tag_key, &h);
    opaque_id id;
    memcpy(&id, &mac, sizeof id);
    return id;
}

static void set_identity(const keyring *k, pin *p, const lineage *line, const caller *who) {
    const slot *org = line->scopes[SCOPE_ORG], *user = line->scopes[SCOPE_USER];
    for (size_t level = 0; level < SCOPE_LEVELS; level++)
        p->tags[level] = line->names[level].tag;
    p->org = org ? org->id : stand_in_id(k, line, SCOPE_ORG);
    if (user)
        p->user = user->id;
    else
        p->user = p->tags[SCOPE_USER] ? stand_in_id(k, line, SCOPE_USER) : who->user_id;
}

static opaque_id derive_pseudonym(const slot *user, slice session) {
    secret_key key;
    slot_key(user, &key);
    opaque_id pseudonym = slot_pseudonym(&key, session);
    explicit_bzero(&key, sizeof key);
    return pseudonym;
}

static void set_keys(const keyring *k, pin *p, const lineage *line, const slot *generation) {
    const slot *user = line->scopes[SCOPE_USER];
    if (k->member && line->names[SCOPE_SESSION].text.len)
        p->session = derive_pseudonym(user, line->names[SCOPE_SESSION].text);
    if (!generation) {
        p->pseudonym = derive_pseudonym(user, (slice){0});
        return;
    }
    const recent_entry *derived = recent_derive(k->slots.recent, user, generation);
    p->pseudonym = derived->pseudonym;
    mac_key_init(&p->key, SLICE_OF(derived->key));
    p->generation = generation->id;
    p->stores = true;
    /* Even in a shared generation the user must be on record first, to be erasable. */
    p->changes[0] = user->change;
    p->changes[1] = generation->change;
}

kvs_status keyring_pin(keyring *k, const caller *who, scope_level widest, pin **out) {
    TRY(check_names(&who->path, opaque_id_is_set(&who->user_id) ? 2 : 3));
    lineage line = keyring_lineage(k, &who->path);
    uint64_t now_ms = k->options.now_ms();
    pin *p;
    TRY(pin_new(&p));

    LOCKED(&k->mutex);
    uint64_t changes = k->slots.changes;
    const slice *names = who->path.names;
    keyring_rule rule = keyring_rule_of(k, names[SCOPE_ORG], names[SCOPE_PROJECT]);
    scope_level reuse = rule.reuse < widest ? widest : rule.reuse;
    if (k->outage.status != KVS_OK)
        reuse = SCOPE_REQUEST;
    slot *generation = NULL, *share = NULL;
    kvs_status found = find_generation(k, &line, who, reuse, now_ms, &generation);
    p->early = found == KVS_CONFLICT;
    if (found == KVS_OK && (reuse != SCOPE_ORG || find_share(k, line.scopes[SCOPE_PROJECT],
                                                             generation, &share) == KVS_OK)) {
        note_use(k, generation, &rule, now_ms);
    } else {
        generation = NULL;
        pin_randomize(p);
    }
    p->allocated = generation && generation->change > changes;
    set_identity(k, p, &line, who);
    if (line.scopes[SCOPE_USER])
        set_keys(k, p, &line, generation);
    else
        p->pseudonym = p->generation; /* with no identity to erase, link it to nothing */
    if (share)
        p->changes[2] = share->change;
    pin_set_add(&k->pins, p);
    if (k->slots.changes != changes)
        pthread_cond_signal(&k->wake);
    *out = p;
    return KVS_OK;
}

static kvs_status create_path(keyring *k, const scope_path *path, size_t depth, opaque_id *id) {
    lineage line = keyring_lineage(k, path);
    LOCKED(&k->mutex);
    keyring_resolve(k, &line, NULL);
    for (size_t level = 0; level < depth; level++) {
        TRY(create_scope(k, &line, level, NULL));
        *id = line.scopes[level]->id;
    }
    return KVS_OK;
}

kvs_status keyring_create(keyring *k, const scope_path *path, opaque_id *id) {
    size_t depth = scope_depth(path);
    if (depth > SCOPE_SESSION)
        return FAIL(KVS_INVALID, "a session cannot be created; it appears when a request names it");
    TRY(check_names(path, 1));
    WRITING(k);
    TRY(keyring_require_tree(k));
    TRY(create_path(k, path, depth, id));
    return keyring_commit(k);
}

bool keyring_user_name(keyring *k, const scope_path *path, const opaque_id *user_id, buf *out) {
    lineage line = keyring_lineage(k, &(scope_path){{path->names[0], path->names[1]}});
    LOCKED(&k->mutex);
    keyring_resolve(k, &line, user_id);
    const slot *user = line.scopes[SCOPE_USER];
    if (user)
        buf_add(out, slot_text(user));
    return user && user->name_length;
}
