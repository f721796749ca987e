/* The steps for one prompt: join, screen, count, classify, render, log, compute. */
#include "gateway/promoter.h"

#include <stdlib.h>

#include "base/clock.h"
#include "gateway/promotion.h"
#include "sharing/verdicts.h"

enum {
    RETRY_MS = 60000,
    REVIEW_MS =
        600000, /* a template may print the date, and an engine come back with new weights */
};

/* How the check of one prompt ended. */
typedef enum {
    CHECK_PROMOTED,
    CHECK_KNOWN,
    CHECK_RARE,
    CHECK_PRIVATE,
    CHECK_DROPPED,
    CHECK_FAILED,
    CHECK_ENDS
} check_end;

struct promoter {
    promotion_site site;
    pthread_t thread;
    offers waiting;
    atomic_bool stopping;
    pin_watch watch;
    census *census;      /* made for the first prompt */
    bool classifier_out; /* it gave no verdict when last asked */
    _Atomic uint64_t ends[CHECK_ENDS];
};

static const gateway_parts *parts_of(const promoter *p) {
    return &p->site.lane->gateway->parts;
}

static void postpone(prefix *const *entries, size_t count, uint64_t by_ms) {
    for (size_t i = 0; i < count; i++)
        entries[i]->due_ms = clock_ms() + by_ms;
}

static kvs_status classify(promoter *p, const promotion *work, prefix *const *entries,
                           size_t *count) {
    const classifier_settings *s = &screen_settings(work->leave->rules)->classifier;
    if (!s->url)
        return KVS_OK;
    kvs_status status = verdicts_obtain(s, work->outline, entries, *count, &p->site.cancel, count);
    if (status == KVS_CANCELLED)
        return status;
    if (status != KVS_OK && !p->classifier_out)
        audit_alert(parts_of(p)->log, "classifier-failed",
                    "prefixes stay private until sharing.classifier gives verdicts: %s",
                    status_message());
    p->classifier_out = status != KVS_OK;
    return status;
}

/* `entries` are those of the cuts that are clean and common. */
static check_end promote(promoter *p, promotion *work, prefix *const *entries, size_t count) {
    prefix *longest = entries[count - 1];
    if (clock_ms() < longest->due_ms)
        return longest->promoted ? CHECK_KNOWN : CHECK_DROPPED;
    if (classify(p, work, entries, &count) != KVS_OK) {
        longest->due_ms = clock_ms() + RETRY_MS;
        return CHECK_FAILED;
    }
    if (!count || clock_ms() < entries[count - 1]->due_ms)
        return CHECK_PRIVATE;
    work->cut = outline_at(work->outline, count - 1);
    work->is_new = !entries[count - 1]->promoted;
    kvs_status status = promotion_run(&p->site, work);
    if (status != KVS_OK) {
        postpone(entries + count - 1, 1, status == KVS_INVALID ? REVIEW_MS : RETRY_MS);
        return status == KVS_INVALID || status == KVS_BUSY ? CHECK_DROPPED : CHECK_FAILED;
    }
    postpone(entries, count, REVIEW_MS);
    for (size_t i = 0; i < count; i++)
        entries[i]->promoted = true;
    return work->is_new ? CHECK_PROMOTED : CHECK_KNOWN;
}

/* Each sender's own text is screened before it counts. Otherwise the last of them could choose an
 * ending that hides the first half of the others' secret. */
static size_t count_clean(const screen *rules, const outline *o) {
    size_t count = outline_count(o);
    size_t clean = screen_clean(rules, buf_slice(&o->text), outline_end(o, count));
    while (count && outline_end(o, count) > clean)
        count--;
    return count;
}

static check_end examine(promoter *p, const offer *sent, const commons_leave *leave) {
    SCOPED(cleartext) body = {0};
    SCOPED(outline) text = {0};
    if (offer_open(sent, &body) != KVS_OK)
        return CHECK_DROPPED;
    if (outline_read(buf_slice(&body), sent->is_chat, &text) != KVS_OK)
        return CHECK_FAILED;
    size_t clean = count_clean(leave->rules, &text), common;
    if (!clean)
        return CHECK_PRIVATE;
    SCOPED(buf) room = {0};
    prefix **entries = (prefix **)(void *)buf_reserve(&room, clean * sizeof(prefix *));
    if (!entries || (!p->census && census_new(&p->census) != KVS_OK) ||
        census_count(p->census, leave->generation, pin_user(sent->pin), &text, clean,
                     screen_settings(leave->rules)->min_users, entries, &common) != KVS_OK)
        return CHECK_FAILED;
    return common ? promote(p, &(promotion){sent, leave, &text}, entries, common) : CHECK_RARE;
}

