/* At each length of prompt, the cheapest gauge that shows a hit decides: the replies' counts, then
 * the engine's counters, then time. If none does, the prompt may be shorter than a block. */
#include "gateway/proof.h"

#include "gateway/sample.h"

enum {
    LEAST_WORDS = 24,
    UNKNOWN_BLOCK = 64,
    MOST_WORDS = 8192, /* hybrid models have blocks of some thousand tokens */
    GROWTH = 4,
    TEMPLATE_TOKENS = 96, /* left free for a chat template, until a reply has told its size */
    SPARE_TOKENS = 32,
    MOST_PAIRS = 6,
    TIMED_BATCH = 10,
};

typedef struct {
    const probe_target *target;
    buf *evidence;
    replica_traits traits;
    bool sampled;        /* a router spreads the probes */
    bool counts_suffice; /* its replies are exact, or it says that it caches nothing */
    size_t words;
    uint64_t prompt_tokens;
    bool counted; /* replies or counters show that nothing was reused */
} trial;

/* A probe that was sent twice, as after a lost connection, hits its own first copy. So a leak must
 * show twice, and after one showing, isolation must too. */
static kvs_status try_gauge(trial *t, pair_gauge gauge, finding *out) {
    unsigned tally[FOUND_UNCLEAR + 1] = {0};
    for (size_t i = 0; i < MOST_PAIRS; i++) {
        pair seen;
        TRY(pair_run(t->target, t->words, gauge, &seen));
        t->prompt_tokens = seen.prompt_tokens;
        *out = finding_by_reuse(&seen, gauge, t->evidence);
        tally[*out]++;
        if (*out == FOUND_NO_HIT && (gauge == BY_COUNTERS || seen.reported))
            t->counted = true;
        if (*out == FOUND_LEAK ? tally[FOUND_LEAK] > 1
                               : *out != FOUND_UNCLEAR && tally[*out] > 2 * tally[FOUND_LEAK])
            return KVS_OK;
    }
    *out = FOUND_UNCLEAR;
    return KVS_OK;
}

static kvs_status try_timing(trial *t, finding *out) {
    pair seen[FINDING_MAX_TIMED];
    *out = FOUND_UNCLEAR;
    for (size_t count = 1; count <= FINDING_MAX_TIMED && *out == FOUND_UNCLEAR; count++) {
        TRY(pair_run(t->target, t->words, BY_REPLIES, &seen[count - 1]));
        if (count % TIMED_BATCH == 0)
            *out = finding_by_time(seen, count, t->evidence);
    }
    return KVS_OK;
}

static kvs_status try_sample(trial *t, finding *out) {
    sample seen;
    TRY(sample_run(t->target, t->words, t->evidence, &seen));
    t->prompt_tokens = seen.prompt_tokens;
    *out = seen.found;
    return KVS_OK;
}

static kvs_status try_length(trial *t, finding *out) {
    if (t->sampled)
        return try_sample(t, out);
    t->counted = false;
    TRY(try_gauge(t, BY_REPLIES, out));
    if (*out != FOUND_NO_HIT || t->counts_suffice)
        return KVS_OK;
    cache_counters counters;
    if (replica_read_counters(t->target->replica, &counters) == KVS_OK) {
        TRY(try_gauge(t, BY_COUNTERS, out));
        if (*out != FOUND_UNCLEAR)
            return KVS_OK;
    }
    return try_timing(t, out);
}

static size_t at_most(size_t words, uint64_t limit) {
    return words < limit ? words : (size_t)limit;
}

static size_t first_length(const trial *t) {
    if (t->counts_suffice)
        return LEAST_WORDS;
    uint64_t block = t->traits.block_tokens ? t->traits.block_tokens : UNKNOWN_BLOCK;
    size_t words = at_most(MOST_WORDS - LEAST_WORDS, block) + LEAST_WORDS;
    uint64_t context = t->traits.context_tokens;
    if (!context)
        return words;
    return at_most(words, context > TEMPLATE_TOKENS + LEAST_WORDS ? context - TEMPLATE_TOKENS
                                                                  : LEAST_WORDS);
}

/* False if the context has no room for a prompt that is longer to speak of. */
static bool lengthen(trial *t) {
    size_t words = at_most(t->words * GROWTH, MOST_WORDS);
    uint64_t context = t->traits.context_tokens, used = t->prompt_tokens;
    if (used == TOKENS_UNKNOWN || used < t->words)
        used = t->words + TEMPLATE_TOKENS;
    if (context && context < UINT32_MAX)
        words = at_most(words, t->words * (context - at_most(SPARE_TOKENS, context)) / used);
    if (words < t->words + t->words / 8)
        return false;
    t->words = words;
    return true;
}

static proof_verdict without_a_hit(const trial *t, finding last) {
    if (last == FOUND_UNCLEAR)
        return PROOF_INCONCLUSIVE;
    if (t->traits.caching == CACHING_OFF) {
        buf_clear(t->evidence);
        buf_text(t->evidence, "the engine says that its prefix cache is off, and no hit was seen");
        return PROOF_NO_CACHE;
    }
    if (t->counted && t->traits.caching == CACHING_UNKNOWN)
        return PROOF_NO_CACHE;
    buf_clear(t->evidence);
    buf_printf(t->evidence, "no hit was seen, even by the same scope with %zu words; %s", t->words,
               t->counted ? "its cache may be full; behind a balancer, set `proof: sampled`"
                          : "have the engine report cached tokens, or set `proof: off`");
    return PROOF_INCONCLUSIVE;
}

static kvs_status try_lengths(trial *t, finding *out) {
    TRY(try_length(t, out));
    while (*out != FOUND_ISOLATED && *out != FOUND_LEAK && !t->counts_suffice) {
        trial longer = *t;
        finding found = FOUND_UNCLEAR;
        if (!lengthen(&longer))
            break;
        kvs_status status = try_length(&longer, &found);
        if (status == KVS_INVALID) /* past a context that the engine did not state */
            break;
        TRY(status);
        *t = longer;
        *out = found;
    }
    return KVS_OK;
}

proof_verdict proof_run(const probe_target *target, buf *evidence) {
    trial t = {.target = target, .evidence = evidence};
    t.sampled = engine_model(target->engine)->proof == PROOFS_SAMPLED;
    t.counts_suffice =
        !replica_get_traits(target->replica, &t.traits) || t.traits.caching == CACHING_OFF;
    t.words = first_length(&t);
    finding found = FOUND_UNCLEAR;
    if (try_lengths(&t, &found) != KVS_OK) {
        buf_clear(evidence);
        buf_text(evidence, status_message());
        return PROOF_INCONCLUSIVE;
    }
    if (found == FOUND_LEAK)
        return PROOF_LEAKS;
    if (found == FOUND_ISOLATED)
        return t.sampled ? PROOF_SAMPLED : PROOF_ISOLATED;
    return without_a_hit(&t, found);
}
