#include "gateway/self_erase.h"

#include <stdlib.h>

#include "base/thread.h"
#include "crypto/random.h"
#include "gateway/identify.h"
#include "gateway/visit.h"
#include "keys/pseudonym.h"
#include "json/tree.h"
#include "json/write.h"

enum { THREADS = 4, MAX_QUEUED = 256, MAX_BODY = 1024, BUCKETS = 1 << 16 };

/* Callers whose keyed hashes collide share a rate; nobody can aim for that. */
struct self_erase_desk {
    workers *workers;
    mac_key key;
    pthread_mutex_t mutex;
    bucket users[BUCKETS], projects[BUCKETS];
};

typedef struct {
    job step;
    lane *lane;
    http_exchange *exchange; /* NULL once the client is gone */
    credential credential;
    buf names;
    erase_order order;
    bool submitted;
    uint64_t bound_for_ms; /* by a response, which is why it was refused */
    outcome ended;
    erase_result result;
} plea;

kvs_status self_erase_open(self_erase_desk **out) {
    self_erase_desk *desk = *out = calloc(1, sizeof *desk);
    if (!desk)
        return FAIL_NO_MEMORY();
    secret_key seed;
    random_fill(SPAN_OF(seed));
    mac_key_init(&desk->key, SLICE_OF(seed));
    pthread_mutex_init(&desk->mutex, NULL);
    return workers_start("self-erase", THREADS, MAX_QUEUED, &desk->workers);
}

void self_erase_free(self_erase_desk *desk) {
    if (desk)
        workers_free(desk->workers);
    free(desk);
}

static void plea_free(plea *p) {
    buf_cleanup(&p->names);
    erase_result_cleanup(&p->result);
    free(p);
}

static void turn_away(plea *p, const refusal *why) {
    visit_refuse(p->lane, p->exchange, NULL, why, (slice){0});
    plea_free(p);
}

static kvs_status check_sender(lane *l, const http_exchange *x, credential *key, refusal *why) {
    TRY(refusal_from(identify_sender(l, x, key), NULL, why));
    return refusal_from(visit_check_network(l, x, visit_policy(l, key).project),
                        VISIT_WRONG_NETWORK, why);
}

void self_erase_head(lane *l, http_exchange *x) {
    credential key;
    refusal why;
    if (check_sender(l, x, &key, &why) == KVS_OK) {
        plea *p = x->owner = calloc(1, sizeof *p);
        if (p) {
            *p = (plea){.lane = l, .exchange = x, .credential = key};
            return;
        }
        why = refusal_of(FAIL_NO_MEMORY(), NULL);
    }
    visit_refuse(l, x, NULL, &why, (slice){0});
}

static kvs_status check_size(const http_exchange *x) {
    return x->body.len <= MAX_BODY
               ? KVS_OK
               : FAIL(KVS_TOO_LARGE, "the body is larger than %d bytes", MAX_BODY);
}

void self_erase_progress(http_exchange *x) {
    refusal why;
    if (refusal_from(check_size(x), NULL, &why) != KVS_OK)
        turn_away(x->owner, &why);
}

/* Any other member is refused, not dropped: a "dry_run" or a "user" must not erase something else.
 */
static kvs_status read_level(slice body, scope_level *out) {
    json_auto_t *input = NULL;
    slice level = jtree_parse(body, &input) == KVS_OK ? jtree_text(input, "level") : (slice){0};
    if (json_object_size(input) != 1 || !(slice_is(level, "user") || slice_is(level, "session")))
        return FAIL(KVS_INVALID, "the body must be {\"level\": \"session\"} or {\"level\": "
                                 "\"user\"}; names go in X-Kvseal-User and X-Kvseal-Session");
    *out = slice_is(level, "user") ? SCOPE_USER : SCOPE_SESSION;
    return KVS_OK;
}

/* Requests ignore this header where the credential fixes the user. Here, the sender would take the
 * certificate of one user for that of another. */
static kvs_status check_named_user(const plea *p) {
    const credential *key = &p->credential;
    const caller *who = &p->order.who;
    slice named = http_header(p->exchange, "x-kvseal-user");
    if (!named.len || (key->kind != CREDENTIAL_USER && key->kind != CREDENTIAL_TOKEN))
        return KVS_OK;
    SCOPED(buf) own = {0};
    if (key->kind == CREDENTIAL_USER)
        keyring_user_name(p->lane->gateway->parts.keyring, &who->path, &who->user_id, &own);
    else
        buf_text(&own, key->user);
    if (slice_equal(named, buf_slice(&own)))
        return KVS_OK;
    return FAIL(KVS_DENIED, "this credential can erase only its own user; leave X-Kvseal-User out");
}

static kvs_status read_order(plea *p) {
    erase_order *order = &p->order;
    *order = (erase_order){.by = {ROLE_MEMBER, "gateway", p->credential.id},
                           .discreet = SCOPE_LEVELS,
                           .keeps_keys = true};
    TRY(check_size(p->exchange));
    TRY(read_level(buf_slice(&p->exchange->body), &order->level));
    TRY(identify_caller(p->lane, p->exchange, NULL, &p->credential, &p->names, &order->who));
    slice *names = order->who.path.names;
    if (order->level == SCOPE_SESSION && !names[SCOPE_SESSION].len)
        return FAIL(KVS_INVALID, "name the session to erase in X-Kvseal-Session");
    if (order->level == SCOPE_USER && opaque_id_equal(&order->who.user_id, &p->credential.id))
        return FAIL(KVS_INVALID, "a project key must name the user to erase, in X-Kvseal-User");
    if (order->level == SCOPE_USER)
        names[SCOPE_SESSION] = (slice){0};
    return check_named_user(p);
}

