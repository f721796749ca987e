#include "sharing/plot.h"

#include <stdlib.h>
#include <sys/param.h>

enum { MAX_MEMBERS = 1024 };

const char *const demotion_names[DEMOTIONS] = {"erasure", "retention", "policy", "rules",
                                               "probing", "damage",    "stop"};

static const rule_id TERMS[] = {RULE_SHARING, RULE_REUSE, RULE_RETENTION, RULE_MAX_AGE};

typedef struct {
    uint64_t terms[COUNT_OF(TERMS)];
    char project[SCOPE_NAME_MAX + 1];
} member;

static size_t member_count(const plot *p) {
    return p->members.len / sizeof(member);
}

static const member *member_at(const plot *p, size_t index) {
    return (const member *)(const void *)p->members.ptr + index;
}

kvs_status plot_new(slice org, plot **out) {
    if (!(*out = calloc(1, sizeof **out + org.len + 1)))
        return FAIL_NO_MEMORY();
    memcpy((*out)->org, org.ptr, org.len);
    return KVS_OK;
}

pin *plot_clear(plot *p) {
    buf_cleanup(&p->members);
    policy_release(TAKE(p->checked));
    p->demoted = false;
    return TAKE(p->generation);
}

void plot_free(plot *p) {
    if (p)
        pin_release(plot_clear(p));
    free(p);
}

kvs_status plot_sow(plot *p, const pin *parent, uint64_t now_ms) {
    p->born_ms = now_ms;
    p->lifetime_ms = UINT64_MAX;
    return pin_fork(parent, &p->generation);
}

/* Others' hits say nothing of whether the writer is idle, so retention runs from the start. */
kvs_status plot_admit(plot *p, const policy_snapshot *rules, slice project) {
    for (size_t i = 0; i < member_count(p); i++)
        if (slice_is(project, member_at(p, i)->project))
            return KVS_OK;
    if (member_count(p) == MAX_MEMBERS || project.len > SCOPE_NAME_MAX)
        return FAIL(KVS_BUSY, "at most %d projects of an org can promote", MAX_MEMBERS);
    const policy *own = policy_find(rules, slice_text(p->org), project).project;
    member added = {0};
    memcpy(added.project, project.ptr, project.len);
    for (size_t i = 0; i < COUNT_OF(TERMS); i++)
        added.terms[i] = policy_value(own, TERMS[i])->number;
    p->lifetime_ms = MIN(p->lifetime_ms, policy_value(own, RULE_RETENTION)->number);
    p->lifetime_ms = MIN(p->lifetime_ms, policy_value(own, RULE_MAX_AGE)->number);
    buf_add(&p->members, SLICE_OF(added));
    return buf_status(&p->members);
}

static bool terms_hold(plot *p, const policy_snapshot *rules) {
    if (p->checked == rules)
        return true;
    for (size_t at = 0; at < member_count(p); at++) {
        const member *m = member_at(p, at);
        const policy *own = policy_find(rules, slice_text(p->org), slice_text(m->project)).project;
        for (size_t i = 0; i < COUNT_OF(TERMS); i++)
            if (m->terms[i] != policy_value(own, TERMS[i])->number)
                return false;
    }
    policy_release(p->checked);
    p->checked = policy_retain((policy_snapshot *)rules);
    return true;
}

bool plot_has_lapsed(plot *p, const policy_snapshot *rules, uint64_t now_ms, demotion *cause) {
    if (!pin_alive(p->generation))
        *cause = DEMOTED_BY_ERASURE;
    else if (now_ms > p->born_ms && now_ms - p->born_ms >= p->lifetime_ms)
        *cause = DEMOTED_BY_RETENTION;
    else if (!terms_hold(p, rules))
        *cause = DEMOTED_BY_POLICY;
    else
        return false;
    return true;
}
