/* The threads that read prompts while they wait, so a bad one is refused at once and takes no slot.
 */
#include "engine/llama/pool_state.h"

static bool is_unread(fair_entry *entry, void *context) {
    return request_of(entry)->phase == UNREAD && !pool_holds_back(context, request_of(entry));
}

static request *take_unread(pool *p, size_t *context) {
    LOCKED(&p->mutex);
    request *r;
    while (!(r = request_of(fair_next(&p->queue, is_unread, p))) && !p->ending)
        pthread_cond_wait(&p->unread, &p->mutex);
    if (r) {
        r->phase = READING;
        *context = p->host->traits.context;
    }
    return r;
}

static ticket *give_count(request *r) {
    ticket *t = r->ticket;
    outcome_save(&t->result, KVS_OK);
    t->prompt_tokens = r->visit.prompt.total;
    t->adapter_state = NULL;
    fair_remove(&r->entry, true);
    pool_free_request(r);
    return t;
}

static ticket *finish_reading(pool *p, request *r, kvs_status status) {
    LOCKED(&p->mutex);
    if (r->refused) {
        ticket *t = r->ticket;
        pool_free_request(r);
        return t;
    }
    r->phase = READY;
    if (status != KVS_OK)
        return pool_refuse(r, status);
    if (r->visit.prompt.only_counted)
        return give_count(r);
    pool_dispatch(p);
    return NULL;
}

void *reader_run(void *pool_to_serve) {
    pool *p = pool_to_serve;
    size_t context = 0;
    for (request *r; (r = take_unread(p, &context)) != NULL;) {
        control c = p->host->control;
        c.stop = &r->refused;
        kvs_status status =
            prompt_read(&c, r->ticket->route, r->ticket->body, context, &r->visit.prompt);
        pool_answer(finish_reading(p, r, status));
    }
    return NULL;
}
