/* What each org and project has used of its limits. Accounts are only ever added, so any thread
 * finds or adds one without a lock. */
#pragma once

#include "identity/allowance.h"
#include "identity/policy.h"

typedef struct accounts accounts;

/* What the nodes of a fleet tell each other of an account; see tidings.h. */
typedef struct {
    int64_t requests, tokens; /* taken from the rates, less what was given back */
    int64_t spent;            /* of the budgets */
    int64_t running, reserved;
} account_news;

typedef struct account {
    bucket requests, tokens;
    _Atomic uint64_t running, reserved; /* requests in progress, and their estimated tokens */
    period_total day, month;

    /* The rest is kept only in a fleet, and only once the account has had a limit. */
    _Atomic bool shared;
    struct {
        _Atomic int64_t requests, tokens, spent;
    } untold;
    struct {
        _Atomic int64_t running, reserved;
    } told, elsewhere;
    account_news telling; /* on its way; only the thread that tells uses it */
    struct account *next_shared;
    slice org, project;
} account;

/* Of orgs, and of projects. Past it, only scopes with limits of their own get an account. */
enum { ACCOUNTS_MAX = 100000 };

/* Reads what was spent in the month of `today`. `most` is ACCOUNTS_MAX outside tests. */
KVS_MUST_USE kvs_status accounts_open(db *d, const policy_snapshot *rules, uint64_t today,
                                      size_t most, accounts **out);
void accounts_free(accounts *all);
DEFINE_OWNED(accounts, accounts_free)

/* The account of an org (with an empty project) or project whose policy is `rules`. Without room
 * for one, *out is NULL if the scope has no limit, and else this gives KVS_UNAVAILABLE. */
KVS_MUST_USE kvs_status accounts_find(accounts *all, slice org, slice project, const policy *rules,
                                      account **out);

/* Raises each budget's total to what the database has for the month of `today`. Blocks. */
KVS_MUST_USE kvs_status accounts_catch_up(accounts *all, db *d, const policy_snapshot *rules,
                                          uint64_t today);

/* How many nodes keep the same accounts, this one included. It is 0 outside a fleet. */
void accounts_set_nodes(accounts *all, size_t nodes);
size_t accounts_nodes(const accounts *all);

/* The first of those that are `shared`; `next_shared` leads to the rest. */
account *accounts_shared(const accounts *all);