static bucket *bucket_of(self_erase_desk *desk, const caller *who, scope_level level) {
    hasher h;
    mac_start(&desk->key, &h);
    for (size_t i = 0; i <= level; i++)
        hash_add_field(&h, who->path.names[i]);
    if (level == SCOPE_USER)
        hash_add(&h, SLICE_OF(who->user_id));
    digest mac = mac_finish(&desk->key, &h);
    return &(level == SCOPE_USER ? desk->users : desk->projects)[digest_u64(&mac) % BUCKETS];
}

/* A user past its own rate takes nothing from the project's. */
static kvs_status take_turn(self_erase_desk *desk, const caller *who, refusal *why) {
    bucket *user = bucket_of(desk, who, SCOPE_USER), *project = bucket_of(desk, who, SCOPE_PROJECT);
    LOCKED(&desk->mutex);
    uint64_t now_ns = limits_now().steady_ns;
    bucket_set_rate(user, SELF_ERASE_PER_USER_MINUTE, now_ns);
    bucket_set_rate(project, SELF_ERASE_PER_PROJECT_MINUTE, now_ns);
    uint64_t own_ns = bucket_wait_ns(user, 0, now_ns), all_ns = bucket_wait_ns(project, 0, now_ns);
    if (!own_ns && !all_ns && bucket_take(user, 1, now_ns) && bucket_take(project, 1, now_ns))
        return KVS_OK;
    *why = refusal_of(FAIL(KVS_BUSY, "a %s may ask for %d erasures a minute",
                           own_ns ? "user" : "project",
                           own_ns ? SELF_ERASE_PER_USER_MINUTE : SELF_ERASE_PER_PROJECT_MINUTE),
                      "rate_limit_exceeded");
    why->retry_after_s = (own_ns > all_ns ? own_ns : all_ns) / 1000000000 + 1;
    return KVS_BUSY;
}

static kvs_status write_reply(const plea *p, buf *out) {
    TRY(outcome_restore(&p->ended));
    jwrite_open(out, NULL, '{');
    jwrite_hex(out, "id", SLICE_OF(p->result.id));
    jwrite_slice(out, "certificate", buf_slice(&p->result.certificate));
    buf_u8(out, '}');
    return buf_status(out);
}

/* Back on the loop. */
static void answer(job *step) {
    plea *p = CONTAINER_OF(step, plea, step);
    lane *l = p->lane;
    SCOPED(buf) reply = {0};
    kvs_status status = write_reply(p, &reply);
    refusal why = refusal_of(status, status == KVS_CONFLICT    ? "legal_hold"
                                     : status == KVS_NOT_FOUND ? "no_key"
                                                               : NULL);
    if (p->bound_for_ms) {
        why.code = "response_in_force";
        why.retry_after_s = (p->bound_for_ms + 999) / 1000;
    }
    if (p->exchange && status == KVS_OK)
        http_reply(p->exchange, 200, "application/json", (slice){0}, buf_slice(&reply));
    else if (p->exchange)
        visit_refuse(l, p->exchange, NULL, &why, (slice){0});
    plea_free(p);
    l->running--;
}

/* A response could follow such a user only by something that outlived the erasure. One who has a
 * user key stays bound by that key. */
static kvs_status check_unbound(plea *p) {
    const gateway_parts *parts = &p->lane->gateway->parts;
    opaque_id pseudonym;
    if (p->order.level == SCOPE_USER && p->credential.kind != CREDENTIAL_USER &&
        pseudonym_find(parts->keyring, &p->order.who.path, &pseudonym) == KVS_OK)
        p->bound_for_ms = watch_binds_for_ms(parts->watch, &pseudonym);
    if (!p->bound_for_ms)
        return KVS_OK;
    return FAIL(KVS_CONFLICT, "nothing was erased: the response to an alert binds this user. Until "
                              "it ends, erase sessions, or ask an administrator to erase the user");
}

static kvs_status erase(plea *p) {
    const gateway *g = p->lane->gateway;
    if (g->draining)
        return FAIL(KVS_UNAVAILABLE, "nothing was erased: kvseal is stopping");
    TRY(identify_recheck(p->lane, &p->credential));
    TRY(check_unbound(p));
    return g->parts.erase(g->parts.eraser, &p->order, &p->result);
}

/* On a worker. */
static void carry_out(job *step) {
    plea *p = CONTAINER_OF(step, plea, step);
    outcome_save(&p->ended, erase(p));
    p->step.run = answer;
    loop_post(p->lane->loop, &p->step);
}

static kvs_status submit(plea *p, refusal *why) {
    self_erase_desk *desk = p->lane->gateway->erasures;
    TRY(refusal_from(read_order(p), NULL, why));
    TRY(take_turn(desk, &p->order.who, why));
    p->step.run = carry_out;
    TRY(refusal_from(workers_submit(desk->workers, &p->step), NULL, why));
    p->submitted = true;
    p->lane->running++;
    return KVS_OK;
}

void self_erase_body(http_exchange *x) {
    refusal why;
    if (submit(x->owner, &why) != KVS_OK)
        turn_away(x->owner, &why);
}

/* An erasure goes on if its client leaves. */
void self_erase_gone(http_exchange *x) {
    plea *p = x->owner;
    p->exchange = NULL;
    if (!p->submitted)
        plea_free(p);
}
