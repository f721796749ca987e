#include "gateway/sample.h"

#include <inttypes.h>

enum {
    /* One prefix, many times: in turn, this reaches each of 24 processes twice. */
    WIDE_SCOPES = 48,
    /* Many prefixes, a few times each, for a router that chooses by the prefix. */
    NARROW_PREFIXES = 8,
    NARROW_SCOPES = 2,
    /* A probe that was sent twice hits its own first copy, so a leak must show twice. */
    LEAK_SHOWINGS = 2,
    CONFIRMING_SCOPES = 2 * WIDE_SCOPES,
};

typedef struct {
    const probe_target *target;
    size_t words;
    buf text;
    size_t prefix, sent, scopes, showings;
    uint64_t prompt_tokens, owner_reused, leaked;
} sampling;

static void sampling_cleanup(sampling *s) {
    buf_cleanup(&s->text);
}

static void new_prefix(sampling *s) {
    buf_clear(&s->text);
    pair_write_words(&s->text, s->words);
    s->prefix = s->text.len;
}

/* Each ends in a number of its own: an exact repeat aborts some engines. */
static kvs_status send_under(sampling *s, pin *p, uint64_t *reused) {
    s->text.len = s->prefix;
    buf_decimal(&s->text, s->sent++);
    TRY(buf_status(&s->text));
    probe_result result;
    TRY(probe_send(s->target, p, buf_slice(&s->text), &result));
    s->prompt_tokens = result.tokens.prompt;
    *reused = result.tokens.cached == TOKENS_UNKNOWN ? 0 : result.tokens.cached;
    return KVS_OK;
}

static kvs_status send_first(sampling *s, pin *p) {
    uint64_t reused = 0;
    TRY(send_under(s, p, &reused));
    s->scopes++;
    if (reused) {
        s->showings++;
        s->leaked = reused;
    }
    return KVS_OK;
}

static kvs_status send_owner(sampling *s) {
    OWNED(pin) owner = NULL;
    TRY(pin_ephemeral(&owner));
    TRY(send_first(s, owner));
    for (size_t i = 0; i < WIDE_SCOPES && !s->owner_reused; i++)
        TRY(send_under(s, owner, &s->owner_reused));
    return KVS_OK;
}

/* After one showing it stays with this prefix, which reaches the process in question. */
static kvs_status send_strangers(sampling *s, size_t count) {
    for (size_t i = 0; s->showings < LEAK_SHOWINGS; i++) {
        if (i >= count + (s->showings ? CONFIRMING_SCOPES : 0))
            break;
        OWNED(pin) stranger = NULL;
        TRY(pin_ephemeral(&stranger));
        TRY(send_first(s, stranger));
    }
    return KVS_OK;
}

static finding judge(const sampling *s, buf *evidence) {
    buf_clear(evidence);
    buf_printf(evidence, "sampled through a router: %zu of %zu new scopes reused tokens",
               s->showings, s->scopes);
    if (s->showings) {
        buf_printf(evidence, ", the last %" PRIu64, s->leaked);
        return s->showings >= LEAK_SHOWINGS ? FOUND_LEAK : FOUND_UNCLEAR;
    }
    buf_printf(evidence, ", and the same scope reused %" PRIu64, s->owner_reused);
    return s->owner_reused ? FOUND_ISOLATED : FOUND_NO_HIT;
}

kvs_status sample_run(const probe_target *target, size_t words, buf *evidence, sample *out) {
    SCOPED(sampling) s = {target, words};
    new_prefix(&s);
    TRY(send_owner(&s));
    /* Where not even the owner hits, a stranger's miss shows nothing. */
    if (s.owner_reused || s.showings)
        TRY(send_strangers(&s, WIDE_SCOPES));
    for (size_t i = 0; i < NARROW_PREFIXES && s.owner_reused && !s.showings; i++) {
        new_prefix(&s);
        TRY(send_strangers(&s, NARROW_SCOPES));
    }
    *out = (sample){judge(&s, evidence), s.prompt_tokens};
    return KVS_OK;
}
