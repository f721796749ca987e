#include "sharing/screen.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "sharing/denylist.h"
#include "sharing/patterns.h"
#include "sharing/unmask.h"

enum {
    SEARCH_MS = 2000,
    LEAD_IN =
        256, /* what goes before a finding on its line, up to this, tends to say whose it is */
};

struct screen {
    atomic_uint references;
    const settings *settings;
    patterns *patterns;
    denylist *terms; /* NULL if there are no lists */
    digest rules;
};

static kvs_status read_lists(screen *s, hasher *rules) {
    const text_list *paths = &screen_settings(s)->deny_lists;
    if (paths->count)
        TRY(denylist_new(&s->terms));
    for (size_t i = 0; i < paths->count; i++) {
        SCOPED(buf) file = {0};
        TRY(file_read(paths->items[i], DENYLIST_MAX_FILE, &file));
        TRY(denylist_add(s->terms, paths->items[i], buf_slice(&file)));
        hash_add_field(rules, buf_slice(&file));
    }
    return KVS_OK;
}

static void hash_settings(const sharing_settings *given, hasher *rules) {
    hash_add(rules, SLICE_OF(given->min_users));
    hash_add(rules, SLICE_OF(given->patterns.count));
    for (size_t i = 0; i < given->patterns.count; i++)
        hash_add_field(rules, slice_text(given->patterns.items[i]));
    hash_add_field(rules, slice_text(given->classifier.url));
    hash_add_field(rules, slice_text(given->classifier.model));
    hash_add_field(rules, slice_text(given->classifier.instructions));
}

kvs_status screen_load(const settings *s, screen **out) {
    OWNED(screen) made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    atomic_init(&made->references, 1);
    made->settings = settings_retain(s);
    TRY(patterns_compile(&s->sharing.patterns, &made->patterns));
    hasher rules;
    hash_start(&rules);
    hash_settings(&s->sharing, &rules);
    TRY_IN(read_lists(made, &rules), "sharing.deny_lists");
    made->rules = hash_finish(&rules);
    SCOPED(cleartext) key = {0};
    if (secret_setting_is_set(&s->sharing.classifier.api_key))
        TRY_IN(secret_setting_read(&s->sharing.classifier.api_key, &key),
               "sharing.classifier.api_key");
    *out = TAKE(made);
    return KVS_OK;
}

screen *screen_retain(screen *s) {
    atomic_fetch_add(&s->references, 1);
    return s;
}

void screen_release(screen *s) {
    if (!s || atomic_fetch_sub(&s->references, 1) != 1)
        return;
    patterns_free(s->patterns);
    denylist_free(s->terms);
    settings_release(s->settings);
    free(s);
}

const sharing_settings *screen_settings(const screen *s) {
    return &s->settings->sharing;
}

bool screen_same(const screen *a, const screen *b) {
    return digest_equal(&a->rules, &b->rules);
}

static size_t search(const screen *s, slice text, size_t reach, uint64_t deadline_ms) {
    if (s->terms) {
        size_t before_term = denylist_clean(s->terms, text);
        reach = MIN(reach, before_term);
    }
    return patterns_clean(s->patterns, text, reach, deadline_ms);
}

/* Both forms are searched, as unmasking spoils some findings: it makes a tab of C:\token. */
size_t screen_clean(const screen *s, slice text, size_t reach) {
    uint64_t deadline_ms = clock_ms() + SEARCH_MS;
    size_t clean = search(s, text, reach + LEAD_IN, deadline_ms);
    SCOPED(unmasked) plain = {0};
    if (unmask(text, &plain) != KVS_OK)
        return 0;
    if (!slice_equal(buf_slice(&plain.text), text)) {
        size_t found = search(s, buf_slice(&plain.text), clean, deadline_ms);
        if (found < plain.text.len)
            clean = MIN(clean, unmasked_origin(&plain, found));
    }
    for (size_t back = 0; clean && clean < text.len && back < LEAD_IN; back++, clean--)
        if (text.ptr[clean - 1] == '\n')
            break;
    return MIN(clean, reach);
}
