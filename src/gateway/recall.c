#include "gateway/recall.h"

#include <stdlib.h>

#include "answers/keys.h"
#include "answers/paraphrase.h"
#include "answers/question.h"
#include "base/clock.h"
#include "gateway/probe.h"

enum { LOOKUP_THREADS = 8, SAVE_THREADS = 2, MAX_WAITING = 256 };
enum { LOOKUP_MS = 3000, SAVE_MS = 10000, SAVE_AWAITED_MS = 1000 };

struct recall_desk {
    workers *lookups, *saves;
    _Atomic uint64_t results[RECALL_RESULTS];
    pthread_mutex_t mutex;
    pthread_cond_t saved;
    list saving;
};
DEFINE_OWNED(recall_desk, recall_desk_free)

kvs_status recall_desk_open(recall_desk **out) {
    OWNED(recall_desk) desk = calloc(1, sizeof *desk);
    if (!desk)
        return FAIL_NO_MEMORY();
    pthread_mutex_init(&desk->mutex, NULL);
    pthread_cond_init(&desk->saved, NULL);
    list_init(&desk->saving);
    TRY(workers_start("recall", LOOKUP_THREADS, MAX_WAITING, &desk->lookups));
    TRY(workers_start("recall-save", SAVE_THREADS, MAX_WAITING, &desk->saves));
    *out = TAKE(desk);
    return KVS_OK;
}

void recall_desk_free(recall_desk *desk) {
    if (!desk)
        return;
    workers_free(desk->lookups);
    workers_free(desk->saves);
    free(desk);
}

void recall_count(recall_desk *desk, recall_result result) {
    desk->results[result]++;
}

void recall_write_metrics(recall_desk *desk, buf *out) {
    static const char name[] = "response_cache_total";
    static const char *const results[] = {[RECALL_BYPASS] = "bypass", "miss", "exact", "semantic"};
    metric_family(out, name, "counter", "Requests under a policy with a response cache.");
    for (size_t i = RECALL_BYPASS; i < RECALL_RESULTS; i++)
        metric_sample(out, name, &(metric_labels){{{"result", results[i]}}}, desk->results[i]);
}

void recall_free(recall *r) {
    if (!r)
        return;
    pin_release(r->pin);
    recording_cleanup(&r->recording);
    buf_cleanup(&r->question);
    buf_cleanup(&r->vector);
    free(r);
}

static drawer drawer_of(const recall *r) {
    return (drawer){r->lane->gateway->parts.store, r->pin, clock_wall_ms(), r->ttl_ms,
                    r->deadline_ms};
}

static bool is_being_saved(recall_desk *desk, const pin *p) {
    LIST_EACH(link, &desk->saving)
        if (opaque_id_equal(pin_user(CONTAINER_OF(link, recall, saving)->pin), pin_user(p)))
            return true;
    return false;
}

static void await_own_saves(const recall *r) {
    recall_desk *desk = r->lane->gateway->recalls;
    uint64_t deadline_ms = r->deadline_ms - LOOKUP_MS + SAVE_AWAITED_MS;
    LOCKED(&desk->mutex);
    while (is_being_saved(desk, r->pin) &&
           thread_wait_until(&desk->saved, &desk->mutex, deadline_ms))
        ;
}

/* The generation keys every name, and the user's id narrows a generation that several share. */
static bool find_partition(recall *r, digest *out) {
    const conversion *c = r->conversion;
    if (!engine_identity(r->engine, &r->model))
        return false;
    hasher h;
    hash_start(&h);
    hash_add(&h, SLICE_OF(*pin_user(r->pin)));
    hash_add(&h, SLICE_OF(r->model));
    hash_add(&h, SLICE_OF(r->policy));
    hash_add_field(&h, slice_text(c->api->path));
    hash_add_field(&h, slice_text(engine_route_path(c->api->route)));
    hash_add_field(&h, slice_text(r->recording.either_form ? "" : c->stream ? "events" : "whole"));
    *out = hash_finish(&h);
    return true;
}

