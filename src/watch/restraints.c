#include "watch/restraints.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/thread.h"

typedef struct {
    opaque_id pseudonym, key;
    uint64_t project_tag;
    watch_action action;
    uint64_t until_ms;
    uint64_t next_ms; /* of a throttle: when a request may pass */
} restraint;

#define EACH(it, items)                                                                            \
    for (restraint *it = (void *)(items)->ptr; /* NOLINT */                                        \
         (it) && (uint8_t *)(it) < (items)->ptr + (items)->len; (it)++)

static uint16_t bit_of(const opaque_id *id) {
    return (uint16_t)(id->bytes[0] << 8 | id->bytes[1]);
}

static bool has_bit(const restraints *r, uint16_t bit) {
    return atomic_load_explicit(&r->filter[bit / 64], memory_order_relaxed) >> bit % 64 & 1;
}

/* By the key too, since a user who erases themselves gets a new pseudonym. */
static bool binds(const restraint *it, const restraint_subject *who) {
    if (!opaque_id_is_set(&it->pseudonym))
        return it->project_tag == who->project_tag;
    return opaque_id_equal(&it->pseudonym, who->pseudonym) ||
           (who->user_key && opaque_id_equal(&it->key, who->user_key));
}

restraint_ruling restraints_rule(restraints *r, const restraint_subject *who, uint64_t now_ms) {
    restraint_ruling ruling = {ACTION_ALERT};
    if (!has_bit(r, bit_of(who->pseudonym)) && !has_bit(r, (uint16_t)who->project_tag) &&
        !(who->user_key && has_bit(r, bit_of(who->user_key))))
        return ruling;
    LOCKED(&r->mutex);
    EACH(it, &r->items) {
        if (it->until_ms <= now_ms || !binds(it, who))
            continue;
        if (it->action == ACTION_SUSPEND)
            return (restraint_ruling){ACTION_SUSPEND, it->until_ms - now_ms};
        if (it->action == ACTION_NARROW) {
            ruling.narrowed = true;
        } else if (now_ms < it->next_ms) {
            ruling.refusal = ACTION_THROTTLE;
            ruling.retry_ms = MAX(ruling.retry_ms, it->next_ms - now_ms);
        }
    }
    /* Only a request that passes takes a turn, or two throttles out of step would pass none. */
    EACH(it, &r->items) {
        if (!ruling.retry_ms && it->action == ACTION_THROTTLE && binds(it, who))
            it->next_ms = now_ms + RESTRAINT_THROTTLE_MS;
    }
    return ruling;
}

uint64_t restraints_left_ms(restraints *r, const opaque_id *pseudonym, uint64_t now_ms) {
    uint64_t until_ms = now_ms;
    LOCKED(&r->mutex);
    EACH(it, &r->items) {
        if (opaque_id_equal(&it->pseudonym, pseudonym))
            until_ms = MAX(until_ms, it->until_ms);
    }
    return until_ms - now_ms;
}

static void set_bit(uint64_t *filter, uint16_t bit) {
    filter[bit / 64] |= UINT64_C(1) << bit % 64;
}

static void publish_filter(restraints *r) {
    uint64_t filter[RESTRAINT_FILTER_WORDS] = {0};
    EACH(it, &r->items) {
        bool on_user = opaque_id_is_set(&it->pseudonym);
        set_bit(filter, on_user ? bit_of(&it->pseudonym) : (uint16_t)it->project_tag);
        if (on_user)
            set_bit(filter, bit_of(&it->key));
    }
    for (size_t i = 0; i < RESTRAINT_FILTER_WORDS; i++)
        if (r->filter[i] != filter[i])
            r->filter[i] = filter[i];
}

/* Equal if they do the same to the same. */
static int order(const void *a, const void *b) {
    const restraint *x = a, *y = b;
    int whom = memcmp(x, y, offsetof(restraint, action));
    return whom ? whom : (int)x->action - (int)y->action;
}

static uint64_t next_of(const buf *sorted, const restraint *like) {
    size_t count = sorted->len / sizeof *like;
    const restraint *found = count ? bsearch(like, sorted->ptr, count, sizeof *like, order) : NULL;
    return found ? found->next_ms : 0;
}

static void sort_and_fold(buf *items) {
    if (!items->len)
        return;
    restraint *kept = (void *)items->ptr;
    qsort(kept, items->len / sizeof *kept, sizeof *kept, order);
    EACH(it, items) {
        if (order(kept, it) == 0)
            kept->until_ms = MAX(kept->until_ms, it->until_ms);
        else
            *++kept = *it;
    }
    items->len = (size_t)((uint8_t *)(kept + 1) - items->ptr);
}

void restraints_take(restraints *r, const tracker *names, const buf *rows, bool keep,
                     uint64_t now_ms) {
    SCOPED(buf) items = {0};
    LOCKED(&r->mutex);
    EACH(it, &r->items)
    if (keep && it->until_ms > now_ms)
        buf_add(&items, SLICE_OF(*it));
    for (size_t i = 0; i < alert_rows_in(rows); i++) {
        const alert_row *row = alert_rows_at(rows, i);
        if (row->until_ms <= now_ms || row->action == ACTION_ALERT ||
            items.len / sizeof(restraint) >= RESTRAINTS_MAX)
            continue;
        tracker_subject tags;
        tracker_name(names, slice_text(row->org), slice_text(row->project), &tags);
        restraint added = {row->pseudonym, row->key, tags.project_tag, row->action, row->until_ms};
        added.next_ms = next_of(&r->items, &added);
        buf_add(&items, SLICE_OF(added));
    }
    if (items.failed)
        return;
    sort_and_fold(&items);
    buf before = r->items;
    r->items = items;
    items = before;
    publish_filter(r);
}

size_t restraints_count(restraints *r, watch_action action, uint64_t now_ms) {
    size_t count = 0;
    LOCKED(&r->mutex);
    EACH(it, &r->items)
    count += it->action == action && it->until_ms > now_ms;
    return count;
}

void restraints_cleanup(restraints *r) {
    buf_cleanup(&r->items);
}
