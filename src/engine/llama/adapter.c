/* llama-server as an engine: one supervised process, whose slots kvseal owns. */
#include "engine/adapter.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/file.h"
#include "engine/llama/chain.h"
#include "engine/llama/process.h"
#include "engine/llama/supervisor.h"

/* The engine answers between batches, and one batch can take long on a CPU. */
enum { CONTROL_LEAST_MS = 60000 };

typedef struct {
    supervisor supervisor;
    http_endpoint endpoint;
    pthread_t thread;
    bool started;
} llama;

static kvs_status check_settings(const engine_options *options, flags *out) {
    const model_settings *model = options->model;
    if (model->slots > SLOTFILE_MAX_STREAMS)
        return FAIL(KVS_INVALID, "slots: llama-server has at most %d", SLOTFILE_MAX_STREAMS);
    if (model->slots * model->context > INT32_MAX)
        return FAIL(KVS_INVALID, "slots times context is too large; lower one of them");
    char binary[PATH_MAX], settings_file[PATH_MAX];
    TRY(process_find(model->binary, binary));
    (void)snprintf(settings_file, sizeof settings_file, "%s", options->settings->path);
    TRY(flags_build(model, binary, dirname(settings_file), out));
    SCOPED(weights) files = {0};
    return weights_add(&files, model->file);
}

/* Takes the first folder that no running engine holds, so that none pile up after crashes. */
static kvs_status claim_folder(const char *state, descriptor *out) {
    for (unsigned number = 0;; number++) {
        char relative[32], path[PATH_MAX];
        (void)snprintf(relative, sizeof relative, "engines/%u", number);
        TRY(file_join(path, state, relative));
        TRY(file_make_folder(path));
        *out = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (*out >= 0 && fchmod(*out, 0700) == 0 && flock(*out, LOCK_EX | LOCK_NB) == 0)
            return KVS_OK;
        if (errno != EWOULDBLOCK)
            return FAIL_ERRNO("cannot make the private folder %s", path);
        descriptor_cleanup(out);
    }
}

/* A socket's path has at most 107 bytes, so it is reached through the folder's descriptor. */
static void name_socket(llama *l) {
    supervisor *s = &l->supervisor;
    /* A connection that is kept open would occupy one of the engine's threads. */
    l->endpoint =
        (http_endpoint){.id = http_endpoint_id(), .authority = "localhost", .one_request = true};
    struct sockaddr_un *address = (struct sockaddr_un *)&l->endpoint.address;
    address->sun_family = AF_UNIX;
    (void)snprintf(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d/" FLAGS_SOCKET,
                   s->folder_fd);
    uint64_t patience = s->options->settings->timeouts.engine_ms;
    s->host.control =
        (control){address->sun_path, patience > CONTROL_LEAST_MS ? patience : CONTROL_LEAST_MS};
}

static kvs_status start(engine *e, const engine_options *options, void **state) {
    llama *l = *state = calloc(1, sizeof *l);
    if (!l)
        return FAIL_NO_MEMORY();
    supervisor *s = &l->supervisor;
    s->options = options;
    s->folder_fd = -1;
    s->host.store = options->store;
    s->host.min_batch = options->model->min_batch;
    s->stop = LATCH_INIT;
    TRY(check_settings(options, &s->flags));
    TRY(claim_folder(options->settings->state, &s->folder_fd));
    name_socket(l);
    pool_limits limits = {options->model->queue, options->settings->timeouts.engine_ms};
    TRY(pool_new(&s->host, &l->endpoint, supervisor_seats(s), limits, &s->pool));
    s->replica = replica_add(e, "llama-server");
    if (!s->replica)
        return FAIL_NO_MEMORY();
    TRY(thread_start(&l->thread, "llama-watch", supervisor_run, s));
    l->started = true;
    return KVS_OK;
}

static void stop(void *state) {
    llama *l = state;
    supervisor *s = &l->supervisor;
    s->stopping = true;
    latch_open(&s->stop);
    if (l->started)
        pthread_join(l->thread, NULL);
    pool_free(s->pool);
    descriptor_cleanup(&s->folder_fd);
    flags_cleanup(&s->flags);
    free(l);
}

