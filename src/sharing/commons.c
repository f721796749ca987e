#include "sharing/commons.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/metric.h"
#include "base/table.h"
#include "base/thread.h"
#include "db/alert_rows.h"
#include "keys/promoted.h"
#include "sharing/plot.h"
#include "store/pinned.h"
#include "json/write.h"

enum { TEND_MS = 100 };

#define PROBING "probing"

struct commons {
    commons_parts parts;
    pthread_t thread;
    bool started;
    latch stop;
    screen *prepared;

    pthread_mutex_t mutex; /* taken before any lock of a pin, the store or the log */
    screen *rules;
    uint64_t pause_ms;
    policy_snapshot *policy;
    table plots;
    list all;
    uint64_t demotions[DEMOTIONS];
};

static uint64_t hash_org(slice org) {
    digest hash = hash_of(org);
    return digest_u64(&hash);
}

static bool has_org(const void *entry, const void *org) {
    return slice_is(*(const slice *)org, ((const plot *)entry)->org);
}

/* From here to clear_away, all need the mutex held. */
static plot *find(const commons *c, slice org) {
    return table_find(&c->plots, hash_org(org), has_org, &org);
}

static kvs_status find_or_add(commons *c, slice org, plot **out) {
    if ((*out = find(c, org)))
        return KVS_OK;
    OWNED(plot) made = NULL;
    TRY(plot_new(org, &made));
    TRY(table_insert(&c->plots, hash_org(org), made));
    list_push(&c->all, &made->link);
    *out = TAKE(made);
    return KVS_OK;
}

/* The key goes at once. Freeing the blocks takes time, and is left to the thread. */
static void demote(commons *c, plot *p, demotion cause) {
    if (!p->generation || p->demoted)
        return;
    p->demoted = true;
    pin_kill(p->generation);
    c->demotions[cause]++;
    char room[64];
    SCOPED(buf) details = BUF_ON(room);
    jwrite_text(&details, "cause", demotion_names[cause]);
    audit_count(c->parts.log,
                &(audit_record){"demotion", slice_text(p->org), .details = buf_slice(&details)});
}

/* Whether it has a generation that may be used. */
static bool review(commons *c, plot *p) {
    demotion cause;
    if (p->generation && !p->demoted &&
        plot_has_lapsed(p, policies_follow(c->parts.policies, &c->policy), clock_wall_ms(), &cause))
        demote(c, p, cause);
    return p->generation && !p->demoted;
}

static bool is_halted(const plot *p) {
    return clock_ms() < p->halted_until_ms;
}

/* Moves a generation that has died to `dead`. */
static void clear_away(plot *p, buf *dead) {
    if (!p->demoted || !buf_reserve(dead, sizeof(pin *)))
        return;
    pin *generation = plot_clear(p);
    buf_add(dead, slice_make((const void *)&generation, sizeof(pin *)));
}

static void bury(commons *c, const buf *dead) {
    for (size_t i = 0; i < dead->len / sizeof(pin *); i++) {
        pin *generation = ((pin *const *)(const void *)dead->ptr)[i];
        pinned_forget(store_pinned(c->parts.store), generation);
        pin_release(generation);
    }
}

static void collect(commons *c, bool closing, buf *dead) {
    LOCKED(&c->mutex);
    LIST_EACH(link, &c->all) {
        plot *p = CONTAINER_OF(link, plot, link);
        if (review(c, p) && pinned_state_of(store_pinned(c->parts.store), p->generation).damaged)
            demote(c, p, DEMOTED_BY_DAMAGE);
        if (closing)
            demote(c, p, DEMOTED_BY_STOP);
        clear_away(p, dead);
        if (closing || (!p->generation && !is_halted(p))) {
            table_remove(&c->plots, hash_org(slice_text(p->org)), p);
            list_remove(link);
            plot_free(p);
        }
    }
}

static void *tend(void *context) {
    commons *c = context;
    for (bool closing = false; !closing;) {
        closing = latch_wait_for(&c->stop, TEND_MS);
        SCOPED(buf) dead = {0};
        collect(c, closing, &dead);
        bury(c, &dead);
    }
    return NULL;
}

DEFINE_OWNED(commons, commons_free)

kvs_status commons_open(const commons_parts *parts, commons **out) {
    OWNED(commons) c = malloc(sizeof *c);
    if (!c)
        return FAIL_NO_MEMORY();
    *c = (commons){*parts, .stop = LATCH_INIT, .mutex = PTHREAD_MUTEX_INITIALIZER};
    list_init(&c->all);
    TRY(thread_start(&c->thread, "sharing", tend, c));
    c->started = true;
    *out = TAKE(c);
    return KVS_OK;
}

void commons_free(commons *c) {
    if (!c)
        return;
    latch_open(&c->stop);
    if (c->started)
        pthread_join(c->thread, NULL);
    table_cleanup(&c->plots);
    policy_release(c->policy);
    screen_release(c->rules);
    screen_release(c->prepared);
    free(c);
}

