#include "watch/pass.h"

#include "base/clock.h"
#include "base/encode.h"
#include "watch/alert.h"
#include "watch/watch_state.h"

enum { USUAL_PIECES = 32 };

static bool is_exempt(const policy *rules, const credential *key) {
    const rule_value *exempt = policy_value(rules, RULE_EXEMPT_KEYS);
    if (!exempt->items.count)
        return exempt->all;
    char room[2 * sizeof key->id + 1];
    SCOPED(buf) id = BUF_ON(room);
    encode_hex(&id, SLICE_OF(key->id));
    return rule_lists(exempt, buf_cstr(&id));
}

static bool is_in_focus(const watch *w, uint64_t project_tag, uint64_t now_ms) {
    const watch_focus_cell *ways = w->focus[project_tag % WATCH_FOCUS_SETS];
    for (size_t i = 0; i < WATCH_FOCUS_WAYS; i++)
        if (ways[i].project_tag == project_tag)
            return ways[i].from_ms <= now_ms && now_ms < ways[i].until_ms;
    return false;
}

static kvs_status obey(watch *w, watch_pass *pass, const credential *key, const pin *p,
                       uint64_t *retry_after_s) {
    restraint_subject who = {pin_pseudonym(p), key->kind == CREDENTIAL_USER ? &key->id : NULL,
                             pass->who.project_tag};
    restraint_ruling ruling = restraints_rule(&w->restraints, &who, clock_wall_ms());
    pass->narrowed = ruling.narrowed && pass->who.shared;
    *retry_after_s = (ruling.retry_ms + 999) / 1000;
    if (ruling.refusal == ACTION_ALERT)
        return KVS_OK;
    bool suspended = ruling.refusal == ACTION_SUSPEND;
    return FAIL(suspended ? KVS_DENIED : KVS_BUSY,
                "this user is %s after an alert; an administrator can lift that",
                suspended ? "suspended" : "throttled");
}

kvs_status pass_enter(watch *w, watch_pass *pass, const credential *key, const pin *p,
                      const policy *rules, bool shared, uint64_t now_ms, uint64_t *retry_after_s) {
    pass->who = (tracker_subject){*pin_user(p), *pin_org(p), .shared = shared};
    tracker_name(w->tracker, slice_text(key->org), slice_text(key->project), &pass->who);
    pass->audited = is_in_focus(w, pass->who.project_tag, now_ms);
    pass->probes = w->probes;
    pass->tokens = w->tokens;
    if (!is_exempt(rules, key)) {
        TRY(obey(w, pass, key, p, retry_after_s));
        pass->watched = true;
    }
    if (shared && !pass->narrowed)
        pass->narrowed = !tracker_admit(
            w->tracker, &pass->who, &(sighting){.probes = pass->probes, .tokens = pass->tokens},
            policy_value(rules, RULE_SHARED_PER_MINUTE)->number, now_ms, &pass->closely);
    return KVS_OK;
}

void pass_read(const watch *w, watch_pass *pass, engine_route route, const jnode *asked,
               slice sent) {
    if (!pass->watched)
        return;
    excerpt_piece room[USUAL_PIECES];
    SCOPED(excerpt) text = {BUF_ON(room)};
    prompt_text_read(&text, route, asked, pass->who.shared);
    sketch_make(&w->key, &text, sent, pass->closely, &pass->sketch);
}

static void raise_alert(watch *w, const detect_finding *found, const credential *key, const pin *p,
                        const policy *rules) {
    alert_row row = {.last_ms = clock_wall_ms(), .key = key->id};
    alert_explain(found, &row);
    memcpy(row.org, key->org, sizeof row.org);
    memcpy(row.project, key->project, sizeof row.project);
    rule_id rule = found->kind <= FOUND_SPREAD ? RULE_ON_PROBING : RULE_ON_ANOMALY;
    /* An audit must hold up no tenant, and a response would give the draw away. */
    uint64_t for_ms = found->early ? 0 : policy_value(rules, RULE_RESPOND_FOR)->number;
    row.action = for_ms ? (watch_action)policy_value(rules, rule)->number : ACTION_ALERT;
    row.until_ms = row.action == ACTION_ALERT ? 0 : row.last_ms + for_ms;
    if (found->kind != FOUND_SPREAD)
        row.pseudonym = *pin_pseudonym(p);
    else if (row.until_ms) /* anything harsher would let a few users lock a whole project out */
        row.action = ACTION_NARROW;
    w->findings[found->kind]++;
    desk_raise(w, &row);
}

void pass_leave(watch *w, watch_pass *pass, const credential *key, const pin *p,
                const policy *rules, sighting seen, uint64_t now_ms) {
    if (!pass->watched)
        return;
    seen.sketch = &pass->sketch;
    seen.probes = pass->probes;
    seen.tokens = pass->tokens;
    seen.audited = pass->audited;
    seen.project_tag = pass->who.project_tag;
    tracker_subject who = pass->who;
    who.pin = p;
    if (pin_stores(p) && !pin_is_provisional(p))
        who.pseudonym = *pin_pseudonym(p);
    who.shared &= !pass->narrowed;
    detect_finding found[FOUND_KINDS];
    size_t count = tracker_observe(w->tracker, &who, &seen, now_ms, found);
    for (size_t i = 0; i < count; i++) {
        /* A narrowed user who goes on probing renews the alert, and so stays narrowed. */
        if (found[i].kind == FOUND_PROBING && !pass->who.shared)
            w->contained += !found[i].early;
        else
            raise_alert(w, &found[i], key, p, rules);
    }
}
