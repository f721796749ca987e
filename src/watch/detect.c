#include "watch/detect.h"

#include <math.h>
#include <sys/param.h>

enum { FADE_STEP_MS = 1000, FLOOD_REQUESTS = 8, READ_OVER_WRITTEN = 4 };

/* The weak evidence of how many brief requests an ordinary one takes back. Whoever pays for a long
 * output can hide a guess in it, so this gives a prober no cheaper cover than it had. */
#define FORGIVEN 0.25
/* Many people share a system prompt, so a mere continuation says less of an org than of a user. */
#define CONTINUED_IN_ORG 0.125

typedef struct {
    habits *user, *org;
    const sighting *seen;
    uint64_t now_ms;
    detect_finding *found;
    size_t count;
} inquiry;

void detect_fade(habits *h, uint64_t now_ms) {
    if (now_ms < h->faded_ms + FADE_STEP_MS)
        return;
    double left = exp2(-(double)(now_ms - h->faded_ms) / DETECT_HALF_LIFE_MS);
    for (size_t i = 0; i < COUNT_KINDS; i++)
        h->counts[i] *= left;
    h->faded_ms = now_ms;
}

double detect_suspicion(const habits *h, const sighting *thresholds) {
    const double *c = h->counts;
    return fmax(fmax(c[COUNT_SCORE], c[COUNT_FOREIGN_HITS]) / (double)thresholds->probes,
                fmax(fmax(c[COUNT_FLOOD_TOKENS], c[COUNT_UNREPORTED]), c[COUNT_FOREIGN_TOKENS]) /
                    (double)thresholds->tokens);
}

/* `reached` is 1 at the threshold, where the counts from `first` to `last` start again. NULL if
 * there is no finding. */
static detect_finding *report(inquiry *q, found_kind kind, habits *h, double reached,
                              detect_count first, detect_count last) {
    bool early = reached < 1;
    if (early && (!q->seen->audited || reached < 0.5 || q->now_ms < h->warned_until_ms[kind]))
        return NULL;
    h->warned_until_ms[kind] = q->now_ms + DETECT_HALF_LIFE_MS;
    detect_finding *f = &q->found[q->count++];
    *f = (detect_finding){kind, h->requests, .early = early};
    memcpy(f->counts, h->counts, sizeof f->counts);
    for (detect_count i = first; !early && i <= last; i++)
        h->counts[i] = 0;
    return f;
}

/* By what was generated, not by what was asked for. */
static bool is_brief(const sighting *s) {
    return s->completion_tokens <= (s->hung_up ? DETECT_HANG_UP_TOKENS : DETECT_BRIEF_TOKENS);
}

/* Unrelated brief requests count a little, since only they can push a probe's beginning out of
 * memory. */
static double weigh(const sighting *s, sketch_kin kin) {
    if (!is_brief(s))
        return kin > KIN_CONTINUED ? 0.25 : 0;
    return kin ? 1 : s->embeds ? 0 : 0.125;
}

static void add_probe(habits *h, const sighting *s, sketch_kin kin, double weight) {
    if (weight <= 0)
        return;
    h->counts[COUNT_SCORE] += weight;
    h->counts[COUNT_WEAK] += kin > KIN_CONTINUED ? 0 : weight;
    h->counts[COUNT_UNRELATED + kin]++;
    h->counts[COUNT_HANG_UPS] += s->hung_up;
}

static void lower_score(habits *h, double by) {
    double *c = h->counts;
    c[COUNT_SCORE] = fmax(0, c[COUNT_SCORE] - by);
    c[COUNT_WEAK] = fmin(c[COUNT_WEAK], c[COUNT_SCORE]);
    c[COUNT_LEAD] = fmin(c[COUNT_LEAD], c[COUNT_SCORE]);
}

/* Some answers are brief in any traffic, so a plain sum would flag whoever is busy. This makes it a
 * CUSUM (Page, 1954): it stops at zero, so no credit is saved up. */
static void forgive(habits *h, double most) {
    double by = fmin(most, h->counts[COUNT_WEAK]);
    h->counts[COUNT_WEAK] -= by;
    lower_score(h, by);
}

/* A weighted majority vote (Boyer and Moore), so that an org's finding falls on the project that
 * probes, and not on one whose request merely came last. */
static void vote(habits *org, uint64_t project_tag, double weight) {
    double *lead = &org->counts[COUNT_LEAD];
    *lead += project_tag == org->leading_project ? weight : -weight;
    if (*lead < 0) {
        org->leading_project = project_tag;
        *lead = -*lead;
    }
}

static void score_org(inquiry *q) {
    sketch_kin kin = prints_kin(&q->org->prompts, q->seen->sketch, true);
    double weight = kin > KIN_CONTINUED ? 1 : kin ? CONTINUED_IN_ORG : 0;
    double *lent = &q->user->counts[COUNT_LENT];
    add_probe(q->org, q->seen, kin, weight);
    vote(q->org, q->seen->project_tag, weight);
    q->org->counts[COUNT_USERS] += weight > 0 && *lent < CONTINUED_IN_ORG / 2;
    *lent += weight;
}

