/* Replays requests through the watch's detectors on a simulated clock, at the default thresholds.
 * Each line of standard input is "MS USER PROMPT CACHED OUTPUT BLOCK...", and all users share one
 * project. Each finding gives a line "KIND USER". */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "check/words.h"
#include "config/settings.h"
#include "watch/alert.h"
#include "watch/auditor.h"
#include "watch/tracker.h"

enum { BYTES_PER_TOKEN = 4, BLOCK_BYTES = 512 * BYTES_PER_TOKEN, POOL_WORDS = 2000000 };

typedef struct {
    sketch_key key;
    tracker *tracker;
    held_settings settings;
    uint64_t audited_part; /* of the period, which starts with the trace */
    buf pool, text;
} simulation;

static void simulation_cleanup(simulation *s) {
    tracker_free(s->tracker);
    settings_release(s->settings);
    buf_cleanup(&s->pool);
    buf_cleanup(&s->text);
}

static uint64_t take_number(char **line) {
    return strtoull(*line, line, 10);
}

static kvs_status replay(simulation *s, char *line) {
    uint64_t now_ms = take_number(&line), user = take_number(&line);
    uint64_t part = now_ms * AUDITOR_PERIOD_PARTS / s->settings->audit_plan.period_ms;
    sighting seen = {.audited = part == s->audited_part,
                     .probes = s->settings->watch.probes,
                     .tokens = s->settings->watch.tokens};
    seen.prompt_tokens = take_number(&line);
    seen.cached_tokens = take_number(&line);
    seen.completion_tokens = take_number(&line);
    buf_clear(&s->text);
    for (size_t left = seen.prompt_tokens * BYTES_PER_TOKEN; left; left -= MIN(left, BLOCK_BYTES)) {
        uint64_t block = take_number(&line);
        size_t at = sketch_hash(&s->key, 0, SLICE_OF(block)) % (s->pool.len - BLOCK_BYTES);
        buf_add(&s->text, slice_make(s->pool.ptr + at, MIN(left, BLOCK_BYTES)));
    }
    TRY(buf_status(&s->text));

    tracker_subject who = {.shared = true};
    memcpy(&who.user, &user, sizeof user);
    bool closely = false;
    tracker_admit(s->tracker, &who, &seen, RULE_UNLIMITED, now_ms, &closely);
    SCOPED(excerpt) text = {0};
    excerpt_add(&text, buf_slice(&s->text));
    sketch made;
    sketch_make(&s->key, &text, buf_slice(&s->text), closely, &made);
    seen.sketch = &made;
    detect_finding found[FOUND_KINDS];
    size_t count = tracker_observe(s->tracker, &who, &seen, now_ms, found);
    for (size_t i = 0; i < count; i++)
        printf("%s %llu\n", found[i].kind == FOUND_SPREAD ? "spread" : alert_kind(found[i].kind),
               (unsigned long long)user);
    return KVS_OK;
}

static kvs_status run(uint64_t seed, bool audited) {
    SCOPED(simulation) s = {.audited_part = audited ? seed % AUDITOR_PERIOD_PARTS : UINT64_MAX};
    rng random = {seed};
    for (size_t i = 0; i < COUNT_OF(s.key.words); i++)
        s.key.words[i] = rng_next(&random);
    words_add(&s.pool, &random, POOL_WORDS);
    TRY(buf_status(&s.pool));
    TRY(settings_parse("defaults", "/", SLICE("models: []"), &s.settings));
    TRY(tracker_new(&s.key, TRACKER_USERS, &s.tracker));
    static char line[1 << 16];
    while (fgets(line, sizeof line, stdin))
        TRY(replay(&s, line));
    return KVS_OK;
}

int main(int count, char **words) {
    uint64_t seed;
    if (count != 3 || !slice_to_u64(slice_text(words[1]), &seed)) {
        fputs("usage: watch_sim SEED usual|audited < REQUESTS\n", stderr);
        return 2;
    }
    if (run(seed, strcmp(words[2], "audited") == 0) == KVS_OK)
        return 0;
    fprintf(stderr, "%s\n", status_message());
    return 1;
}
