/* What the log says of a request. Declared in visit.h. */
#include "base/clock.h"
#include "gateway/visit.h"
#include "json/write.h"

enum { DETAILS_ROOM = 512 };

static kvs_status append(const visit *v, const char *kind, const buf *details) {
    TRY(buf_status(details));
    audit_record record = {
        .kind = kind,
        .org = slice_text(v->credential.org),
        .project = slice_text(v->credential.project),
        .user = pin_pseudonym(v->pin),
        .details = buf_slice(details),
    };
    return audit_append(v->request.lane->gateway->parts.log, &record);
}

kvs_status visit_log_start(const visit *v) {
    const conversion *c = &v->request.conversion;
    char room[DETAILS_ROOM];
    SCOPED(buf) details = BUF_ON(room);
    jwrite_text(&details, "request", c->id);
    jwrite_hex(&details, "key", SLICE_OF(v->credential.id));
    jwrite_text(&details, "model", c->model->name);
    jwrite_text(&details, "route", v->api->path);
    jwrite_bool(&details, "named_user", v->named);
    jwrite_bool(&details, "stored", pin_stores(v->pin));
    return append(v, "request", &details);
}

static void count(const lane *l, audit_record record, const credential *key, const pin *p) {
    if (!l->lineup->open) /* the port is bound before the log is opened */
        return;
    if (key) {
        record.org = slice_text(key->org);
        record.project = slice_text(key->project);
    }
    record.user = p ? pin_pseudonym(p) : NULL;
    audit_count(l->gateway->parts.log, &record);
}

void visit_log_allocation(const visit *v) {
    count(v->request.lane, (audit_record){"allocation"}, &v->credential, v->pin);
}

/* Only the code: the message and the path may hold the sender's own text. */
void visit_log_refusal(const lane *l, const credential *key, const pin *p, const refusal *why) {
    char room[DETAILS_ROOM];
    SCOPED(buf) details = BUF_ON(room);
    jwrite_text(&details, "result", why->code);
    jwrite_u64(&details, "status", (uint64_t)why->status);
    if (key)
        jwrite_hex(&details, "key", SLICE_OF(key->id));
    count(l, (audit_record){"refusal", .details = buf_slice(&details)}, key, p);
}

static void write_known(buf *out, const char *key, uint64_t tokens) {
    if (tokens != TOKENS_UNKNOWN)
        jwrite_u64(out, key, tokens);
}

void visit_log_end(const visit *v) {
    const conversion *c = &v->request.conversion;
    const store_tally *blocks = &v->request.ticket.tally;
    char room[DETAILS_ROOM];
    SCOPED(buf) details = BUF_ON(room);
    jwrite_text(&details, "request", c->id);
    jwrite_text(&details, "result", v->result);
    jwrite_u64(&details, "ms", (clock_us() - v->started_us) / 1000);
    write_known(&details, "prompt_tokens", c->tokens.prompt);
    write_known(&details, "cached_tokens", c->tokens.cached);
    write_known(&details, "completion_tokens", c->tokens.completion);
    if (visit_was_recalled(v))
        jwrite_text(&details, "response_cache", v->recalled == RECALL_EXACT ? "exact" : "semantic");
    jwrite_open(&details, "blocks", '{');
    jwrite_u64(&details, "from_memory", blocks->from_memory);
    jwrite_u64(&details, "from_disk", blocks->from_disk);
    jwrite_u64(&details, "from_valkey", blocks->from_valkey);
    jwrite_u64(&details, "from_s3", blocks->from_s3);
    jwrite_u64(&details, "written", blocks->written);
    jwrite_u64(&details, "dropped", blocks->dropped);
    jwrite_u64(&details, "damaged", blocks->damaged);
    buf_u8(&details, '}');
    /* The answer has gone, so there is nothing left to refuse; status shows the loss. */
    if (append(v, "request-end", &details) != KVS_OK) {
        refusal why = refusal_of(KVS_UNAVAILABLE, "end_not_logged");
        refusal_tally_add(&v->request.lane->gateway->refusals, &why);
    }
}
