#include "keys/pin_state.h"

#include "base/encode.h"
#include "crypto/random.h"
#include "crypto/secret.h"

kvs_status pin_new(pin **out) {
    pin *p = secret_alloc(sizeof *p);
    if (!p)
        return FAIL_NO_MEMORY();
    atomic_init(&p->references, 1);
    atomic_init(&p->alive, true);
    pthread_mutex_init(&p->mutex, NULL);
    list_init(&p->watches);
    *out = p;
    return KVS_OK;
}

void pin_randomize(pin *p) {
    struct {
        secret_key key;
        opaque_id generation;
    } fresh;
    random_fill(SPAN_OF(fresh));
    mac_key_init(&p->key, SLICE_OF(fresh.key));
    p->generation = fresh.generation;
    explicit_bzero(&fresh, sizeof fresh);
}

kvs_status pin_ephemeral(pin **out) {
    TRY(pin_new(out));
    pin_randomize(*out);
    return KVS_OK;
}

pin *pin_retain(pin *p) {
    atomic_fetch_add_explicit(&p->references, 1, memory_order_relaxed);
    return p;
}

void pin_release(pin *p) {
    if (!p || atomic_fetch_sub(&p->references, 1) != 1)
        return;
    if (p->set) {
        LOCKED(&p->set->mutex);
        list_remove(&p->link);
    }
    secret_free(p, sizeof *p);
}

bool pin_is_shared(const pin *p) {
    return atomic_load(&p->references) > 1;
}

const opaque_id *pin_generation(const pin *p) {
    return &p->generation;
}

const opaque_id *pin_org(const pin *p) {
    return &p->org;
}

const opaque_id *pin_user(const pin *p) {
    return &p->user;
}

bool pin_allocated(const pin *p) {
    return p->allocated;
}

const opaque_id *pin_pseudonym(const pin *p) {
    return &p->pseudonym;
}

bool pin_alive(const pin *p) {
    return atomic_load(&p->alive) && (!p->leased || pin_set_has_lease(p->set));
}

static bool is_durable(const pin *p) {
    for (size_t i = 0; i < COUNT_OF(p->changes); i++)
        if (p->changes[i] > p->set->durable)
            return false;
    return true;
}

bool pin_is_provisional(const pin *p) {
    return p->set && p->set->lease_clock_ms && pin_alive(p) &&
           (p->early ? p->set->credentials_stale : p->stores && !is_durable(p));
}

bool pin_caller_erased(const pin *p) {
    return atomic_load(&p->caller_erased);
}

bool pin_stores(const pin *p) {
    return p->stores;
}

bool pin_is_public(const pin *p) {
    return p->is_public;
}

static kvs_status check_alive(const pin *p) {
    return pin_alive(p) ? KVS_OK : FAIL(KVS_ERASED, "the request's cache key was destroyed");
}

kvs_status pin_wait_durable(pin *p, uint64_t deadline_ms) {
    TRY(check_alive(p));
    if (!p->stores)
        return FAIL(KVS_UNAVAILABLE, "the request runs uncached");
    pin_set *set = p->set;
    LOCKED(&set->mutex);
    while (!is_durable(p) && pin_alive(p)) {
        if (set->failing)
            return FAIL(KVS_UNAVAILABLE, "the key tree cannot be written; see `kvseal status`");
        if (!thread_wait_until(&set->progressed, &set->mutex, deadline_ms))
            return FAIL(KVS_TIMEOUT, "a new cache key was not committed in time");
    }
    return check_alive(p);
}

/* HMAC under the generation's key, over length-prefixed fields of which the first names the use. */
static kvs_status mac_fields(const pin *p, const slice *fields, size_t count, digest *out) {
    mac_key key;
    {
        LOCKED((pthread_mutex_t *)&p->mutex);
        TRY(check_alive(p));
        key = p->key;
    }
    hasher h;
    mac_start(&key, &h);
    for (size_t i = 0; i < count; i++)
        hash_add_field(&h, fields[i]);
    *out = mac_finish(&key, &h);
    explicit_bzero(&key, sizeof key);
    explicit_bzero(&h, sizeof h);
    return KVS_OK;
}

kvs_status pin_salt(const pin *p, slice model, slice adapter, slice revision,
                    char out[PIN_SALT_LENGTH + 1]) {
    slice fields[] = {SLICE("salt"), model, adapter, revision};
    digest salt;
    TRY(mac_fields(p, fields, COUNT_OF(fields), &salt));
    char room[2 * PIN_SALT_LENGTH];
    SCOPED(buf) text = BUF_ON(room);
    encode_base64url(&text, SLICE_OF(salt));
    TRY(buf_status(&text));
    memcpy(out, text.ptr, PIN_SALT_LENGTH);
    out[PIN_SALT_LENGTH] = 0;
    return KVS_OK;
}