static void score(inquiry *q) {
    const sighting *s = q->seen;
    sketch_kin kin = prints_kin(&q->user->prompts, s->sketch, is_brief(s));
    add_probe(q->user, s, kin, weigh(s, kin));
    if (!is_brief(s) && kin <= KIN_CONTINUED) {
        forgive(q->user, FORGIVEN);
        if (q->org)
            forgive(q->org, FORGIVEN * CONTINUED_IN_ORG);
    } else if (q->org && is_brief(s)) {
        score_org(q);
    }
}

static void judge_probing(inquiry *q) {
    double probes = (double)q->seen->probes;
    const detect_finding *own = report(
        q, FOUND_PROBING, q->user, q->user->counts[COUNT_SCORE] / probes, COUNT_SCORE, COUNT_LENT);
    if (!q->org)
        return;
    /* What one user answers for is not held against the others. */
    if (own && !own->early)
        lower_score(q->org, own->counts[COUNT_LENT]);
    if (q->org->leading_project == q->seen->project_tag)
        report(q, FOUND_SPREAD, q->org, q->org->counts[COUNT_SCORE] / (2 * probes), COUNT_SCORE,
               COUNT_LENT);
}

static void judge_flood(inquiry *q, double fresh) {
    double *c = q->user->counts;
    if (!is_brief(q->seen) || q->seen->embeds || fresh <= 0)
        return;
    c[COUNT_FLOOD_REQUESTS]++;
    c[COUNT_FLOOD_TOKENS] += fresh;
    if (c[COUNT_FLOOD_REQUESTS] >= FLOOD_REQUESTS)
        report(q, FOUND_FLOOD, q->user, c[COUNT_FLOOD_TOKENS] / (double)q->seen->tokens,
               COUNT_FLOOD_REQUESTS, COUNT_FLOOD_TOKENS);
}

static void judge_population(inquiry *q, double fresh) {
    double *c = q->user->counts;
    c[COUNT_WRITTEN] += fresh;
    c[COUNT_UNREPORTED] += fresh;
    q->org->counts[COUNT_WRITTEN] += fresh;
    double others = fmax(0, q->org->counts[COUNT_WRITTEN] - c[COUNT_WRITTEN]);
    if (c[COUNT_WRITTEN] <= others)
        return;
    detect_finding *f =
        report(q, FOUND_POPULATION, q->user, c[COUNT_UNREPORTED] / (double)q->seen->tokens,
               COUNT_UNREPORTED, COUNT_UNREPORTED);
    if (f)
        f->counts[COUNT_OTHERS_WRITTEN] = others;
}

/* A hit is foreign if the user is not remembered to have sent that text. */
static void judge_reads(inquiry *q) {
    const sighting *s = q->seen;
    double *c = q->user->counts;
    double share = (double)s->cached_tokens / (double)MAX(s->prompt_tokens, 1);
    if (prints_has_sent(&q->user->prompts, s->sketch, (size_t)(share * s->sketch->length)))
        return;
    c[COUNT_FOREIGN_TOKENS] += (double)s->cached_tokens;
    c[COUNT_FOREIGN_HITS] += share >= 0.75;
    if (c[COUNT_FOREIGN_TOKENS] > READ_OVER_WRITTEN * c[COUNT_WRITTEN])
        report(q, FOUND_BULK_READ, q->user, c[COUNT_FOREIGN_TOKENS] / (double)s->tokens,
               COUNT_FOREIGN_TOKENS, COUNT_FOREIGN_TOKENS);
    if (2 * c[COUNT_FOREIGN_HITS] > c[COUNT_REQUESTS])
        report(q, FOUND_HIT_RATIO, q->user, c[COUNT_FOREIGN_HITS] / (double)s->probes,
               COUNT_FOREIGN_HITS, COUNT_FOREIGN_HITS);
}

static void count_request(habits *h, uint64_t now_ms) {
    detect_fade(h, now_ms);
    h->requests++;
    h->counts[COUNT_REQUESTS]++;
}

size_t detect_observe(habits *user, habits *org, const sighting *seen, uint64_t now_ms,
                      detect_finding out[FOUND_KINDS]) {
    inquiry q = {user, org, seen, now_ms, out};
    count_request(user, now_ms);
    if (org)
        count_request(org, now_ms);
    /* A true repeat only finds what it left itself. An apparent one may hide a swept field. */
    if (!prints_repeats(&user->prompts, seen->sketch))
        score(&q);
    else if (!seen->sketch->whole)
        user->close_until_ms = now_ms + DETECT_HALF_LIFE_MS;
    judge_probing(&q);

    double fresh = (double)(seen->prompt_tokens - MIN(seen->cached_tokens, seen->prompt_tokens));
    judge_flood(&q, fresh);
    if (org) {
        judge_population(&q, fresh);
        judge_reads(&q);
    }
    return q.count;
}
