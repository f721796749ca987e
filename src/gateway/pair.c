#include "gateway/pair.h"

#include "crypto/random.h"

void pair_write_words(buf *out, size_t count) {
    static const char *const words[] = {
        "air",  "art",  "bank", "book", "car",  "case", "city", "day",  "door", "end",  "eye",
        "fact", "fire", "food", "game", "hand", "home", "job",  "land", "law",  "life", "line",
        "man",  "map",  "name", "road", "room", "sea",  "time", "town", "way",  "year"};
    for (size_t i = 0; i < count; i++) {
        buf_text(out, words[random_below(COUNT_OF(words))]);
        buf_u8(out, ' ');
    }
}

/* Of the tokens that were reused meanwhile, all may be ours, and all but as many as others looked
 * up must be. Counters that do not yet hold our own request say nothing. */
static reuse attribute(cache_counters before, cache_counters after, uint64_t prompt) {
    if (prompt == TOKENS_UNKNOWN || after.reused < before.reused ||
        after.looked_up < before.looked_up + prompt)
        return (reuse){0, TOKENS_UNKNOWN};
    uint64_t reused = after.reused - before.reused;
    uint64_t others = after.looked_up - before.looked_up - prompt;
    return (reuse){reused > others ? reused - others : 0, reused};
}

static kvs_status step(const probe_target *target, pin *p, slice text, pair_gauge gauge,
                       pair_step which, pair *out) {
    cache_counters before = {0}, after = {0};
    probe_result result;
    if (gauge == BY_COUNTERS)
        TRY(replica_read_counters(target->replica, &before));
    TRY(probe_send(target, p, text, &result));
    uint64_t cached = result.tokens.cached;
    out->micros[which] = (double)result.micros;
    out->prompt_tokens = result.tokens.prompt;
    if (gauge == BY_COUNTERS) {
        TRY(replica_read_counters(target->replica, &after));
        out->reused[which] = attribute(before, after, result.tokens.prompt);
    } else if (cached != TOKENS_UNKNOWN) {
        out->reused[which] = (reuse){cached, cached};
        out->reported = true;
    }
    return KVS_OK;
}

kvs_status pair_run(const probe_target *target, size_t words, pair_gauge gauge, pair *out) {
    /* Each ends in a word of its own: an exact repeat aborts some engines. */
    static const char *const endings[PAIR_STEPS] = {"one", "two", "six"};
    *out = (pair){0};
    OWNED(pin) owner = NULL;
    OWNED(pin) stranger = NULL;
    TRY(pin_ephemeral(&owner));
    TRY(pin_ephemeral(&stranger));
    SCOPED(buf) text = {0};
    pair_write_words(&text, words);
    size_t prefix = text.len;
    for (pair_step which = 0; which < PAIR_STEPS; which++) {
        text.len = prefix;
        buf_text(&text, endings[which]);
        TRY(buf_status(&text));
        TRY(step(target, which == PAIR_OTHER ? stranger : owner, buf_slice(&text), gauge, which,
                 out));
    }
    return KVS_OK;
}