static void on_demotion(pin_watch *watch) {
    CONTAINER_OF(watch, promoter, watch)->site.cancel = true;
}

/* What waited through a demotion must not bring the same prefix straight back. */
static bool is_stale(const offer *sent) {
    return !pin_alive(sent->pin) || (sent->promoted && !pin_alive(sent->promoted));
}

static check_end check(promoter *p, const offer *sent) {
    SCOPED(commons_leave) leave = {0};
    p->site.cancel = false;
    if (p->stopping || is_stale(sent) ||
        commons_join(parts_of(p)->commons, slice_text(sent->org), slice_text(sent->project),
                     &leave) != KVS_OK ||
        !pin_watch_start(leave.generation, &p->watch))
        return CHECK_DROPPED;
    check_end end = examine(p, sent, &leave);
    pin_watch_stop(leave.generation, &p->watch);
    return end == CHECK_FAILED && p->site.cancel ? CHECK_DROPPED : end;
}

static void *run(void *context) {
    promoter *p = context;
    for (offer *next; (next = offers_next(&p->waiting)); offer_free(next))
        p->ends[check(p, next)]++;
    return NULL;
}

kvs_status promoter_start(lane *l, engine *e, promoter **out) {
    promoter *p = malloc(sizeof *p);
    if (!p)
        return FAIL_NO_MEMORY();
    *p = (promoter){{l, e, LATCH_INIT}, .watch = {.died = on_demotion}};
    offers_init(&p->waiting);
    kvs_status status = thread_start(&p->thread, "promoter", run, p);
    if (status == KVS_OK)
        *out = p;
    else
        free(p);
    return status;
}

void promoter_free(promoter *p) {
    if (!p)
        return;
    p->stopping = true;
    p->site.cancel = true;
    latch_open(&p->site.stop);
    offers_close(&p->waiting);
    pthread_join(p->thread, NULL);
    census_free(p->census);
    free(p);
}

offer *promoter_admit(promoter *p, const credential *key, request *r) {
    if (engine_shares_preambles(p->site.engine) != KVS_OK)
        return NULL;
    pin *promoted = r->public_count < TICKET_MAX_PUBLIC
                        ? commons_lend(parts_of(p)->commons, slice_text(key->org))
                        : NULL;
    if (promoted)
        r->public_pins[r->public_count++] = promoted;
    engine_route route = r->conversion.api->route;
    if (!pin_stores(r->conversion.pin) ||
        (route != ROUTE_CHAT && route != ROUTE_MESSAGES && route != ROUTE_RESPONSES))
        return NULL;
    offer *made = NULL;
    if (offer_new(&p->waiting, r->conversion.pin, key->org, key->project, buf_slice(&r->body),
                  &made) != KVS_OK) {
        p->ends[CHECK_DROPPED]++;
        return NULL;
    }
    made->is_chat = route == ROUTE_CHAT;
    made->promoted = promoted ? pin_retain(promoted) : NULL;
    return made;
}

void promoter_write_metrics(const lineup *u, buf *out) {
    static const char *const results[CHECK_ENDS] = {"promoted", "known",   "rare",
                                                    "private",  "dropped", "failed"};
    metric_family(out, "sharing_waiting", "gauge",
                  "Prompts that wait for their check, or are in it.");
    for (size_t i = 0; i < u->model_count; i++)
        metric_sample(out, "sharing_waiting",
                      &(metric_labels){{{"model", engine_model(u->models[i]->engine)->name}}},
                      offers_count(&u->models[i]->promoter->waiting));
    metric_family(out, "sharing_checks_total", "counter", "Prompts checked for selective sharing.");
    for (size_t i = 0; i < u->model_count; i++) {
        const char *model = engine_model(u->models[i]->engine)->name;
        for (size_t end = 0; end < CHECK_ENDS; end++)
            metric_sample(out, "sharing_checks_total",
                          &(metric_labels){{{"model", model}, {"result", results[end]}}},
                          u->models[i]->promoter->ends[end]);
    }
}