kvs_status commons_prepare(commons *c, const settings *s) {
    screen_release(TAKE(c->prepared));
    return screen_load(s, &c->prepared);
}

void commons_commit(commons *c) {
    OWNED(screen) before = c->rules;
    LOCKED(&c->mutex);
    c->rules = TAKE(c->prepared);
    c->pause_ms = screen_settings(c->rules)->pause_ms;
    if (!before || screen_same(before, c->rules))
        return;
    LIST_EACH(link, &c->all) {
        demote(c, CONTAINER_OF(link, plot, link), DEMOTED_BY_RULES);
    }
}

pin *commons_lend(commons *c, slice org) {
    LOCKED(&c->mutex);
    plot *p = find(c, org);
    return p && review(c, p) ? pin_retain(p->generation) : NULL;
}

/* Needs the mutex held. */
static kvs_status halt(commons *c, const char *org, uint64_t for_ms) {
    plot *p;
    TRY(find_or_add(c, slice_text(org), &p));
    p->halted_until_ms = MAX(p->halted_until_ms, clock_ms() + for_ms);
    demote(c, p, DEMOTED_BY_PROBING);
    return KVS_OK;
}

void commons_hear(void *context, const char *kind, const char *org, const char *project) {
    (void)project;
    commons *c = context;
    LOCKED(&c->mutex);
    if (strcmp(kind, PROBING) == 0) /* it fails only for an org that has nothing to demote */
        (void)halt(c, org, c->pause_ms);
}

kvs_status commons_recall(commons *c, db *d, const settings *s) {
    uint64_t now_ms = clock_wall_ms(), pause_ms = s->sharing.pause_ms;
    uint64_t since_ms = now_ms - MIN(now_ms, pause_ms);
    SCOPED(buf) rows = {0};
    LOCKED(&c->mutex); /* nothing is served yet, so nobody waits for it */
    c->pause_ms = pause_ms;
    alert_filter latest = {
        .kind = SLICE(PROBING), .since_ms = since_ms, .limit = COMMONS_MAX_ORGS, .in_turns = true};
    TRY(alert_rows_read(d, &latest, &rows));
    for (size_t i = 0; i < alert_rows_in(&rows); i++) {
        const alert_row *row = alert_rows_at(&rows, i);
        TRY(halt(c, row->org, MIN(row->last_ms, now_ms) - since_ms));
    }
    return KVS_OK;
}

/* KVS_NOT_FOUND if the org needs a new generation, and `parent` is NULL. */
static kvs_status enter(commons *c, slice org, slice project, const pin *parent, buf *dead,
                        commons_leave *out) {
    LOCKED(&c->mutex);
    const policy_snapshot *now = policies_follow(c->parts.policies, &c->policy);
    if (!c->rules || !commons_wanted(policy_find(now, org, project).project))
        return FAIL(KVS_DENIED, "the project does not share");
    if (c->plots.count >= COMMONS_MAX_ORGS && !find(c, org))
        return FAIL(KVS_BUSY, "at most %d orgs can share at a time", COMMONS_MAX_ORGS);
    plot *p;
    TRY(find_or_add(c, org, &p));
    if (is_halted(p))
        return FAIL(KVS_DENIED, "the org was probed");
    if (!review(c, p)) {
        clear_away(p, dead);
        if (!parent || p->generation)
            return KVS_NOT_FOUND;
        TRY(plot_sow(p, parent, clock_wall_ms()));
    }
    TRY(plot_admit(p, c->policy, project));
    if (!review(c, p))
        return FAIL(KVS_ERASED, "the org's promoted generation has ended");
    *out = (commons_leave){pin_retain(p->generation), screen_retain(c->rules)};
    return KVS_OK;
}

kvs_status commons_join(commons *c, slice org, slice project, commons_leave *out) {
    SCOPED(buf) dead = {0};
    OWNED(pin) parent = NULL;
    kvs_status status = enter(c, org, project, NULL, &dead, out);
    if (status == KVS_NOT_FOUND &&
        (status = promoted_pin(c->parts.keyring, org, &parent)) == KVS_OK)
        status = enter(c, org, project, parent, &dead, out);
    bury(c, &dead);
    return status;
}

void commons_leave_cleanup(commons_leave *leave) {
    pin_release(leave->generation);
    screen_release(leave->rules);
}

void commons_write_metrics(commons *c, buf *out) {
    LOCKED(&c->mutex);
    uint64_t bytes = 0;
    LIST_EACH(link, &c->all) {
        const plot *p = CONTAINER_OF(link, plot, link);
        if (p->generation)
            bytes += pinned_state_of(store_pinned(c->parts.store), p->generation).bytes;
    }
    metric_single(out, "sharing_bytes", "gauge", "Sealed bytes of promoted blocks.", bytes);
    metric_family(out, "sharing_demotions_total", "counter", "Promoted generations destroyed.");
    for (size_t i = 0; i < DEMOTED_BY_STOP; i++)
        metric_sample(out, "sharing_demotions_total",
                      &(metric_labels){{{"cause", demotion_names[i]}}}, c->demotions[i]);
}
