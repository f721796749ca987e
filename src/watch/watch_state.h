/* What a watch holds. Private to watch.c, pass.c and desk.c. */
#pragma once

#include "watch/restraints.h"
#include "watch/watch.h"
#include "watch/webhook.h"

enum { WATCH_QUEUE = 1024, WATCH_FOCUS_SETS = 512, WATCH_FOCUS_WAYS = 4 };

typedef struct {
    _Atomic uint64_t project_tag, from_ms, until_ms;
} watch_focus_cell;

struct watch {
    db *db;
    audit_log *log;
    webhook *webhook;
    char node[ALERT_NAME_MAX + 1];

    sketch_key key;
    tracker *tracker;
    restraints restraints;
    watch_focus_cell focus[WATCH_FOCUS_SETS][WATCH_FOCUS_WAYS];
    _Atomic uint64_t probes, tokens;
    _Atomic uint64_t findings[FOUND_KINDS], contained, lost;

    pthread_t thread;
    bool running;
    pthread_mutex_t queue_mutex;
    pthread_cond_t wake;
    buf queue; /* of alert_row */
    bool stopping;

    pthread_mutex_t desk_mutex; /* for the rest */
    buf unsaved;                /* alert_rows that were announced, but could not be stored */
    buf heard;                  /* sorted marks of the other nodes' recent alerts */
    struct {
        watch_listener *call;
        void *context;
    } listeners[WATCH_MAX_LISTENERS];
    size_t listener_count;
};

/* Hands an alert to the watch's thread. Fills in its id, times, count and node. */
void desk_raise(watch *w, alert_row *row);

/* One pass over what was raised: stores, announces and responds. Blocks. */
KVS_MUST_USE kvs_status desk_work(watch *w);
