#include "gateway/primer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/diag.h"
#include "gateway/edition.h"
#include "json/write.h"

enum {
    POLL_MS = 50,
    REVIEW_MS = 60000, /* between looks at the policy, and at how each text is rendered */
    FIRST_RETRY_MS = 1000,
    LONGEST_RETRY_MS = 600000,
};

_Static_assert((SCOPE_PROJECT + 2) * CATALOG_MAX_PER_OWNER < TICKET_MAX_PUBLIC,
               "a ticket has room for everyone's, its org's and its project's preambles, and for "
               "what the org has promoted");

/* Only the thread changes one: `edition` and `problem` under the mutex, as others read them. */
typedef struct {
    preamble *of;
    edition edition;
    outcome problem; /* of the last try */
    uint64_t due_ms, pause_ms;
} charge;

struct primer {
    edition_site site;
    pthread_t thread;
    pthread_mutex_t mutex;
    charge *charges[CATALOG_MAX];
    _Atomic size_t count;
    uint64_t additions, starts, review_ms; /* as last seen */
};

static const gateway_parts *parts_of(const primer *p) {
    return &p->site.lane->gateway->parts;
}

/* An org gets no use of a model, nor word of it, that its policy does not allow. */
static bool is_wanted(const primer *p, const preamble *of) {
    const char *model = engine_model(p->site.engine)->name;
    const slice *owner = of->row.owner.names;
    if (!of->pin || preamble_is_gone(of) || (of->row.model.len && !slice_is(of->row.model, model)))
        return false;
    if (!owner[SCOPE_ORG].len)
        return true;
    OWNED(policy_snapshot) held = NULL;
    policy_pair rules = policy_find(policies_follow(parts_of(p)->policies, &held), owner[SCOPE_ORG],
                                    owner[SCOPE_PROJECT]);
    return rule_lists(policy_value(rules.project, RULE_MODELS), model);
}

static charge *find(const primer *p, const preamble *of) {
    for (size_t i = 0; i < p->count; i++)
        if (p->charges[i]->of == of)
            return p->charges[i];
    return NULL;
}

/* Puts `next` in force, and drops the edition before it. */
static void publish(primer *p, charge *c, edition next, kvs_status status) {
    edition before = c->edition;
    {
        LOCKED(&p->mutex);
        c->edition = next;
        outcome_save(&c->problem, status);
    }
    edition_drop(&p->site, &before);
}

static void dismiss(primer *p, size_t index) {
    charge *c = p->charges[index];
    {
        LOCKED(&p->mutex);
        p->count--;
        memmove(p->charges + index, p->charges + index + 1, (p->count - index) * sizeof(charge *));
    }
    edition_drop(&p->site, &c->edition);
    preamble_release(c->of);
    free(c);
}

static void take_on_new(primer *p) {
    p->additions = catalog_additions(parts_of(p)->preambles);
    SCOPED(catalog_listing) all = {0};
    catalog_list(parts_of(p)->preambles, &all);
    for (size_t i = 0; i < all.count && p->count < CATALOG_MAX; i++) {
        charge *c =
            is_wanted(p, all.items[i]) && !find(p, all.items[i]) ? calloc(1, sizeof *c) : NULL;
        if (!c)
            continue;
        c->of = preamble_retain(all.items[i]);
        LOCKED(&p->mutex);
        p->charges[p->count] = c;
        p->count++;
    }
}

/* Changes whenever a replica opens for completions, closes or restarts; 0 if none is open. */
static uint64_t count_starts(engine *e) {
    uint64_t sum = 0;
    replica *r;
    for (size_t i = 0; (r = engine_replica(e, i)); i++)
        sum += replica_is_open(r, ROUTE_COMPLETIONS) ? replica_epoch(r) : 0;
    return sum;
}

static uint64_t memory_in_force(gateway *g) {
    LOCKED(&g->mutex);
    return g->lineup->settings->cache.preamble_memory;
}

/* Brings the charges into line with the catalog and the engine, and drops what is stale. */
static void survey(primer *p) {
    uint64_t starts = count_starts(p->site.engine);
    uint64_t memory = memory_in_force(p->site.lane->gateway);
    bool review = clock_ms() >= p->review_ms, freed = memory > p->site.memory;
    p->site.memory = memory;
    for (size_t i = p->count; i--;) {
        charge *c = p->charges[i];
        if (!is_wanted(p, c->of)) {
            dismiss(p, i);
            freed = true;
        } else if (c->edition.pin &&
                   (!edition_is_sound(&p->site, &c->edition) ||
                    (review && edition_is_outdated(&p->site, c->of, &c->edition)))) {
            publish(p, c, (edition){0}, KVS_OK);
        }
    }
    for (size_t i = 0; i < p->count; i++) {
        charge *c = p->charges[i];
        if (starts != p->starts || (freed && c->problem.status == KVS_BUSY))
            c->due_ms = c->pause_ms = 0;
    }
    if (review || p->additions != catalog_additions(parts_of(p)->preambles))
        take_on_new(p);
    if (review)
        p->review_ms = clock_ms() + REVIEW_MS;
    p->starts = starts;
}

