#include "sharing/census.h"

#include <stdlib.h>

/* How many new cuts one request may enter. So a long prompt of one user cannot push out much, and
 * a long common one still gets in over a few requests. */
enum { SETS = 1 << 14, WAYS = 8, MOST_NEW = 512 };

struct census {
    uint64_t requests;
    prefix sets[SETS][WAYS];
};

kvs_status census_new(census **out) {
    return (*out = calloc(1, sizeof **out)) ? KVS_OK : FAIL_NO_MEMORY();
}

void census_free(census *c) {
    free(c);
}

/* NULL if the set holds nothing but this request's own. */
static prefix *find_or_enter(census *c, const digest *name, size_t *entered) {
    prefix *set = c->sets[name->bytes[31] << 6 | name->bytes[30] >> 2], *oldest = set;
    _Static_assert(SETS == 1 << 14, "14 bits choose the set");
    for (prefix *it = set; it < set + WAYS; it++) {
        if (memcmp(it->name, name, sizeof it->name) == 0)
            return it;
        oldest = it->seen < oldest->seen ? it : oldest;
    }
    if (oldest->seen == c->requests || ++*entered > MOST_NEW)
        return NULL;
    *oldest = (prefix){0};
    memcpy(oldest->name, name, sizeof oldest->name);
    return oldest;
}

/* Two users whose tags collide count as one, which only delays a promotion. */
static void add_user(prefix *to, uint32_t tag) {
    for (size_t i = 0; i < to->user_count; i++)
        if (to->users[i] == tag)
            return;
    if (to->user_count < SHARING_MAX_USERS)
        to->users[to->user_count++] = tag;
}

kvs_status census_count(census *c, const pin *generation, const opaque_id *user, const outline *o,
                        size_t count, size_t min_users, prefix **out, size_t *common) {
    digest name = hash_of(SLICE("kvseal census")), of_users = hash_of(SLICE("kvseal census user"));
    digest tag;
    TRY(pin_name(generation, &of_users, SLICE_OF(*user), &tag));
    c->requests++;
    *common = 0;
    for (size_t i = 0, entered = 0; i < count; i++) {
        slice text = slice_first(buf_slice(&o->text), outline_end(o, i + 1));
        digest parent = name;
        /* Content that imitates the start of a message is not that message. */
        parent.bytes[0] ^= outline_at(o, i)->ends_message;
        TRY(pin_name(generation, &parent, slice_after(text, outline_end(o, i)), &name));
        prefix *entry = find_or_enter(c, &name, &entered);
        if (!entry)
            break;
        entry->seen = c->requests;
        add_user(entry, (uint32_t)digest_u64(&tag));
        if (*common == i && entry->user_count >= min_users)
            out[(*common)++] = entry;
    }
    return KVS_OK;
}
