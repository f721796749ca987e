#include "identity/limits.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/calendar.h"
#include "base/clock.h"

enum { LEVELS = 2, MS_NS = 1000000, SECOND_NS = 1000 * MS_NS };

/* Nobody knows when a running request will end. */
enum { UNTIL_ONE_ENDS_NS = SECOND_NS };

limits_time limits_now(void) {
    return (limits_time){clock_us() * 1000, clock_wall_ms()};
}

static uint64_t limit_of(policy_pair rules, scope_level level, rule_id id) {
    return policy_value(level == SCOPE_ORG ? rules.org : rules.project, id)->number;
}

/* One attempt to pass, and the longest wait that it has met. */
typedef struct {
    limits_pass *pass;
    policy_pair rules;
    limits_time now;
    uint64_t wait_ns;
    scope_level level;
    rule_id rule;
} attempt;

static void note(attempt *t, scope_level level, rule_id id, uint64_t wait_ns) {
    if (wait_ns <= t->wait_ns)
        return;
    t->wait_ns = wait_ns;
    t->level = level;
    t->rule = id;
}

static uint64_t supposed(const attempt *t, int64_t untold) {
    return untold > 0 ? (uint64_t)untold * t->pass->others : 0;
}

static void check_budget(attempt *t, scope_level level, rule_id id, uint64_t reserved) {
    uint64_t limit = limit_of(t->rules, level, id), today = t->now.wall_ms / CALENDAR_DAY_MS;
    if (limit == RULE_UNLIMITED)
        return;
    const account *a = t->pass->accounts[level];
    bool daily = id == RULE_TOKENS_PER_DAY;
    day_range period = daily ? (day_range){today, today + 1} : calendar_month_of(today);
    uint64_t spent = period_total_get(daily ? &a->day : &a->month, period.first);
    uint64_t elsewhere = (uint64_t)a->elsewhere.reserved +
                         supposed(t, a->untold.spent + (int64_t)reserved - a->told.reserved);
    if (spent >= limit)
        note(t, level, id, (period.end * CALENDAR_DAY_MS - t->now.wall_ms) * MS_NS);
    else if (spent + reserved + elsewhere >= limit)
        note(t, level, id, UNTIL_ONE_ENDS_NS);
}

static void check_budgets(attempt *t, scope_level level, uint64_t reserved) {
    check_budget(t, level, RULE_TOKENS_PER_DAY, reserved);
    check_budget(t, level, RULE_TOKENS_PER_MONTH, reserved);
}

/* Running requests may give back all the tokens that they have reserved, at any moment. One large
 * max_tokens must not send everyone else away for hours. */
static uint64_t least_wait_ns(const attempt *t, scope_level level, rule_id id, const bucket *b) {
    const account *a = t->pass->accounts[level];
    uint64_t reserved =
        id == RULE_TOKENS_PER_MINUTE ? a->reserved + (uint64_t)a->elsewhere.reserved : 0;
    uint64_t at_most = bucket_wait_ns(b, 0, t->now.steady_ns);
    return MAX(bucket_wait_ns(b, reserved, t->now.steady_ns), MIN(at_most, UNTIL_ONE_ENDS_NS));
}

static _Atomic int64_t *untold_of(const attempt *t, scope_level level, rule_id id) {
    account *a = t->pass->accounts[level];
    return id == RULE_TOKENS_PER_MINUTE ? &a->untold.tokens : &a->untold.requests;
}

static bool has_share(const attempt *t, scope_level level, rule_id id, const bucket *b) {
    uint64_t units = supposed(t, *untold_of(t, level, id));
    return !units || bucket_has_spare(b, units, t->now.steady_ns);
}

static void check_rate(attempt *t, scope_level level, rule_id id, bucket *b) {
    uint64_t limit = limit_of(t->rules, level, id);
    bucket_set_rate(b, limit == RULE_UNLIMITED ? 0 : limit, t->now.steady_ns);
    note(t, level, id, least_wait_ns(t, level, id, b));
}

static bool take_rate(attempt *t, scope_level level, rule_id id, bucket *b, uint64_t units) {
    if (has_share(t, level, id, b) && bucket_take(b, units, t->now.steady_ns)) {
        if (t->pass->shared[level])
            *untold_of(t, level, id) += (int64_t)units;
        return true;
    }
    note(t, level, id, MAX(least_wait_ns(t, level, id, b), 1));
    return false;
}

static void check_places(attempt *t, scope_level level, uint64_t running) {
    const account *a = t->pass->accounts[level];
    uint64_t elsewhere =
        (uint64_t)a->elsewhere.running + supposed(t, (int64_t)running - a->told.running);
    if (running + elsewhere >= limit_of(t->rules, level, RULE_CONCURRENCY))
        note(t, level, RULE_CONCURRENCY, UNTIL_ONE_ENDS_NS);
}

