#include "engine/llama/supervisor.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/diag.h"
#include "engine/llama/probe.h"
#include "engine/llama/process.h"

enum {
    LOAD_POLL_MS = 20,
    LOAD_LIMIT_MS = 30 * 60 * 1000,
    WATCH_POLL_MS = 50,
    HEALTH_EVERY_MS = 1000,
    HEALTH_LIMIT_MS = 15000,
    LAST_SAVES_MS = 30000,
    BACK_OFF_FIRST_MS = 100,
    BACK_OFF_MOST_MS = 30000,
    STABLE_MS = 10000, /* a process that served this long starts the back-off afresh */
    SHOWN_LINES = 8,
};

static kvs_status check_health(const supervisor *s) {
    control c = {s->host.control.socket, HEALTH_LIMIT_MS, &s->stopping};
    SCOPED(control_reply) reply = {0};
    return control_call(&c, "/health", NULL, &reply);
}

static kvs_status spawn(supervisor *s, process **out) {
    const model_settings *model = s->options->model;
    TRY(weights_add(&s->host.weights, model->file));
    for (size_t i = 0; i < s->flags.adapter_count; i++)
        TRY(weights_add(&s->host.weights, s->flags.adapters[i]));
    int trays[SLOTFILE_MAX_STREAMS];
    for (size_t i = 0; i < supervisor_seats(s); i++)
        trays[i] = pool_tray(s->pool, i)->fd;
    unlinkat(s->folder_fd, FLAGS_SOCKET, 0);
    return process_start(s->flags.argv, s->folder_fd, trays, supervisor_seats(s), out);
}

static kvs_status await_loading(supervisor *s, const process *p) {
    for (uint64_t give_up = clock_ms() + LOAD_LIMIT_MS; check_health(s) != KVS_OK;) {
        TRY(process_check(p));
        if (latch_wait_for(&s->stop, LOAD_POLL_MS) || clock_ms() > give_up)
            return FAIL(KVS_TIMEOUT, "llama-server did not finish loading the model");
    }
    return KVS_OK;
}

/* The files are hashed while the engine loads them, and must be the same ones afterwards. */
static kvs_status bring_up(supervisor *s, const process *p) {
    slot_host *host = &s->host;
    hasher model;
    hash_start(&model);
    hash_add(&model, SLICE_OF(s->flags.effect));
    TRY(weights_hash(&host->weights, &s->stopping, &model));
    TRY(await_loading(s, p));
    if (!weights_in_place(&host->weights))
        return FAIL(KVS_CONFLICT, "the model file changed while it was loaded");
    purge_inspect(s);
    control c = host->control;
    c.stop = &s->stopping;
    TRY(probe_engine(&c, s->options->model->slots, s->flags.embeds, pool_tray(s->pool, 0),
                     &host->traits));
    host->traits.model = hash_finish(&model);
    return KVS_OK;
}

static void announce(const supervisor *s) {
    static const char *const savings[] = {
        [SAVES_NOTHING] = "its state cannot be saved, so a cache lasts only in its slot",
        [SAVES_SNAPSHOTS] = "its state cannot be cut into blocks, so it is sealed whole",
        [SAVES_BLOCKS] = "its state is sealed in blocks",
    };
    const traits *found = &s->host.traits;
    diag(found->saves == SAVES_BLOCKS || s->flags.embeds ? DIAG_INFO : DIAG_WARNING,
         "model %s: llama-server is up with %zu slots of %zu tokens; %s", s->options->model->name,
         (size_t)s->options->model->slots, found->context,
         s->flags.embeds ? "it serves embeddings, and keeps no cache" : savings[found->saves]);
}

/* KVS_OK when told to stop, or to restart for a purge. */
static kvs_status watch(supervisor *s, const process *p) {
    uint64_t checked = clock_ms(), healthy = checked;
    while (!latch_wait_for(&s->stop, WATCH_POLL_MS)) {
        TRY(process_check(p));
        TRY(pool_check(s->pool));
        if (!weights_intact(&s->host.weights))
            return FAIL(KVS_CONFLICT, "the model file was written to");
        if (purge_advance(s))
            return KVS_OK;
        if (clock_ms() - checked < HEALTH_EVERY_MS)
            continue;
        kvs_status health = check_health(s);
        checked = clock_ms();
        if (health == KVS_OK)
            healthy = checked;
        else if (checked - healthy >= HEALTH_LIMIT_MS && !s->stopping)
            return FAIL(KVS_TIMEOUT, "llama-server stopped answering");
    }
    pool_wait_idle(s->pool, clock_ms() + LAST_SAVES_MS);
    return KVS_OK;
}

