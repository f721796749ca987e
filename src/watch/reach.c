#include "watch/reach.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/thread.h"
#include "crypto/random.h"
#include "watch/reach_print.h"
#include "watch/reach_sketch.h"

enum { GROUPS = 256, MOST_SHIFT = 24, TRAY_SAMPLES = 2048, TICK_MS = 1000, CALM_TICKS = 60 };
enum { PROJECT_IDLE_S = 7 * 86400 };

struct reach_sample {
    reach_sample *next;
    size_t tray;
    uint64_t scopes[SCOPE_LEVELS], erasures;
    scope_level reuse;
    uint32_t lifetime_s;
    uint64_t prompt_tokens, cached_tokens, ended_us;
    reach_prints text;
};

/* Orgs fall into groups by their hash, so that a loop needs no lookup. Whole users are sampled: a
 * missed turn of a conversation would make its next one look like a gain. */
typedef struct {
    atomic_uint shift; /* one user in 2^shift is measured */
    _Atomic uint64_t erasures;
    uint64_t samples, bytes; /* since the last tick */
    unsigned calm_ticks;
    bool in_sketch;
} group;

typedef struct {
    reach_sample *_Atomic newest;
    _Atomic size_t count;
} tray;

typedef struct {
    uint64_t hash, org;
    uint32_t seen_s;
    reach_totals totals;
} project_entry;

struct reach {
    reach_key key;
    pthread_t thread;
    bool started;
    latch stop;
    pthread_mutex_t mutex; /* for all that is not atomic; no loop takes it */
    uint32_t now_s;
    uint64_t ticks;
    table projects;
    group groups[GROUPS];
    reach_sketch sketch;
    size_t tray_count;
    tray trays[];
};

static uint64_t hash_org(const reach *r, slice org) {
    return reach_print_name(&r->key, 0, org);
}

static uint32_t org_tag(uint64_t hash) {
    return (uint32_t)(hash >> 32);
}

reach_sample *reach_begin(reach *r, const reach_caller *who) {
    uint64_t org = hash_org(r, who->org);
    uint64_t user = reach_print_name(&r->key, org, SLICE_OF(*pin_user(who->pin)));
    const group *g = &r->groups[org % GROUPS];
    if (user & ((UINT64_C(1) << g->shift) - 1) || r->trays[who->tray].count >= TRAY_SAMPLES)
        return NULL;
    /* In this order: an erasure kills pins before it is counted. */
    uint64_t erasures = g->erasures;
    reach_sample *s = pin_alive(who->pin) ? malloc(sizeof *s) : NULL;
    if (!s)
        return NULL;
    s->tray = who->tray;
    s->erasures = erasures;
    s->scopes[SCOPE_ORG] = org;
    s->scopes[SCOPE_PROJECT] = reach_print_name(&r->key, org, who->project);
    s->scopes[SCOPE_USER] = reach_print_pair(&r->key, s->scopes[SCOPE_PROJECT], user);
    s->scopes[SCOPE_SESSION] = reach_print_name(&r->key, 0, SLICE_OF(*pin_generation(who->pin)));
    return s;
}

void reach_read(reach *r, reach_sample *s, slice model, const slice *pieces, size_t count,
                scope_level reuse, uint64_t lifetime_ms) {
    s->reuse = reuse;
    s->lifetime_s = (uint32_t)(lifetime_ms / 1000);
    reach_print(&r->key, reach_print_name(&r->key, 0, model), pieces, count, &s->text);
}

static void discard(reach_sample *s) {
    explicit_bzero(s, sizeof *s);
    free(s);
}

void reach_end(reach *r, reach_sample *s, uint64_t prompt_tokens, uint64_t cached_tokens) {
    if (!s)
        return;
    if (!prompt_tokens || !s->text.length) {
        discard(s);
        return;
    }
    s->prompt_tokens = prompt_tokens;
    s->cached_tokens = cached_tokens;
    s->ended_us = clock_us();
    tray *to = &r->trays[s->tray];
    to->count++;
    for (s->next = to->newest; !atomic_compare_exchange_weak(&to->newest, &s->next, s);)
        ;
}

static bool is_project(const void *entry, const void *hash) {
    return ((const project_entry *)entry)->hash == *(const uint64_t *)hash;
}

static reach_totals *totals_for(reach *r, const reach_sample *s) {
    uint64_t hash = s->scopes[SCOPE_PROJECT];
    project_entry *e = table_find(&r->projects, hash, is_project, &hash);
    if (!e && r->projects.count < REACH_MOST_PROJECTS && (e = calloc(1, sizeof *e)) &&
        table_insert(&r->projects, e->hash = hash, e) != KVS_OK) {
        free(e);
        return NULL;
    }
    if (!e)
        return NULL;
    if (!e->totals.requests || e->totals.reuse != s->reuse)
        e->totals = (reach_totals){s->reuse, clock_wall_ms()};
    e->org = s->scopes[SCOPE_ORG];
    e->seen_s = r->now_s;
    return &e->totals;
}

/* Stores the sample's prefixes, and gives the tokens of the longest that the scope had sent. */
static double tokens_seen(reach *r, const reach_sample *s, size_t level) {
    size_t longest = 0;
    for (size_t i = 0; i < s->text.count; i++) {
        reach_cell cell = {reach_print_pair(&r->key, s->scopes[level], s->text.prints[i]),
                           org_tag(s->scopes[SCOPE_ORG]), r->now_s + s->lifetime_s};
        if (reach_sketch_touch(&r->sketch, cell, r->now_s))
            longest = i + 1;
    }
    return (double)s->prompt_tokens * reach_print_share(&s->text, longest);
}