kvs_status pin_name(const pin *p, const digest *parent, slice content, digest *out) {
    slice fields[] = {SLICE("name"), SLICE_OF(*parent), content};
    return mac_fields(p, fields, COUNT_OF(fields), out);
}

kvs_status pin_block_key(const pin *p, const digest *name, secret_key *out) {
    slice fields[] = {SLICE("block key"), SLICE_OF(*name)};
    digest key;
    TRY(mac_fields(p, fields, COUNT_OF(fields), &key));
    memcpy(out, &key, sizeof *out);
    explicit_bzero(&key, sizeof key);
    return KVS_OK;
}

static bool is_awaited(const pin *p, const pin_watch *watch) {
    return watch->caller_only ? pin_caller_erased(p) : !pin_alive(p);
}

bool pin_watch_start(pin *p, pin_watch *watch) {
    LOCKED(&p->mutex);
    watch->link = (list){0};
    if (is_awaited(p, watch))
        return false;
    list_push(&p->watches, &watch->link);
    return true;
}

void pin_watch_stop(pin *p, pin_watch *watch) {
    LOCKED(&p->mutex);
    list_remove(&watch->link);
}

void pin_set_init(pin_set *set) {
    *set = (pin_set){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    list_init(&set->pins);
}

void pin_set_add(pin_set *set, pin *p) {
    LOCKED(&set->mutex);
    p->set = set;
    p->leased = set->lease_clock_ms && (p->stores || p->is_public);
    list_push(&set->pins, &p->link);
}

bool pin_set_has_lease(const pin_set *set) {
    return !set->lease_clock_ms || set->lease_clock_ms() < set->lease_until_ms;
}

static void kill_pin(pin *p, pin_fate fate) {
    LOCKED(&p->mutex);
    if (fate == PIN_CALLER_ERASED)
        atomic_store(&p->caller_erased, true);
    atomic_store(&p->alive, false);
    explicit_bzero(&p->key, sizeof p->key);
    LIST_EACH(link, &p->watches) {
        pin_watch *watch = CONTAINER_OF(link, pin_watch, link);
        if (!is_awaited(p, watch))
            continue;
        list_remove(link);
        watch->died(watch);
    }
}

kvs_status pin_fork(const pin *parent, pin **out) {
    TRY(check_alive(parent));
    OWNED(pin) p = NULL;
    TRY(pin_new(&p));
    pin_randomize(p);
    p->stores = p->is_public = true;
    p->org = parent->org;
    p->user = parent->user;
    memcpy(p->tags, parent->tags, sizeof p->tags);
    pin_set_add(parent->set, p);
    TRY(check_alive(parent)); /* it may have died before the fork was there to die with it */
    *out = TAKE(p);
    return KVS_OK;
}

void pin_kill(pin *forked) {
    kill_pin(forked, PIN_CALLER_ERASED);
}

void pin_set_kill(pin_set *set, pin_judge *judge, const void *context) {
    LOCKED(&set->mutex);
    LIST_EACH(link, &set->pins) {
        pin *p = CONTAINER_OF(link, pin, link);
        pin_fate fate = judge(p, context);
        if (fate != PIN_SPARED)
            kill_pin(p, fate);
    }
    pthread_cond_broadcast(&set->progressed);
}

bool pin_set_has_caller(pin_set *set, pin_judge *judge, const void *context) {
    LOCKED(&set->mutex);
    LIST_EACH(link, &set->pins) {
        const pin *p = CONTAINER_OF(link, pin, link);
        if (!pin_caller_erased(p) && judge(p, context) == PIN_CALLER_ERASED)
            return true;
    }
    return false;
}

void pin_set_committed(pin_set *set, uint64_t change, bool succeeded) {
    LOCKED(&set->mutex);
    set->failing = !succeeded;
    if (succeeded)
        set->durable = change;
    pthread_cond_broadcast(&set->progressed);
}

void pin_set_cleanup(pin_set *set) {
    for (list *link; (link = list_pop(&set->pins));) {
        pin *p = CONTAINER_OF(link, pin, link);
        kill_pin(p, PIN_GENERATION_DESTROYED);
        p->set = NULL;
    }
}