static kvs_status run_engine(supervisor *s, process **p, uint64_t *up_since) {
    TRY(spawn(s, p));
    TRY(bring_up(s, *p));
    process_hush(*p);
    announce(s);
    pool_open(s->pool);
    replica_set_weights(s->replica, &s->host.traits.model);
    replica_set_up(s->replica, true);
    *up_since = clock_ms();
    return watch(s, *p);
}

/* Shows the last lines, and adds the first of them that names an error to the message. */
static void explain(const supervisor *s, slice output) {
    slice last[SHOWN_LINES] = {0};
    size_t count = 0;
    while (output.len) {
        slice line = slice_trim(slice_split(&output, '\n'));
        if (line.len)
            last[count++ % SHOWN_LINES] = line;
    }
    bool quoted = false;
    for (size_t i = count > SHOWN_LINES ? count - SHOWN_LINES : 0; i < count; i++) {
        slice line = last[i % SHOWN_LINES];
        diag(DIAG_ERROR, "model %s: llama-server said: %.*s", s->options->model->name,
             SLICE_ARG(line));
        if (!quoted && (quoted = slice_contains(line, SLICE("error")) || i + 1 == count))
            status_set("%s (\"%.*s\")", status_message(), SLICE_ARG(line));
    }
}

static void clear_up(supervisor *s) {
    pool_reset(s->pool);
    weights_cleanup(&s->host.weights);
    unlinkat(s->folder_fd, FLAGS_SOCKET, 0);
}

/* A purge replaces the process with the queue kept, and is no outage. */
static kvs_status run_across_purges(supervisor *s, process **p, uint64_t *up_since) {
    for (;;) {
        TRY(run_engine(s, p, up_since));
        if (s->stopping)
            return KVS_OK;
        if (s->leaked)
            return FAIL(KVS_DENIED, "llama-server reused foreign state");
        SCOPED(buf) output = {0};
        process_stop(TAKE(*p), &output);
        clear_up(s);
    }
}

/* One life of the engine. Returns how long it served. */
static uint64_t live_once(supervisor *s) {
    process *p = NULL;
    uint64_t up_since = 0;
    outcome end;
    outcome_save(&end, run_across_purges(s, &p, &up_since));
    /* A dying process drops its connections before it can be seen to have ended. */
    if (p && process_check(p) == KVS_OK && end.status != KVS_CONFLICT && !s->leaked)
        latch_wait_for(&s->stop, WATCH_POLL_MS);
    bool exited = p && process_check(p) != KVS_OK;
    if (s->stopping)
        outcome_save(&end, FAIL(KVS_CANCELLED, "kvseal is stopping"));
    else if (exited)
        outcome_save(&end, KVS_UNAVAILABLE);
    pool_close(s->pool, end.message);

    SCOPED(buf) output = {0};
    process_stop(p, &output);
    status_set("%s", end.message);
    if (exited && !s->stopping)
        explain(s, buf_slice(&output));
    outcome_save(&end, end.status);
    if (!s->leaked) {
        status_set("%s; it will be started again", end.message);
        replica_set_down(s->replica, s->stopping ? end.message : status_message());
    }
    if (!s->stopping && !s->leaked)
        audit_alert(s->options->log, "engine-down", "model %s: %s", s->options->model->name,
                    end.message);
    clear_up(s);
    purge_abort(s, end.message);
    return up_since ? clock_ms() - up_since : 0;
}

void *supervisor_run(void *context) {
    supervisor *s = context;
    for (uint64_t pause = BACK_OFF_FIRST_MS;; pause *= 2) {
        if (live_once(s) >= STABLE_MS)
            pause = BACK_OFF_FIRST_MS;
        if (pause > BACK_OFF_MOST_MS)
            pause = BACK_OFF_MOST_MS;
        if (s->leaked || latch_wait_for(&s->stop, pause))
            return NULL;
    }
}
