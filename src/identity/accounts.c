#include "identity/accounts.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "crypto/random.h"
#include "db/usage_rows.h"

enum { CHAINS = 1 << 16 };

typedef struct named_account {
    account account;
    struct named_account *next;
    digest name; /* of the org and project, under the seed */
    uint8_t text[];
} named_account;

struct accounts {
    opaque_id seed; /* tenants choose the names */
    size_t most;
    _Atomic size_t counts[2]; /* of orgs and of projects */
    _Atomic size_t nodes;
    account *_Atomic shared;
    named_account *_Atomic chains[CHAINS];
};

static digest name_of(const accounts *all, slice org, slice project) {
    hasher h;
    hash_start(&h);
    hash_add(&h, SLICE_OF(all->seed));
    hash_add_field(&h, org);
    hash_add(&h, project);
    return hash_finish(&h);
}

static account *search(named_account *it, const digest *name) {
    while (it && memcmp(&it->name, name, sizeof *name) != 0)
        it = it->next;
    return it ? &it->account : NULL;
}

static bool has_limit(const policy *rules, policy_origin at_least) {
    for (rule_id id = 0; id < RULE_COUNT; id++)
        if (rule_kind_of(id) == RULE_LIMIT && rules->rules[id].origin >= at_least &&
            policy_value(rules, id)->number != RULE_UNLIMITED)
            return true;
    return false;
}

static named_account *make(const digest *name, slice org, slice project) {
    named_account *made = calloc(1, sizeof *made + org.len + project.len);
    if (!made)
        return NULL;
    made->name = *name;
    made->account.org = slice_make(memcpy(made->text, org.ptr, org.len), org.len);
    if (project.len)
        made->account.project =
            slice_make(memcpy(made->text + org.len, project.ptr, project.len), project.len);
    return made;
}

static kvs_status find(accounts *all, slice org, slice project, const policy *rules,
                       account **out) {
    digest name = name_of(all, org, project);
    named_account *_Atomic *chain = &all->chains[digest_u64(&name) % CHAINS];
    named_account *head = *chain;
    if ((*out = search(head, &name)))
        return KVS_OK;
    _Atomic size_t *count = &all->counts[project.len > 0];
    if (*count >= all->most && !has_limit(rules, FROM_ORG)) {
        if (!has_limit(rules, FROM_SETTINGS))
            return KVS_OK;
        return FAIL(KVS_UNAVAILABLE,
                    "the default limits are being counted for %zu orgs, which is the most; the "
                    "operator can give this org a limit of its own",
                    all->most);
    }
    named_account *added = make(&name, org, project);
    if (!added)
        return FAIL_NO_MEMORY();
    do {
        added->next = head;
        if (atomic_compare_exchange_strong(chain, &head, added)) {
            (*count)++;
            *out = &added->account;
            return KVS_OK;
        }
    } while (!(*out = search(head, &name)));
    free(added);
    return KVS_OK;
}

kvs_status accounts_find(accounts *all, slice org, slice project, const policy *rules,
                         account **out) {
    TRY(find(all, org, project, rules, out));
    account *a = *out;
    if (!all->nodes || !a || a->shared || !has_limit(rules, FROM_SETTINGS) ||
        atomic_exchange(&a->shared, true))
        return KVS_OK;
    for (a->next_shared = all->shared;
         !atomic_compare_exchange_weak(&all->shared, &a->next_shared, a);)
        ;
    return KVS_OK;
}

void accounts_set_nodes(accounts *all, size_t nodes) {
    all->nodes = nodes;
}

size_t accounts_nodes(const accounts *all) {
    return all->nodes;
}

account *accounts_shared(const accounts *all) {
    return all->shared;
}

typedef struct {
    accounts *all;
    const policy_snapshot *rules;
    uint64_t period;
    bool daily;
} loading;

static kvs_status take_spent(void *context, const usage_row *row) {
    const loading *l = context;
    policy_pair rules = policy_find(l->rules, row->org, row->project);
    account *a;
    kvs_status status = accounts_find(l->all, row->org, row->project,
                                      row->project.len ? rules.project : rules.org, &a);
    if (!a) /* with no room now, there will be none for its requests either */
        return status == KVS_UNAVAILABLE ? KVS_OK : status;
    period_total_raise(l->daily ? &a->day : &a->month, l->period,
                       row->counts[USAGE_PROMPT] + row->counts[USAGE_COMPLETION]);
    return KVS_OK;
}

static kvs_status load(db *d, loading *l, uint64_t end) {
    usage_filter filter = {.days = {l->period, end}, .groups = 1U << BY_ORG};
    TRY(usage_rows_sum(d, &filter, take_spent, l));
    filter.groups |= 1U << BY_PROJECT;
    return usage_rows_sum(d, &filter, take_spent, l);
}

kvs_status accounts_catch_up(accounts *all, db *d, const policy_snapshot *rules, uint64_t today) {
    day_range month = calendar_month_of(today);
    TRY(load(d, &(loading){all, rules, today, .daily = true}, month.end));
    return load(d, &(loading){all, rules, month.first}, month.end);
}

kvs_status accounts_open(db *d, const policy_snapshot *rules, uint64_t today, size_t most,
                         accounts **out) {
    OWNED(accounts) all = calloc(1, sizeof *all);
    if (!all)
        return FAIL_NO_MEMORY();
    random_fill(SPAN_OF(all->seed));
    all->most = most;
    TRY(accounts_catch_up(all, d, rules, today));
    *out = TAKE(all);
    return KVS_OK;
}

void accounts_free(accounts *all) {
    for (size_t i = 0; all && i < CHAINS; i++) {
        for (named_account *it = all->chains[i], *next; it; it = next) {
            next = it->next;
            free(it);
        }
    }
    free(all);
}