typedef struct {
    embedder embedder;
    const recall *recall;
} engine_embedder;

/* Under the caller's own pin, so that the embeddings engine isolates and forgets the question as it
 * would a request of theirs. */
static bool embed(embedder *e, const slice *texts, size_t count, buf *out) {
    const recall *r = CONTAINER_OF(e, engine_embedder, embedder)->recall;
    latch never = LATCH_INIT;
    probe_target target = {r->lane, r->embeddings, .route = ROUTE_EMBEDDINGS, .stop = &never,
                           .deadline_ms = r->deadline_ms};
    return clock_ms() < r->deadline_ms &&
           probe_embed(&target, r->pin, r->org, texts, count, out) == KVS_OK;
}

static bool find_paraphrase(recall *r, const drawer *d, const answer_keys *keys) {
    digest parts[2] = {keys->context};
    if (!r->embeddings || !keys->question || !engine_identity(r->embeddings, &parts[1]))
        return false;
    r->index = hash_of(SLICE_OF(parts));
    jnode_unescape(keys->question, &r->question);
    card asked = {.question = buf_slice(&r->question)};
    engine_embedder e = {{embed, (double)r->similarity / 100}, r};
    if (r->question.failed || !question_is_comparable(asked.question) ||
        !embed(&e.embedder, &asked.question, 1, &r->vector)) {
        buf_cleanup(&r->question);
        return false;
    }
    asked.vector = buf_slice(&r->vector);
    return paraphrase_find(d, &e.embedder, &r->index, &asked, &r->recording.bytes);
}

static recall_result find(recall *r) {
    SCOPED(jdoc) doc = {0};
    if (jdoc_scan(&doc, r->request) != KVS_OK)
        return RECALL_BYPASS;
    r->recording.either_form = recording_takes_either_form(r->conversion, doc.root);
    digest partition;
    answer_keys keys;
    if (!find_partition(r, &partition) || answer_keys_of(&partition, doc.root, &keys) != KVS_OK)
        return RECALL_BYPASS;
    r->exact = keys.exact;
    await_own_saves(r);
    drawer d = drawer_of(r);
    if (drawer_get_answer(&d, &r->exact, &r->recording.bytes))
        return RECALL_EXACT;
    return find_paraphrase(r, &d, &keys) ? RECALL_SEMANTIC : RECALL_MISS;
}

static void look_up(job *j) {
    recall *r = CONTAINER_OF(j, recall, work);
    r->result = find(r);
    loop_post(r->lane->loop, &r->found);
}

bool recall_look_up(recall *r) {
    r->work.run = look_up;
    r->deadline_ms = clock_ms() + LOOKUP_MS;
    return workers_submit(r->lane->gateway->recalls->lookups, &r->work) == KVS_OK;
}

static void end_saving(recall *r) {
    recall_desk *desk = r->lane->gateway->recalls;
    {
        LOCKED(&desk->mutex);
        list_remove(&r->saving);
        pthread_cond_broadcast(&desk->saved);
    }
    recall_free(r);
}

static void save(job *j) {
    recall *r = CONTAINER_OF(j, recall, work);
    drawer d = drawer_of(r);
    if (drawer_put_answer(&d, &r->exact, buf_slice(&r->recording.bytes)) && r->question.len)
        drawer_put_card(&d, &r->index,
                        &(card){r->exact, buf_slice(&r->question), buf_slice(&r->vector)});
    end_saving(r);
}

void recall_save(recall *r) {
    recall_desk *desk = r->lane->gateway->recalls;
    r->work.run = save;
    r->deadline_ms = clock_ms() + SAVE_MS;
    {
        LOCKED(&desk->mutex);
        list_push(&desk->saving, &r->saving);
    }
    if (workers_submit(desk->saves, &r->work) != KVS_OK)
        end_saving(r);
}
