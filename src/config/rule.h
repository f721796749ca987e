/* The rules that a policy is made of: their names, their values, and which of two values is the
 * tighter. The settings file, the commands and the database share one text form. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/cidr.h"
#include "config/arena.h"
#include "config/text_list.h"

/* X(id, name, kind, help). Rules are stored by name. RULES_OF_CACHE have their defaults in the
 * `cache` section. */
#define RULES_OF_CACHE(X)                                                                          \
    X(RULE_REUSE, "reuse", RULE_SCOPE, "Who may reuse whose state.")                               \
    X(RULE_RETENTION, "retention", RULE_DURATION, "How long an idle cache key lasts.")             \
    X(RULE_MAX_AGE, "max_age", RULE_DURATION, "How long a cache key lasts at most.")               \
    X(RULE_RESPONSES, "responses", RULE_CHOICE, "The response cache: `off`, `exact` or `semantic`.")
#define RULES_OF_ACCESS(X)                                                                         \
    X(RULE_MODELS, "models", RULE_NAMES, "The models that may be used, or `all` or `none`.")       \
    X(RULE_NETWORKS, "networks", RULE_RANGES,                                                      \
      "The CIDR ranges that requests may come from, or `all` or `none`.")                          \
    X(RULE_MEDIA_HOSTS, "media_hosts", RULE_HOSTS,                                                 \
      "Each HOST or HOST:PORT that an engine may fetch media from, or `none`.")                    \
    X(RULE_SHARING, "sharing", RULE_CHOICE,                                                        \
      "Whether checked prefixes are shared within the org: `off` or `selective`.")                 \
    X(RULE_REQUESTS_PER_MINUTE, "requests_per_minute", RULE_LIMIT,                                 \
      "Requests a minute, or `unlimited`.")                                                        \
    X(RULE_TOKENS_PER_MINUTE, "tokens_per_minute", RULE_LIMIT,                                     \
      "Prompt and completion tokens a minute, or `unlimited`.")                                    \
    X(RULE_CONCURRENCY, "concurrency", RULE_LIMIT, "Requests at once, or `unlimited`.")            \
    X(RULE_TOKENS_PER_DAY, "tokens_per_day", RULE_LIMIT,                                           \
      "The budget of tokens for a day in UTC, or `unlimited`.")                                    \
    X(RULE_TOKENS_PER_MONTH, "tokens_per_month", RULE_LIMIT,                                       \
      "The budget of tokens for a calendar month in UTC, or `unlimited`.")
/* The operator's estimates, which bind no request. */
#define RULES_OF_RISK(X)                                                                           \
    X(RULE_VALUE_AT_RISK, "value_at_risk", RULE_AMOUNT,                                            \
      "What a project's prompts are worth to an attacker, in any unit.")                           \
    X(RULE_LEAK_LOSS, "leak_loss", RULE_AMOUNT,                                                    \
      "What one leak costs, in prompt tokens; 0 if unknown.")                                      \
    X(RULE_DETECTION_RATE, "detection_rate", RULE_SHARE,                                           \
      "The percentage of attacks that are stopped before they leak.")
#define RULES_OF_WATCH(X)                                                                          \
    X(RULE_ON_PROBING, "on_probing", RULE_CHOICE,                                                  \
      "The response to probing: `alert`, `throttle`, `narrow` or `suspend`.")                      \
    X(RULE_ON_ANOMALY, "on_anomaly", RULE_CHOICE, "The same for every other alert on a user.")     \
    X(RULE_RESPOND_FOR, "respond_for", RULE_WAIT, "How long such a response lasts, or `off`.")     \
    X(RULE_EXEMPT_KEYS, "exempt_keys", RULE_NAMES,                                                 \
      "The ids of keys that are not watched, or `all` or `none`.")                                 \
    X(RULE_TIMING_NOISE, "timing_noise", RULE_WAIT,                                                \
      "The longest random delay where reuse crosses users, or `off`.")                             \
    X(RULE_SHARED_PER_MINUTE, "shared_per_minute", RULE_QUOTA,                                     \
      "One user's requests a minute that may share state with others, or `unlimited`.")
#define RULES(X) RULES_OF_CACHE(X) RULES_OF_ACCESS(X) RULES_OF_WATCH(X) RULES_OF_RISK(X)

#define RULE_ID(id, name, kind, help) id,
typedef enum { RULES(RULE_ID) RULE_COUNT } rule_id;
#undef RULE_ID

typedef enum {
    RULE_SCOPE,
    RULE_DURATION,
    RULE_LIMIT,
    RULE_CHOICE, /* one of rule_words */
    RULE_AMOUNT,
    RULE_SHARE, /* of QUANTITY_WHOLE */
    RULE_WAIT,  /* milliseconds, or 0 for `off`; the longer is the tighter */
    RULE_QUOTA, /* a limit for each user, and so handed down */
    RULE_NAMES,
    RULE_RANGES,
    RULE_HOSTS
} rule_kind;

enum { RULE_TEXT_MAX = 8192, RULE_ITEMS_MAX = 256 };
#define RULE_LIMIT_MAX UINT64_C(10000000000000)
#define RULE_UNLIMITED UINT64_MAX

typedef struct {
    uint64_t number; /* a scope_level, milliseconds, a limit or the index of a word */
    bool all;        /* a list that holds everything */
    text_list items;
    cidr_list ranges; /* of RULE_RANGES: one for each item */
} rule_value;

const char *rule_name(rule_id id);
rule_kind rule_kind_of(rule_id id);

typedef enum { RESPONSES_OFF, RESPONSES_EXACT, RESPONSES_SEMANTIC } response_reuse;

/* The words of each RULE_CHOICE, tightest first, and then NULL. */
enum { RULE_WORDS_MAX = 6 };
extern const char *const rule_words[RULE_COUNT][RULE_WORDS_MAX];

/* Whether it is one of RULES_OF_RISK, which only an operator may set. */
static inline bool rule_is_estimate(rule_id id) {
    return rule_kind_of(id) == RULE_AMOUNT || rule_kind_of(id) == RULE_SHARE;
}

/* KVS_INVALID, listing the names, if there is no such rule. */
KVS_MUST_USE kvs_status rule_find(slice name, rule_id *out);

/* Items of a list are separated by commas. `out` points into `memory`. */
KVS_MUST_USE kvs_status rule_parse(rule_id id, slice text, arena *memory, rule_value *out);
/* What rule_parse reads back as the same value. */
void rule_format(rule_id id, const rule_value *value, buf *out);

/* Whether `value` allows nothing that `bound` does not. */
bool rule_within(rule_id id, const rule_value *value, const rule_value *bound);
/* What both allow. It points into both, and into `memory`. */
KVS_MUST_USE kvs_status rule_meet(rule_id id, const rule_value *a, const rule_value *b,
                                  arena *memory, rule_value *out);

/* Whether a value of RULE_NAMES holds that name. */
bool rule_lists(const rule_value *value, const char *name);
