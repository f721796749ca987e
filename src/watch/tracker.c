#include "watch/tracker.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/thread.h"
#include "config/rule.h"

enum { MINUTE_US = 60000000 };

typedef struct {
    opaque_id id;
    uint64_t org_tag, project_tag;
    opaque_id pseudonym;
    uint64_t seen_ms;
    uint64_t admitted_until_us; /* each admission adds its share of a minute */
    habits habits;
} entry;

typedef struct {
    pthread_mutex_t mutex; /* a user's is taken before an org's */
    entry *ways[TRACKER_WAYS];
} set;

typedef struct {
    set *sets;
    size_t set_count;
    atomic_size_t used;
} shelf;

struct tracker {
    sketch_key key;
    shelf users, orgs;
};

static kvs_status shelf_init(shelf *s, size_t entries) {
    if (!(s->sets = calloc(entries / TRACKER_WAYS, sizeof *s->sets)))
        return FAIL_NO_MEMORY();
    s->set_count = entries / TRACKER_WAYS;
    for (size_t i = 0; i < s->set_count; i++)
        pthread_mutex_init(&s->sets[i].mutex, NULL);
    return KVS_OK;
}

kvs_status tracker_new(const sketch_key *key, size_t users, tracker **out) {
    OWNED(tracker) t = calloc(1, sizeof(tracker));
    if (!t)
        return FAIL_NO_MEMORY();
    t->key = *key;
    TRY(shelf_init(&t->users, users));
    TRY(shelf_init(&t->orgs, TRACKER_ORGS));
    *out = TAKE(t);
    return KVS_OK;
}

static void drop(shelf *s, entry **way) {
    explicit_bzero(*way, sizeof **way);
    free(TAKE(*way));
    s->used--;
}

static void drop_idle(shelf *s, uint64_t before_ms) {
    for (size_t i = 0; i < s->set_count; i++) {
        LOCKED(&s->sets[i].mutex);
        for (entry **way = s->sets[i].ways; way < s->sets[i].ways + TRACKER_WAYS; way++)
            if (*way && (*way)->seen_ms < before_ms)
                drop(s, way);
    }
}

void tracker_sweep(tracker *t, uint64_t now_ms) {
    uint64_t before_ms = now_ms - MIN(now_ms, TRACKER_IDLE_MS);
    drop_idle(&t->users, before_ms);
    drop_idle(&t->orgs, before_ms);
}

void tracker_free(tracker *t) {
    if (!t)
        return;
    tracker_sweep(t, UINT64_MAX);
    free(t->users.sets);
    free(t->orgs.sets);
    free(t);
}

void tracker_name(const tracker *t, slice org, slice project, tracker_subject *who) {
    who->org_tag = sketch_hash(&t->key, 0, org);
    who->project_tag = sketch_hash(&t->key, who->org_tag, project);
}

static set *set_of(const tracker *t, const shelf *s, const opaque_id *id) {
    return &s->sets[(uint32_t)sketch_hash(&t->key, 0, SLICE_OF(*id)) % (uint32_t)s->set_count];
}

static entry **least_suspect(set *in, const sighting *thresholds, uint64_t now_ms) {
    entry **least = in->ways;
    double lowest = 0;
    for (entry **way = in->ways; way < in->ways + TRACKER_WAYS; way++) {
        if (!*way)
            return way;
        detect_fade(&(*way)->habits, now_ms);
        double suspicion = detect_suspicion(&(*way)->habits, thresholds);
        if (way == in->ways || suspicion < lowest) {
            least = way;
            lowest = suspicion;
        }
    }
    return least;
}

/* NULL without memory. */
static entry *reach(shelf *s, set *in, const opaque_id *id, const tracker_subject *who,
                    const sighting *thresholds, uint64_t now_ms) {
    for (size_t i = 0; i < TRACKER_WAYS; i++) {
        if (in->ways[i] && opaque_id_equal(&in->ways[i]->id, id)) {
            in->ways[i]->seen_ms = now_ms;
            return in->ways[i];
        }
    }
    entry **way = least_suspect(in, thresholds, now_ms);
    if (!*way) {
        if (!(*way = malloc(sizeof **way)))
            return NULL;
        s->used++;
    }
    **way =
        (entry){*id, who->org_tag, who->project_tag, .seen_ms = now_ms, .habits.faded_ms = now_ms};
    return *way;
}