/* What the engine did reuse, as of a preamble, is no gain even where the sketch missed it. */
static void measure(reach *r, const reach_sample *s) {
    group *g = &r->groups[s->scopes[SCOPE_ORG] % GROUPS];
    g->samples++;
    g->bytes += reach_print_depth(s->text.count);
    reach_totals *totals = s->erasures == g->erasures ? totals_for(r, s) : NULL;
    if (!totals)
        return;
    g->in_sketch = true;
    double present = s->reuse < SCOPE_REQUEST ? tokens_seen(r, s, s->reuse) : 0;
    present = fmax(present, (double)s->cached_tokens);
    for (size_t level = 0; level < MIN(s->reuse, SCOPE_SESSION); level++)
        totals->gained[level] += fmax(0, tokens_seen(r, s, level) - present);
    totals->requests++;
    totals->tokens += (double)s->prompt_tokens;
}

/* Both lists, and the result, are oldest first. */
static reach_sample *merge(reach_sample *a, reach_sample *b) {
    reach_sample *first = NULL, **end = &first;
    for (; a && b; end = &(*end)->next) {
        reach_sample **older = a->ended_us <= b->ended_us ? &a : &b;
        *end = *older;
        *older = (*older)->next;
    }
    *end = a ? a : b;
    return first;
}

/* In order across the loops: a user's second request must not pass for the first. */
static void drain(reach *r) {
    reach_sample *all = NULL, *next;
    for (tray *from = r->trays; from < r->trays + r->tray_count; from++) {
        reach_sample *oldest = NULL;
        for (reach_sample *s = atomic_exchange(&from->newest, NULL); s; oldest = s, s = next) {
            next = s->next;
            s->next = oldest;
        }
        all = merge(all, oldest);
    }
    for (; all; all = next) {
        next = all->next;
        r->trays[all->tray].count--;
        measure(r, all);
        discard(all);
    }
}

static void adjust_sampling(group *g) {
    double load =
        fmax((double)g->samples / REACH_SAMPLES_PER_S, (double)g->bytes / REACH_BYTES_PER_S);
    g->samples = g->bytes = 0;
    g->calm_ticks = load < 0.25 ? g->calm_ticks + 1 : 0;
    if (load > 1 && g->shift < MOST_SHIFT)
        g->shift++;
    else if (g->shift && g->calm_ticks && g->calm_ticks % CALM_TICKS == 0)
        g->shift--;
}

/* Those that are idle, and the one with that hash or all of the org with it. */
static void drop_projects(reach *r, const uint64_t *hash) {
    for (size_t i = 0; i < r->projects.capacity;) {
        project_entry *e = r->projects.cells[i].entry;
        if (e && (r->now_s - e->seen_s > PROJECT_IDLE_S ||
                  (hash && (e->hash == *hash || e->org == *hash)))) {
            table_remove(&r->projects, e->hash, e); /* which may move another into its cell */
            free(e);
        } else {
            i++;
        }
    }
}

void reach_tick(reach *r, uint64_t now_ms) {
    LOCKED(&r->mutex);
    drain(r);
    r->now_s = (uint32_t)(now_ms / 1000);
    for (size_t i = 0; i < GROUPS; i++)
        adjust_sampling(&r->groups[i]);
    if (++r->ticks % CALM_TICKS || !r->projects.count)
        return;
    reach_sketch_wipe(&r->sketch, NULL, r->now_s);
    drop_projects(r, NULL);
}

void reach_forget(reach *r, slice org) {
    if (!r)
        return;
    uint64_t hash = hash_org(r, org);
    uint32_t tag = org_tag(hash);
    LOCKED(&r->mutex);
    bool stored = false;
    for (size_t i = 0; i < GROUPS; i++) {
        bool concerned = !org.len || i == hash % GROUPS;
        r->groups[i].erasures += concerned;
        stored |= concerned && r->groups[i].in_sketch;
    }
    drain(r);
    if (stored)
        reach_sketch_wipe(&r->sketch, &tag, org.len ? r->now_s : UINT32_MAX);
}

void reach_drop_totals(reach *r, slice org, slice project) {
    if (!r)
        return;
    uint64_t hash = hash_org(r, org);
    if (project.len)
        hash = reach_print_name(&r->key, hash, project);
    LOCKED(&r->mutex);
    drop_projects(r, &hash);
}

reach_totals reach_totals_of(reach *r, slice org, slice project, scope_level reuse) {
    uint64_t hash = reach_print_name(&r->key, hash_org(r, org), project);
    LOCKED(&r->mutex);
    drain(r);
    const project_entry *e = table_find(&r->projects, hash, is_project, &hash);
    return e && e->totals.reuse == reuse ? e->totals : (reach_totals){reuse};
}

kvs_status reach_new(size_t trays, reach **out) {
    reach *r = *out = calloc(1, sizeof *r + trays * sizeof(tray));
    if (!r)
        return FAIL_NO_MEMORY();
    random_fill(SPAN_OF(r->key));
    r->stop = LATCH_INIT;
    pthread_mutex_init(&r->mutex, NULL);
    r->now_s = (uint32_t)(clock_ms() / 1000);
    r->tray_count = trays;
    return KVS_OK;
}

static void *run(void *context) {
    reach *r = context;
    while (!latch_wait_for(&r->stop, TICK_MS))
        reach_tick(r, clock_ms());
    return NULL;
}

kvs_status reach_start(reach *r) {
    TRY(thread_start(&r->thread, "reach", run, r));
    r->started = true;
    return KVS_OK;
}

void reach_free(reach *r) {
    if (!r)
        return;
    latch_open(&r->stop);
    if (r->started)
        pthread_join(r->thread, NULL);
    drain(r);
    for (size_t i = 0; i < r->projects.capacity; i++)
        free(r->projects.cells[i].entry);
    table_cleanup(&r->projects);
    free(r);
}
