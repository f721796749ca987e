#include "identity/policy.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

typedef struct {
    slice org, project;
    const rule_value *set[AUTHOR_COUNT][RULE_COUNT]; /* NULL where that author set nothing */
    policy own;
    policy inherited; /* of an org: what its projects get that have no entry */
} entry;

struct policy_snapshot {
    atomic_uint references;
    const settings *settings;
    arena memory;
    rule_value defaults[RULE_COUNT];
    entry root;  /* for orgs that have no entry */
    buf entries; /* in the order of their names; a project's org comes before it */
    buf editions;
    keyring_rules keyring_rules;
};

/* How often an org's policy has changed. Kept in the order of the orgs' names. */
typedef struct {
    slice org;
    uint64_t changes;
} edition;

static const rule_value NO_LIMIT = {RULE_UNLIMITED};

static size_t entry_count(const policy_snapshot *p) {
    return p->entries.len / sizeof(entry);
}

static entry *entry_at(const policy_snapshot *p, size_t index) {
    return (entry *)(void *)p->entries.ptr + index;
}

static int compare_names(slice a, slice b) {
    int order = a.len && b.len ? memcmp(a.ptr, b.ptr, MIN(a.len, b.len)) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

static int compare_scope(const void *key, const void *element) {
    const slice *names = key;
    const entry *e = element;
    int order = compare_names(names[0], e->org);
    return order ? order : compare_names(names[1], e->project);
}

static const entry *find_entry(const policy_snapshot *p, slice org, slice project) {
    if (!p->entries.len)
        return NULL;
    return bsearch((slice[]){org, project}, p->entries.ptr, entry_count(p), sizeof(entry),
                   compare_scope);
}

policy_pair policy_find(const policy_snapshot *p, slice org, slice project) {
    const entry *of_org = find_entry(p, org, (slice){0});
    const entry *of_project = of_org && project.len ? find_entry(p, org, project) : NULL;
    if (!of_org)
        of_org = &p->root;
    return (policy_pair){&of_org->own, of_project ? &of_project->own : &of_org->inherited};
}

/* Makes that scope's entry the last, if it is not. */
static kvs_status reach_entry(policy_snapshot *p, slice org, slice project) {
    slice names[] = {org, project};
    size_t count = entry_count(p);
    if (count && compare_scope(names, entry_at(p, count - 1)) <= 0)
        return KVS_OK;
    entry added = {slice_make(arena_text(&p->memory, org), org.len),
                   slice_make(arena_text(&p->memory, project), project.len)};
    if (!added.org.ptr || !added.project.ptr)
        return FAIL_NO_MEMORY();
    buf_add(&p->entries, SLICE_OF(added));
    return buf_status(&p->entries);
}

/* A rule that this kvseal cannot read might be a restriction, so it is never skipped. */
static kvs_status take_row(void *context, const policy_row *row) {
    policy_snapshot *p = context;
    TRY(reach_entry(p, row->org, (slice){0}));
    TRY(reach_entry(p, row->org, row->project));
    rule_id id;
    rule_value *value = arena_alloc(&p->memory, sizeof *value);
    if (!value)
        return FAIL_NO_MEMORY();
    TRY_IN(rule_find(row->name, &id), "cannot read the stored policy");
    TRY_IN(rule_parse(id, row->value, &p->memory, value), "cannot read the stored policy");
    entry_at(p, entry_count(p) - 1)->set[row->author][id] = value;
    return KVS_OK;
}

static kvs_status take_edition(void *context, slice org, uint64_t changes) {
    policy_snapshot *p = context;
    edition added = {slice_make(arena_text(&p->memory, org), org.len), changes};
    buf_add(&p->editions, SLICE_OF(added));
    return added.org.ptr ? buf_status(&p->editions) : FAIL_NO_MEMORY();
}

static int compare_edition(const void *org, const void *element) {
    return compare_names(*(const slice *)org, ((const edition *)element)->org);
}

digest policy_digest(const policy_snapshot *p, slice org, const policy *rules) {
    size_t count = p->editions.len / sizeof(edition);
    const edition *found =
        count ? bsearch(&org, p->editions.ptr, count, sizeof(edition), compare_edition) : NULL;
    char room[1024];
    SCOPED(buf) text = BUF_ON(room);
    buf_u64(&text, found ? found->changes : 0);
    for (rule_id id = 0; id < RULE_COUNT; id++) {
        rule_format(id, policy_value(rules, id), &text);
        buf_u8(&text, '\n');
    }
    return hash_of(buf_slice(&text));
}

/* The nearest value that `author` set, with a NULL value if there is none. `project` is NULL for
 * the org itself. */
static policy_rule nearest(const policy_snapshot *p, const entry *org, const entry *project,
                           policy_author author, rule_id id) {
    bool by_operator = author == AUTHOR_OPERATOR;
    if (project && project->set[author][id])
        return (policy_rule){project->set[author][id], NULL, FROM_PROJECT, author};
    if (project && rule_kind_of(id) == RULE_LIMIT)
        return (policy_rule){by_operator ? &NO_LIMIT : NULL, NULL, FROM_SETTINGS, author};
    if (org->set[author][id])
        return (policy_rule){org->set[author][id], NULL, FROM_ORG, author};
    return (policy_rule){by_operator ? &p->defaults[id] : NULL, NULL, FROM_SETTINGS, author};
}

static kvs_status resolve(policy_snapshot *p, const entry *org, const entry *project, policy *out) {
    for (rule_id id = 0; id < RULE_COUNT; id++) {
        policy_rule *rule = &out->rules[id],
                    admins = nearest(p, org, project, AUTHOR_ORG_ADMIN, id);
        *rule = nearest(p, org, project, AUTHOR_OPERATOR, id);
        rule->operators = rule->value;
        if (!admins.value || rule_within(id, rule->value, admins.value))
            continue;
        rule_value *both = arena_alloc(&p->memory, sizeof *both);
        if (!both)
            return FAIL_NO_MEMORY();
        TRY(rule_meet(id, admins.value, rule->value, &p->memory, both));
        *rule = (policy_rule){both, rule->operators, admins.origin, admins.author};
    }
    uint64_t *shortest = &p->keyring_rules.shortest_ms;
    *shortest = MIN(*shortest, policy_value(out, RULE_RETENTION)->number);
    *shortest = MIN(*shortest, policy_value(out, RULE_MAX_AGE)->number);
    return KVS_OK;
}

static kvs_status resolve_org(policy_snapshot *p, entry *org) {
    static const entry blank;
    TRY(resolve(p, org, NULL, &org->own));
    return resolve(p, org, &blank, &org->inherited);
}

static kvs_status resolve_all(policy_snapshot *p) {
    entry *org = &p->root;
    TRY(resolve_org(p, org));
    for (size_t i = 0; i < entry_count(p); i++) {
        entry *e = entry_at(p, i);
        TRY(e->project.len ? resolve(p, org, e, &e->own) : resolve_org(p, org = e));
    }
    return KVS_OK;
}

static keyring_rule find_keyring_rule(const keyring_rules *rules, slice org, slice project) {
    const policy *found =
        policy_find(CONTAINER_OF(rules, policy_snapshot, keyring_rules), org, project).project;
    return (keyring_rule){(scope_level)policy_value(found, RULE_REUSE)->number,
                          policy_value(found, RULE_RETENTION)->number,
                          policy_value(found, RULE_MAX_AGE)->number};
}

kvs_status policy_load(db *d, const settings *s, policy_snapshot **out) {
    OWNED(policy_snapshot) p = calloc(1, sizeof *p);
    if (!p)
        return FAIL_NO_MEMORY();
    atomic_init(&p->references, 1);
    p->settings = settings_retain(s);
    p->keyring_rules = (keyring_rules){find_keyring_rule, UINT64_MAX};
    memcpy(p->defaults, s->policy, sizeof p->defaults);
    p->defaults[RULE_REUSE].number = s->cache.reuse;
    p->defaults[RULE_RETENTION].number = s->cache.retention_ms;
    p->defaults[RULE_MAX_AGE].number = s->cache.max_age_ms;
    p->defaults[RULE_RESPONSES].number = s->cache.responses;
    TRY(policy_rows_each(d, take_row, p));
    TRY(policy_rows_each_edition(d, take_edition, p));
    TRY(resolve_all(p));
    *out = TAKE(p);
    return KVS_OK;
}

policy_snapshot *policy_retain(policy_snapshot *p) {
    atomic_fetch_add_explicit(&p->references, 1, memory_order_relaxed);
    return p;
}

void policy_release(policy_snapshot *p) {
    if (!p || atomic_fetch_sub(&p->references, 1) != 1)
        return;
    settings_release(p->settings);
    arena_cleanup(&p->memory);
    buf_cleanup(&p->entries);
    buf_cleanup(&p->editions);
    free(p);
}

bool policy_is_on_within(const policy_snapshot *p, slice org, rule_id id) {
    for (size_t i = 0; i < entry_count(p); i++)
        if (slice_equal(org, entry_at(p, i)->org) && policy_value(&entry_at(p, i)->own, id)->number)
            return true;
    return policy_value(policy_find(p, org, (slice){0}).org, id)->number;
}

const settings *policy_settings(const policy_snapshot *p) {
    return p->settings;
}

const keyring_rules *policy_keyring_rules(const policy_snapshot *p) {
    return &p->keyring_rules;
}

size_t policy_count(const policy_snapshot *p, slice org) {
    size_t count = 0;
    for (size_t i = 0; i < entry_count(p); i++)
        count += !org.len || slice_equal(org, entry_at(p, i)->org);
    return count;
}

bool policy_scope_at(const policy_snapshot *p, size_t index, scope_path *out) {
    if (index >= entry_count(p))
        return false;
    *out = (scope_path){{entry_at(p, index)->org, entry_at(p, index)->project}};
    return true;
}
