#include "identity/tidings.h"

#include <stdatomic.h>

#include "base/calendar.h"

enum { VERSION = 1 };

/* Far above any real count. It keeps a damaged row from overflowing the sums. */
#define MOST (INT64_C(1) << 48)

static void write_entry(buf *out, const account *a, bool spending) {
    const account_news *n = &a->telling;
    const int64_t numbers[] = {n->requests, n->tokens, spending ? n->spent : 0, n->running,
                               n->reserved};
    buf_field(out, a->org);
    buf_field(out, a->project);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buf_u64(out, (uint64_t)numbers[i]);
}

bool tidings_read_entry(cursor *c, tidings_entry *out) {
    account_news *n = &out->news;
    int64_t *numbers[] = {&n->requests, &n->tokens, &n->spent, &n->running, &n->reserved};
    out->org = cursor_field(c);
    out->project = cursor_field(c);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        *numbers[i] = (int64_t)cursor_u64(c);
        if (*numbers[i] > MOST || *numbers[i] < -MOST)
            return false;
    }
    return !c->failed && out->org.len && out->org.len <= SCOPE_NAME_MAX &&
           out->project.len <= SCOPE_NAME_MAX && n->spent >= 0 && n->running >= 0 &&
           n->reserved >= 0;
}

kvs_status tidings_write(accounts *all, limits_time now, bool spending, buf *out, bool *changed) {
    *changed = false;
    buf_u8(out, VERSION);
    buf_u32(out, (uint32_t)(now.wall_ms / CALENDAR_DAY_MS));
    for (account *a = accounts_shared(all); a; a = a->next_shared) {
        account_news *n = &a->telling;
        /* In this order, since tokens are spent before they are unreserved. */
        n->running = (int64_t)a->running;
        n->reserved = (int64_t)a->reserved;
        n->spent = a->untold.spent;
        n->requests = a->untold.requests;
        n->tokens = a->untold.tokens;
        bool took = n->requests || n->tokens || n->spent;
        *changed |= took || n->running != a->told.running || n->reserved != a->told.reserved;
        if (took || n->running)
            write_entry(out, a, spending);
    }
    return buf_status(out);
}

void tidings_told(accounts *all) {
    for (account *a = accounts_shared(all); a; a = a->next_shared) {
        a->untold.requests -= a->telling.requests;
        a->untold.tokens -= a->telling.tokens;
        a->untold.spent -= a->telling.spent;
        a->told.running = a->telling.running;
        a->told.reserved = a->telling.reserved;
        a->telling = (account_news){0};
    }
}

static void charge(bucket *b, int64_t units, limits_time now) {
    bucket_settle(b, units < 0 ? (uint64_t)-units : 0, units > 0 ? (uint64_t)units : 0,
                  now.steady_ns);
}

void tidings_unheard(accounts *all, limits_time now) {
    int64_t others = (int64_t)accounts_nodes(all) - 1;
    for (account *a = accounts_shared(all); a; a = a->next_shared) {
        int64_t requests = a->untold.requests, tokens = a->untold.tokens;
        charge(&a->requests, requests * others, now);
        charge(&a->tokens, tokens * others, now);
        a->untold.requests -= requests;
        a->untold.tokens -= tokens;
        a->told.running = a->told.reserved = 0;
    }
}

static void charge_rate(bucket *b, const policy *rules, rule_id id, int64_t units,
                        limits_time now) {
    uint64_t limit = policy_value(rules, id)->number;
    bucket_set_rate(b, limit == RULE_UNLIMITED ? 0 : limit, now.steady_ns);
    charge(b, units, now);
}

/* What belongs to a day or month that is over counts against nothing. */
static void charge_budgets(account *a, uint64_t spent, uint64_t day, limits_time now) {
    uint64_t today = now.wall_ms / CALENDAR_DAY_MS, month = calendar_month_of(today).first;
    if (day >= today)
        period_total_add(&a->day, today, spent);
    if (day >= month)
        period_total_add(&a->month, month, spent);
}

/* Never below zero: there may have been no room for the account when they began. */
static void move_gauge(_Atomic int64_t *gauge, int64_t by) {
    int64_t moved = *gauge + by;
    *gauge = moved > 0 ? moved : 0;
}

static void take_entry(accounts *all, const policy_snapshot *snapshot, const tidings_entry *e,
                       uint64_t day, unsigned parts, limits_time now) {
    policy_pair pair = policy_find(snapshot, e->org, e->project);
    const policy *rules = e->project.len ? pair.project : pair.org;
    account *a;
    if (accounts_find(all, e->org, e->project, rules, &a) != KVS_OK || !a)
        return;
    if (parts & TIDINGS_RATES) {
        charge_rate(&a->requests, rules, RULE_REQUESTS_PER_MINUTE, e->news.requests, now);
        charge_rate(&a->tokens, rules, RULE_TOKENS_PER_MINUTE, e->news.tokens, now);
    }
    if (parts & TIDINGS_SPENT)
        charge_budgets(a, (uint64_t)e->news.spent, day, now);
    int64_t sign = parts & TIDINGS_RUNNING ? 1 : parts & TIDINGS_ENDED ? -1 : 0;
    move_gauge(&a->elsewhere.running, sign * e->news.running);
    move_gauge(&a->elsewhere.reserved, sign * e->news.reserved);
}

kvs_status tidings_check(slice tidings) {
    cursor c = {tidings};
    if (cursor_u8(&c) > VERSION)
        return FAIL(KVS_NEWER, "a newer kvseal reports its limits in a form that this one lacks");
    cursor_u32(&c);
    for (tidings_entry e; !cursor_done(&c);)
        if (!tidings_read_entry(&c, &e))
            return FAIL(KVS_INVALID, "another node's report of its limits is damaged");
    return KVS_OK;
}

kvs_status tidings_take(accounts *all, const policy_snapshot *rules, slice tidings, unsigned parts,
                        limits_time now) {
    TRY(tidings_check(tidings));
    cursor c = {slice_after(tidings, 1)};
    uint64_t day = cursor_u32(&c);
    for (tidings_entry e; c.rest.len && tidings_read_entry(&c, &e);)
        take_entry(all, rules, &e, day, parts, now);
    return KVS_OK;
}