/* Looks at every limit before any is drawn on, so that Retry-After speaks for them all. */
static void survey(attempt *t, scope_level level) {
    account *a = t->pass->accounts[level];
    check_rate(t, level, RULE_REQUESTS_PER_MINUTE, &a->requests);
    check_rate(t, level, RULE_TOKENS_PER_MINUTE, &a->tokens);
    check_budgets(t, level, a->reserved);
    check_places(t, level, a->running);
}

static void enter(attempt *t, scope_level level) {
    account *a = t->pass->accounts[level];
    t->pass->shared[level] = a->shared;
    if (!take_rate(t, level, RULE_REQUESTS_PER_MINUTE, &a->requests, 1))
        return;
    t->pass->entered[level] = true;
    check_places(t, level, a->running++);
}

/* Whoever adds to `reserved` sees all that came before, so of a burst only one can overshoot. */
static void reserve(attempt *t, scope_level level, uint64_t tokens) {
    account *a = t->pass->accounts[level];
    if (!take_rate(t, level, RULE_TOKENS_PER_MINUTE, &a->tokens, tokens)) {
        check_budgets(t, level, a->reserved);
        return;
    }
    t->pass->reserved[level] = tokens;
    check_budgets(t, level, atomic_fetch_add(&a->reserved, tokens));
}

static kvs_status conclude(const attempt *t, limits_breach *breach) {
    if (!t->wait_ns)
        return KVS_OK;
    for (size_t level = 0; level < LEVELS; level++) {
        if (!t->pass->entered[level])
            continue;
        bucket_settle(&t->pass->accounts[level]->requests, 1, 0, t->now.steady_ns);
        t->pass->accounts[level]->untold.requests -= t->pass->shared[level];
    }
    limits_leave(t->pass, 0, t->now);
    *breach = (limits_breach){t->rule, (t->wait_ns + SECOND_NS - 1) / SECOND_NS};
    return FAIL(KVS_BUSY,
                "the %s has reached its limit %s of %" PRIu64 "; try again in %" PRIu64 " s",
                scope_level_name(t->level), rule_name(t->rule),
                limit_of(t->rules, t->level, t->rule), breach->retry_after_s);
}

kvs_status limits_enter(accounts *all, const scope_path *scope, policy_pair rules, limits_time now,
                        limits_pass *pass, limits_breach *breach) {
    slice org = scope->names[SCOPE_ORG];
    TRY(accounts_find(all, org, (slice){0}, rules.org, &pass->accounts[SCOPE_ORG]));
    TRY(accounts_find(all, org, scope->names[SCOPE_PROJECT], rules.project,
                      &pass->accounts[SCOPE_PROJECT]));
    size_t nodes = accounts_nodes(all);
    pass->others = nodes ? nodes - 1 : 0;
    attempt t = {pass, rules, now};
    for (scope_level level = 0; level <= SCOPE_PROJECT; level++)
        if (pass->accounts[level])
            survey(&t, level);
    for (scope_level level = 0; level <= SCOPE_PROJECT && !t.wait_ns; level++)
        if (pass->accounts[level])
            enter(&t, level);
    return conclude(&t, breach);
}

kvs_status limits_reserve(limits_pass *pass, policy_pair rules, uint64_t tokens, limits_time now,
                          limits_breach *breach) {
    attempt t = {pass, rules, now};
    for (scope_level level = 0; level <= SCOPE_PROJECT; level++)
        if (pass->entered[level])
            reserve(&t, level, tokens);
    return conclude(&t, breach);
}

void limits_leave(limits_pass *pass, uint64_t tokens, limits_time now) {
    uint64_t today = now.wall_ms / CALENDAR_DAY_MS, month = calendar_month_of(today).first;
    for (size_t level = 0; level < LEVELS; level++) {
        account *a = pass->accounts[level];
        if (!pass->entered[level])
            continue;
        /* Spent before it is unreserved, so that nobody sees it as neither. */
        period_total_add(&a->day, today, tokens);
        period_total_add(&a->month, month, tokens);
        bucket_settle(&a->tokens, pass->reserved[level], tokens, now.steady_ns);
        if (pass->shared[level]) {
            a->untold.spent += (int64_t)tokens;
            a->untold.tokens += (int64_t)tokens - (int64_t)pass->reserved[level];
        }
        a->reserved -= pass->reserved[level];
        a->running--;
    }
    *pass = (limits_pass){0};
}