bool tracker_admit(tracker *t, const tracker_subject *who, const sighting *thresholds,
                   uint64_t per_minute, uint64_t now_ms, bool *closely) {
    set *in = set_of(t, &t->users, &who->user);
    LOCKED(&in->mutex);
    entry *user = reach(&t->users, in, &who->user, who, thresholds, now_ms);
    if (!user)
        return per_minute == RULE_UNLIMITED;
    *closely |= now_ms < user->habits.close_until_ms;
    uint64_t now_us = now_ms * 1000;
    uint64_t until_us = MAX(user->admitted_until_us, now_us) + MINUTE_US / per_minute;
    if (until_us > now_us + MINUTE_US)
        return false;
    user->admitted_until_us = until_us;
    return true;
}

size_t tracker_observe(tracker *t, const tracker_subject *who, const sighting *seen,
                       uint64_t now_ms, detect_finding out[FOUND_KINDS]) {
    set *own = set_of(t, &t->users, &who->user);
    LOCKED(&own->mutex);
    /* Under the lock, because an erasure kills pins and then calls tracker_forget. */
    if (who->pin && pin_caller_erased(who->pin))
        return 0;
    entry *user = reach(&t->users, own, &who->user, who, seen, now_ms);
    if (!user)
        return 0;
    user->pseudonym = who->pseudonym;
    if (!who->shared)
        return detect_observe(&user->habits, NULL, seen, now_ms, out);
    set *common = set_of(t, &t->orgs, &who->org);
    pthread_mutex_lock(&common->mutex);
    entry *org = reach(&t->orgs, common, &who->org, who, seen, now_ms);
    size_t count = detect_observe(&user->habits, org ? &org->habits : NULL, seen, now_ms, out);
    pthread_mutex_unlock(&common->mutex);
    return count;
}

static bool is_within(const entry *e, const tracker_subject *whose, bool whole_org) {
    if (whole_org)
        return e->org_tag == whose->org_tag;
    return e->project_tag == whose->project_tag &&
           (!opaque_id_is_set(&whose->pseudonym) || !opaque_id_is_set(&e->pseudonym) ||
            opaque_id_equal(&e->pseudonym, &whose->pseudonym));
}

/* Gives the id of the entry that has the pseudonym of `whose`. */
static opaque_id forget_in(shelf *s, const tracker_subject *whose, bool whole_org) {
    opaque_id found = {0};
    for (size_t i = 0; i < s->set_count && s->used; i++) {
        LOCKED(&s->sets[i].mutex);
        for (size_t way = 0; way < TRACKER_WAYS; way++) {
            entry *e = s->sets[i].ways[way];
            if (!e || (whose && !is_within(e, whose, whole_org)))
                continue;
            explicit_bzero(&e->habits.prompts, sizeof e->habits.prompts);
            if (whose && opaque_id_is_set(&e->pseudonym) &&
                opaque_id_equal(&e->pseudonym, &whose->pseudonym))
                found = e->id;
        }
    }
    return found;
}

opaque_id tracker_forget(tracker *t, slice org, slice project, const opaque_id *pseudonym) {
    tracker_subject whose = {.pseudonym = *pseudonym};
    tracker_name(t, org, project, &whose);
    forget_in(&t->orgs, org.len ? &whose : NULL, true);
    return forget_in(&t->users, org.len ? &whose : NULL, !project.len);
}

static void drop_within(shelf *s, const tracker_subject *whose, bool whole_org) {
    for (size_t i = 0; i < s->set_count && s->used; i++) {
        LOCKED(&s->sets[i].mutex);
        for (entry **way = s->sets[i].ways; way < s->sets[i].ways + TRACKER_WAYS; way++)
            if (*way && is_within(*way, whose, whole_org))
                drop(s, way);
    }
}

void tracker_drop_scope(tracker *t, slice org, slice project) {
    tracker_subject whose = {0};
    tracker_name(t, org, project, &whose);
    drop_within(&t->users, &whose, !project.len);
    if (!project.len)
        drop_within(&t->orgs, &whose, true);
}

void tracker_drop_user(tracker *t, const opaque_id *user) {
    set *in = set_of(t, &t->users, user);
    LOCKED(&in->mutex);
    for (entry **way = in->ways; way < in->ways + TRACKER_WAYS; way++)
        if (*way && opaque_id_equal(&(*way)->id, user))
            drop(&t->users, way);
}

size_t tracker_user_count(const tracker *t) {
    return t->users.used;
}
