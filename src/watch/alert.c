#include "watch/alert.h"

#include <math.h>
#include <stdio.h>

#include "config/rule.h"
#include "json/write.h"

typedef struct {
    const char *name, *words;
    detect_count count;
} clue;

#define PROBING_CLUES                                                                              \
    {"continued", "continued one prefix with a tiny output", COUNT_CONTINUED},                     \
        {"swept", "swept one field", COUNT_SWEPT},                                                 \
        {"creeping", "changed only the last words", COUNT_CREEPING},                               \
        {"unrelated", "were unrelated, with a tiny output", COUNT_UNRELATED}, {                    \
        "hang_ups", "of these hung up early", COUNT_HANG_UPS                                       \
    }

static const struct {
    const char *kind, *headline;
    clue clues[7];
} kinds[FOUND_KINDS] = {
    [FOUND_PROBING] = {"probing",
                       "a user's requests look like guesses at others' prompts",
                       {PROBING_CLUES}},
    [FOUND_SPREAD] = {"probing",
                      "several users' requests together look like guesses at prompts",
                      {PROBING_CLUES, {"users", "users took part", COUNT_USERS}}},
    [FOUND_FLOOD] = {"eviction-flood",
                     "a user fills the cache and wants next to no output",
                     {{"brief_requests", "requests had a tiny output", COUNT_FLOOD_REQUESTS},
                      {"uncached_tokens", "of their tokens were new", COUNT_FLOOD_TOKENS}}},
    [FOUND_POPULATION] = {"population",
                          "one user wrote most of the org's new shared state",
                          {{"written_tokens", "tokens came from that user", COUNT_WRITTEN},
                           {"others_tokens", "from all others", COUNT_OTHERS_WRITTEN}}},
    [FOUND_BULK_READ] = {"bulk-read",
                         "a user reads far more of others' state than it writes",
                         {{"read_tokens", "tokens hit text that it had not sent",
                           COUNT_FOREIGN_TOKENS},
                          {"written_tokens", "were new", COUNT_WRITTEN}}},
    [FOUND_HIT_RATIO] = {"hit-ratio",
                         "most of a user's new prompts are cached already",
                         {{"recent_requests", "requests came", COUNT_REQUESTS},
                          {"foreign_hits", "hit text that it had not sent", COUNT_FOREIGN_HITS}}},
};

const char *alert_kind(found_kind kind) {
    return kinds[kind].kind;
}

const char *alert_action_name(watch_action action) {
    return rule_words[RULE_ON_PROBING][action];
}

void alert_explain(const detect_finding *found, alert_row *row) {
    SCOPED(buf) message = {0};
    SCOPED(buf) evidence = {0};
    buf_text(&message, kinds[found->kind].headline);
    jwrite_u64(&evidence, "requests", found->requests);
    const char *separator = ": lately";
    for (const clue *c = kinds[found->kind].clues; c->name; c++) {
        uint64_t count = (uint64_t)llround(found->counts[c->count]);
        jwrite_u64(&evidence, c->name, count);
        if (count) {
            buf_printf(&message, "%s %llu %s", separator, (unsigned long long)count, c->words);
            separator = ";";
        }
    }
    snprintf(row->kind, sizeof row->kind, "%s", alert_kind(found->kind));
    snprintf(row->message, sizeof row->message, "%s", buf_cstr(&message));
    snprintf(row->evidence, sizeof row->evidence, "%s", buf_cstr(&evidence));
}

void alert_write_facts(buf *out, const alert_row *row, uint64_t now_ms) {
    jwrite_hex(out, "id", SLICE_OF(row->id));
    jwrite_text(out, "message", row->message);
    if (!row->org[0])
        return;
    jwrite_hex(out, "key", SLICE_OF(row->key));
    jwrite_open(out, "evidence", '{');
    buf_text(out, row->evidence);
    buf_u8(out, '}');
    if (!row->until_ms)
        return;
    jwrite_open(out, "response", '{');
    jwrite_text(out, "action", alert_action_name(row->action));
    jwrite_time(out, "until", row->until_ms);
    jwrite_bool(out, "in_force", row->until_ms > now_ms);
    buf_u8(out, '}');
}

void alert_write(buf *out, const alert_row *row, uint64_t now_ms) {
    jwrite_text(out, "kind", row->kind);
    jwrite_time(out, "first", row->first_ms);
    jwrite_time(out, "time", row->last_ms);
    jwrite_u64(out, "count", row->count);
    jwrite_text(out, "node", row->node);
    if (row->org[0]) {
        jwrite_text(out, "org", row->org);
        jwrite_text(out, "project", row->project);
    }
    if (opaque_id_is_set(&row->pseudonym))
        jwrite_hex(out, "user", SLICE_OF(row->pseudonym));
    alert_write_facts(out, row, now_ms);
}
