#include "watch/watch.h"

#include <stdio.h>
#include <stdlib.h>

#include "audit/writer.h"
#include "base/clock.h"
#include "base/diag.h"
#include "base/metric.h"
#include "base/thread.h"
#include "crypto/random.h"
#include "watch/alert.h"
#include "watch/gone.h"
#include "watch/watch_state.h"

enum { POLL_MS = 1000, SWEEP_MS = 60000 };

/* False once the watch stops. */
static bool await_work(watch *w, uint64_t most_ms) {
    uint64_t deadline_ms = clock_ms() + most_ms;
    LOCKED(&w->queue_mutex);
    while (!w->stopping && !w->queue.len &&
           thread_wait_until(&w->wake, &w->queue_mutex, deadline_ms)) {
    }
    return !w->stopping;
}

static void *run(void *context) {
    watch *w = context;
    uint64_t swept_ms = clock_ms();
    for (bool goes_on = true, failed = false; goes_on;) {
        goes_on = await_work(w, failed || db_is_shared(w->db) ? POLL_MS : SWEEP_MS);
        bool fails = desk_work(w) != KVS_OK;
        if (fails && !failed)
            diag(DIAG_WARNING, "%s", status_message());
        failed = fails;
        if (clock_ms() - swept_ms >= SWEEP_MS)
            tracker_sweep(w->tracker, swept_ms = clock_ms());
    }
    return NULL;
}

static void on_own_alert(void *context, uint64_t wall_ms, const char *kind, const char *message) {
    alert_row row = {.last_ms = wall_ms, .action = ACTION_ALERT};
    snprintf(row.kind, sizeof row.kind, "%s", kind);
    snprintf(row.message, sizeof row.message, "%s", message);
    desk_raise(context, &row);
}

kvs_status watch_start(db *d, audit_log *log, const settings *s, watch **out) {
    OWNED(watch) w = calloc(1, sizeof(watch));
    if (!w)
        return FAIL_NO_MEMORY();
    w->db = d;
    w->log = log;
    snprintf(w->node, sizeof w->node, "%s",
             settings_in_fleet(s) ? s->fleet.node : writer_journal(audit_writer(log))->origin);
    pthread_mutex_init(&w->restraints.mutex, NULL);
    pthread_mutex_init(&w->queue_mutex, NULL);
    pthread_mutex_init(&w->desk_mutex, NULL);
    pthread_cond_init(&w->wake, NULL);
    random_fill(SPAN_OF(w->key));
    TRY(tracker_new(&w->key, TRACKER_USERS, &w->tracker));
    TRY(webhook_new(&w->webhook));
    watch_configure(w, s);
    TRY(desk_work(w));
    TRY(thread_start(&w->thread, "watch", run, w));
    w->running = true;
    audit_on_alert(log, on_own_alert, w);
    *out = TAKE(w);
    return KVS_OK;
}

void watch_stop(watch *w) {
    if (!w || !w->running)
        return;
    audit_on_alert(w->log, NULL, NULL);
    {
        LOCKED(&w->queue_mutex);
        w->stopping = true;
        pthread_cond_signal(&w->wake);
    }
    pthread_join(w->thread, NULL);
    w->running = false;
}

void watch_free(watch *w) {
    if (!w)
        return;
    watch_stop(w);
    webhook_free(w->webhook);
    tracker_free(w->tracker);
    restraints_cleanup(&w->restraints);
    buf_cleanup(&w->queue);
    buf_cleanup(&w->unsaved);
    buf_cleanup(&w->heard);
    free(w);
}

kvs_status watch_check(const settings *s) {
    return webhook_check(&s->watch.webhook);
}

void watch_configure(watch *w, const settings *s) {
    w->probes = s->watch.probes;
    w->tokens = s->watch.tokens;
    webhook_configure(w->webhook, s);
}

void watch_subscribe(watch *w, watch_listener *heard, void *context) {
    LOCKED(&w->desk_mutex);
    if (w->listener_count == WATCH_MAX_LISTENERS)
        abort();
    w->listeners[w->listener_count].call = heard;
    w->listeners[w->listener_count++].context = context;
}

void watch_focus(watch *w, slice org, slice project, uint64_t from_ms, uint64_t until_ms) {
    tracker_subject who;
    tracker_name(w->tracker, org, project, &who);
    LOCKED(&w->queue_mutex);
    watch_focus_cell *ways = w->focus[who.project_tag % WATCH_FOCUS_SETS], *cell = ways;
    for (size_t i = 1; i < WATCH_FOCUS_WAYS && cell->project_tag != who.project_tag; i++)
        if (ways[i].project_tag == who.project_tag || ways[i].until_ms < cell->until_ms)
            cell = &ways[i];
    cell->project_tag = who.project_tag;
    cell->from_ms = from_ms;
    cell->until_ms = until_ms;
}

void watch_forget(watch *w, keyring *k, slice org, slice project, const opaque_id *pseudonym) {
    if (!w)
        return;
    opaque_id user = tracker_forget(w->tracker, org, project, pseudonym);
    if (gone_from_tree(k, org, project, &(opaque_id){0}))
        tracker_drop_scope(w->tracker, org, project);
    else if (opaque_id_is_set(&user) && gone_from_tree(k, org, project, &user))
        tracker_drop_user(w->tracker, &user);
}

uint64_t watch_binds_for_ms(watch *w, const opaque_id *pseudonym) {
    return restraints_left_ms(&w->restraints, pseudonym, clock_wall_ms());
}

void watch_settle(watch *w) {
    if (w && desk_work(w) != KVS_OK)
        diag(DIAG_WARNING, "%s", status_message());
}

void watch_write_metrics(watch *w, buf *out) {
    metric_family(out, "watch_alerts_total", "counter", "Alerts on tenants, repeats included.");
    for (found_kind kind = FOUND_SPREAD; kind < FOUND_KINDS; kind++)
        metric_sample(out, "watch_alerts_total", &(metric_labels){{{"kind", alert_kind(kind)}}},
                      w->findings[kind] + (kind == FOUND_SPREAD ? w->findings[FOUND_PROBING] : 0));
    metric_single(out, "watch_contained_total", "counter",
                  "Cases of probing where reuse does not cross users.", w->contained);
    metric_single(out, "watch_lost_total", "counter",
                  "Alerts that a full queue kept from the list.", w->lost);
    metric_single(out, "watch_principals", "gauge", "Users whose recent requests are remembered.",
                  tracker_user_count(w->tracker));
    metric_family(out, "watch_responses", "gauge", "Responses in force.");
    for (watch_action action = 0; action < ACTION_ALERT; action++)
        metric_sample(out, "watch_responses",
                      &(metric_labels){{{"action", alert_action_name(action)}}},
                      restraints_count(&w->restraints, action, clock_wall_ms()));
    webhook_write_metrics(w->webhook, out);
}