/* Its other routes drop the choice of slot, or do not tell their tokens beforehand. */
static bool offers(const void *state, engine_route route) {
    if (((const llama *)state)->supervisor.flags.embeds)
        return route == ROUTE_EMBEDDINGS;
    return route == ROUTE_CHAT || route == ROUTE_COMPLETIONS || route == ROUTE_CHAT_TOKENS;
}

static const char *why_not(const void *state, engine_route route) {
    if (offers(state, ROUTE_EMBEDDINGS))
        return "it serves only embeddings";
    return route == ROUTE_EMBEDDINGS ? "they need a model of their own, with --embeddings in `args`"
                                     : NULL;
}

static supervisor *supervisor_of(void *state) {
    return &((llama *)state)->supervisor;
}

static void acquire(void *state, ticket *t) {
    supervisor *s = supervisor_of(state);
    t->replica = s->replica;
    if (offers(state, t->route)) {
        pool_acquire(s->pool, t);
        return;
    }
    outcome_save(&t->result,
                 FAIL(KVS_INVALID, "llama-server cannot isolate %s", engine_route_path(t->route)));
    t->answered(t);
}

static void cancel(void *state, ticket *t) {
    pool_cancel(supervisor_of(state)->pool, t);
}

static void close_for_leak(supervisor *s, const ticket *t) {
    char cause[STATUS_MESSAGE_MAX];
    (void)snprintf(cause, sizeof cause,
                   "llama-server reused %" PRIu64 " tokens where the caller had %" PRIu64
                   " of its own, so it was stopped; check the engine's build, then restart kvseal",
                   t->cached_tokens, t->most_cached);
    s->leaked = true;
    replica_set_down(s->replica, cause);
    pool_close(s->pool, cause);
    audit_alert(s->options->log, "foreign-state", "model %s: %s", s->options->model->name, cause);
}

static void release(void *state, ticket *t) {
    supervisor *s = supervisor_of(state);
    if (t->cached_tokens != TOKENS_UNKNOWN && t->cached_tokens > t->most_cached)
        close_for_leak(s, t);
    if (t->route == ROUTE_CHAT_TOKENS)
        t->settled(t);
    else
        pool_release(s->pool, t);
}

static copy_fate scrub(void *state, uint64_t deadline_ms) {
    return pool_scrub(supervisor_of(state)->pool, deadline_ms);
}

static kvs_status restart(void *state, purge_reach *out) {
    *out = PURGE_RESTARTED;
    return purge_ask(supervisor_of(state));
}

static void describe(void *state, buf *out) {
    pool_describe(supervisor_of(state)->pool, out);
}

static const char *why_no_preambles(void *state) {
    supervisor *s = supervisor_of(state);
    saving saves = SAVES_BLOCKS;
    size_t context;
    if (s->flags.embeds)
        return "it serves only embeddings";
    if (pool_traits(s->pool, &saves, &context) == KVS_OK && saves != SAVES_BLOCKS)
        return "this model's state cannot be cut into blocks";
    return NULL;
}

static kvs_status render(void *state, slice messages, engine_rendering *out) {
    supervisor *s = supervisor_of(state);
    saving saves;
    size_t context;
    TRY(pool_traits(s->pool, &saves, &context));
    SCOPED(buf) body = {0};
    buf_printf(&body, "{%.*s}", SLICE_ARG(messages));
    TRY(buf_status(&body));
    control c = s->host.control;
    c.stop = out->stop;
    prompt read = {0};
    kvs_status status = prompt_read(&c, ROUTE_CHAT, buf_slice(&body), context, &read);
    out->tokens = read.tokens;
    out->block_tokens = CHAIN_BLOCK_TOKENS;
    out->keeps_partial = true;
    return status;
}

const engine_adapter llama_adapter = {
    .start = start,
    .stop = stop,
    .offers = offers,
    .acquire = acquire,
    .cancel = cancel,
    .release = release,
    .scrub = scrub,
    .describe = describe,
    .why_not = why_not,
    .why_no_preambles = why_no_preambles,
    .render = render,
    .purge = restart,
};
