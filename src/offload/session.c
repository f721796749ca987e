#include "offload/session.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "offload/listener.h"
#include "offload/transfer.h"

enum {
    MAX_SALTS_TRIED = 1024, /* by a lookup that has none */
    LIKELY = 8,         /* an engine looks a request up as it arrives, so it is among the newest */
    MAX_POLL_MS = 1000, /* a client that has gone is noticed only between requests */
};

struct session {
    session_commons *commons;
    bool greeted;
    size_t reserved; /* of commons->shared_bytes */
    shuttle shuttle;
    listener *listener;
    message request;
    transfer transfer;
};

kvs_status session_new(session_commons *commons, session **out) {
    if (!(*out = calloc(1, sizeof **out)))
        return FAIL_NO_MEMORY();
    (*out)->commons = commons;
    return KVS_OK;
}

void session_free(session *s, bool wipe) {
    if (!s)
        return;
    listener_free(s->listener);
    if (wipe)
        shuttle_wipe(&s->shuttle);
    shuttle_cleanup(&s->shuttle);
    s->commons->shared_bytes -= s->reserved;
    free(s);
}

static kvs_status greet(session *s, int *pass) {
    s->greeted = true;
    s->reserved = s->request.buffer_size;
    if (atomic_fetch_add(&s->commons->shared_bytes, s->reserved) + s->reserved > SESSION_MAX_SHARED)
        return FAIL(KVS_BUSY, "the plug-ins' buffers would pass %d GiB in all; use smaller ones",
                    (int)(SESSION_MAX_SHARED >> 30));
    TRY(shuttle_open(&s->shuttle, s->reserved));
    *pass = s->reserved ? s->shuttle.fd : -1;
    return KVS_OK;
}

static void look_under_each(session *s) {
    loan *loans[MAX_SALTS_TRIED];
    size_t count = registry_borrow_all(s->commons->registry, loans, COUNT_OF(loans));
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        found = found || transfer_try_lookup(&s->transfer, loan_terms_of(loans[i]), i >= LIKELY);
        registry_put_back(s->commons->registry, loans[i], NULL, 0);
    }
}

static uint64_t count_done(const transfer *t) {
    uint64_t count = 0;
    for (size_t i = 0; i < t->request->count; i++)
        count += t->sizes[i] != 0;
    return count;
}

/* False if the salt is not out. */
static bool run_under_salt(session *s) {
    transfer *t = &s->transfer;
    wire_op op = s->request.op;
    loan *l = registry_borrow(s->commons->registry, s->request.salt);
    if (!l)
        return false;
    uint64_t recompute_ms = registry_recompute_ms(s->commons->registry, l, s->request.count);
    if (op == WIRE_LOOKUP) {
        transfer_lookup(t, loan_terms_of(l));
    } else if (op == WIRE_GET) {
        t->recompute_ms = recompute_ms;
        transfer_get(t, loan_terms_of(l));
        s->commons->blocks_read += count_done(t);
    } else {
        transfer_put(t, loan_terms_of(l));
        s->commons->blocks_written += t->tally.written;
    }
    registry_put_back(s->commons->registry, l, &t->tally, op == WIRE_PUT ? clock_ms() : 0);
    return true;
}

static kvs_status answer_batch(session *s, buf *reply) {
    const message *m = &s->request;
    if (m->bytes > s->shuttle.size)
        return FAIL(KVS_INVALID, "a batch is larger than the client's buffer");
    transfer *t = &s->transfer;
    t->store = s->commons->store;
    t->request = m;
    t->shuttle = &s->shuttle;
    t->deadline_ms = clock_ms() + m->timeout_ms;
    t->recompute_ms = 0;
    t->unwiped = m->op == WIRE_PUT ? m->bytes : 0;
    t->tally = (store_tally){0};
    memset(t->sizes, 0, m->count * sizeof *t->sizes);

    bool honoured = true;
    if (m->op == WIRE_LOOKUP && !m->salt.len)
        look_under_each(s);
    else
        honoured = run_under_salt(s);
    if (t->unwiped)
        explicit_bzero(s->shuttle.shared, t->unwiped);
    if (!honoured) {
        s->commons->refused++;
        buf_clear(reply);
        buf_u8(reply, KVSEAL_REFUSED);
        buf_text(reply, "kvseal has no request out with that salt");
        return KVS_OK;
    }
    for (size_t i = 0; i < m->count; i++)
        buf_u32(reply, t->sizes[i]);
    return KVS_OK;
}

static kvs_status answer_poll(session *s, buf *reply) {
    if (!s->listener)
        TRY(listener_new(s->commons->registry, &s->listener));
    TRY(listener_confirm(s->listener, s->request.cleared));
    SCOPED(buf) salts = {0};
    uint64_t deadline_ms = clock_ms() + MIN(s->request.timeout_ms, MAX_POLL_MS);
    buf_u64(reply, listener_wait(s->listener, deadline_ms, KVSEAL_MAX_BATCH, &salts));
    buf_u32(reply, (uint32_t)(salts.len / PIN_SALT_LENGTH));
    for (size_t at = 0; at < salts.len; at += PIN_SALT_LENGTH)
        buf_field(reply, slice_make(salts.ptr + at, PIN_SALT_LENGTH));
    return KVS_OK;
}

static kvs_status answer(session *s, slice request, buf *reply, int *pass) {
    const message *m = &s->request;
    TRY(message_parse(request, &s->request));
    if (s->greeted == (m->op == WIRE_HELLO))
        return FAIL(KVS_INVALID, "a connection has one hello, and that comes first");
    buf_u8(reply, KVSEAL_OK);
    if (m->op == WIRE_HELLO)
        TRY(greet(s, pass));
    else if (m->op == WIRE_POLL)
        TRY(answer_poll(s, reply));
    else if (m->op != WIRE_CHECK)
        TRY(answer_batch(s, reply));
    for (size_t i = 0; m->op == WIRE_CHECK && i < m->count; i++)
        buf_u8(reply, listener_check(s->commons->registry, s->listener, m->items[i].key));
    return buf_status(reply);
}

void session_write_refusal(kvs_status status, buf *reply) {
    bool invalid = status == KVS_INVALID || status == KVS_TOO_LARGE;
    buf_clear(reply);
    buf_u8(reply, status == KVS_NEWER ? KVSEAL_MISMATCH : invalid ? KVSEAL_INVALID : KVSEAL_DOWN);
    buf_text(reply, status_message());
}

kvs_status session_answer(session *s, slice request, buf *reply, int *pass) {
    *pass = -1;
    kvs_status status = answer(s, request, reply, pass);
    if (status != KVS_OK)
        session_write_refusal(status, reply);
    return status;
}