static void log_computed(const primer *p, const charge *c) {
    SCOPED(buf) details = {0};
    jwrite_hex(&details, "preamble", SLICE_OF(c->of->row.id));
    jwrite_text(&details, "model", engine_model(p->site.engine)->name);
    jwrite_u64(&details, "tokens", c->edition.tokens);
    const slice *owner = c->of->row.owner.names;
    audit_record record = {"preamble-computed", owner[SCOPE_ORG], owner[SCOPE_PROJECT],
                           .details = buf_slice(&details)};
    if (buf_status(&details) != KVS_OK || audit_append(parts_of(p)->log, &record) != KVS_OK)
        diag(DIAG_WARNING, "cannot log that a preamble was computed: %s", status_message());
}

static void compute(primer *p, charge *c) {
    edition made = {0};
    kvs_status status = edition_make(&p->site, c->of, &made);
    publish(p, c, made, status);
    if (status == KVS_OK) {
        c->pause_ms = 0;
        log_computed(p, c);
        return;
    }
    if (!c->pause_ms && !p->site.stopping && !preamble_is_gone(c->of))
        diag(DIAG_WARNING, "model %s cannot compute a preamble; see `kvseal preamble list`",
             engine_model(p->site.engine)->name);
    uint64_t doubled = MIN(MAX(2 * c->pause_ms, FIRST_RETRY_MS), LONGEST_RETRY_MS);
    c->pause_ms = status == KVS_INVALID ? LONGEST_RETRY_MS : doubled;
    c->due_ms = clock_ms() + c->pause_ms;
}

/* The one that has waited longest, so that a failing one holds up no other. */
static charge *next_due(const primer *p) {
    if (!p->starts || engine_shares_preambles(p->site.engine) != KVS_OK)
        return NULL;
    charge *next = NULL;
    for (size_t i = 0; i < p->count; i++)
        if (!p->charges[i]->edition.pin && (!next || p->charges[i]->due_ms < next->due_ms))
            next = p->charges[i];
    return next && next->due_ms <= clock_ms() ? next : NULL;
}

static void *run(void *context) {
    primer *p = context;
    charge *due;
    do {
        survey(p);
        if ((due = next_due(p)))
            compute(p, due);
    } while (!latch_wait_for(&p->site.stop, due ? 0 : POLL_MS));
    while (p->count)
        dismiss(p, p->count - 1);
    return NULL;
}

kvs_status primer_start(lane *l, engine *e, primer **out) {
    primer *p = malloc(sizeof *p);
    if (!p)
        return FAIL_NO_MEMORY();
    *p = (primer){{l, e, LATCH_INIT}, .mutex = PTHREAD_MUTEX_INITIALIZER};
    kvs_status status = thread_start(&p->thread, "preambles", run, p);
    if (status == KVS_OK)
        *out = p;
    else
        free(p);
    return status;
}

void primer_free(primer *p) {
    if (!p)
        return;
    p->site.stopping = true;
    latch_open(&p->site.stop);
    pthread_join(p->thread, NULL);
    free(p);
}

size_t primer_lend(primer *p, const scope_path *who, pin *out[TICKET_MAX_PUBLIC]) {
    if (!p->count)
        return 0;
    LOCKED(&p->mutex);
    size_t lent = 0;
    for (size_t i = 0; i < p->count && lent < TICKET_MAX_PUBLIC; i++) {
        const charge *c = p->charges[i];
        if (c->edition.pin && pin_alive(c->edition.pin) && preamble_is_for(c->of, who))
            out[lent++] = pin_retain(c->edition.pin);
    }
    return lent;
}

/* KVS_OK if some replica could compute a preamble now, else the cause. */
static kvs_status check_serving(engine *e) {
    kvs_status status = FAIL(KVS_UNAVAILABLE, "the engine has not answered yet");
    replica *r;
    for (size_t i = 0; status != KVS_OK && (r = engine_replica(e, i)); i++)
        status = replica_admits(r, ROUTE_COMPLETIONS);
    return status;
}

static void write_problem(buf *out, const char *state, const char *problem) {
    jwrite_text(out, "state", state);
    jwrite_text(out, "problem", problem);
}

static void write_progress(primer *p, const preamble *of, buf *out) {
    LOCKED(&p->mutex);
    const charge *c = find(p, of);
    if (c && c->edition.pin) {
        jwrite_text(out, "state", "ready");
        jwrite_u64(out, "tokens", c->edition.tokens);
        jwrite_u64(out, "bytes", c->edition.bytes);
    } else if (c && c->problem.status != KVS_OK) {
        write_problem(out, "failed", c->problem.message);
    } else {
        jwrite_text(out, "state", "computing");
    }
}

void primer_describe(primer *p, const preamble *of, buf *out) {
    if (!is_wanted(p, of))
        return;
    jwrite_open(out, NULL, '{');
    jwrite_text(out, "name", engine_model(p->site.engine)->name);
    if (engine_shares_preambles(p->site.engine) != KVS_OK)
        write_problem(out, "unsupported", status_message());
    else if (check_serving(p->site.engine) != KVS_OK)
        write_problem(out, "waiting", status_message());
    else
        write_progress(p, of, out);
    buf_u8(out, '}');
}
