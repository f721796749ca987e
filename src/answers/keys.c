#include "answers/keys.h"

#include <stdlib.h>

bool answer_is_repeatable(const jnode *request) {
    double temperature;
    const jnode *choices = jnode_get(request, "n");
    return jnode_double(jnode_get(request, "temperature"), &temperature) && temperature == 0 &&
           !jnode_count(jnode_get(request, "tools")) &&
           (!jnode_is_set(choices) || jnode_u64_or(choices, 0) == 1);
}

static const jnode *find_question(const jnode *request) {
    const jnode *turns = jnode_get(request, "messages"), *last = NULL;
    if (!turns && jnode_has_kind(turns = jnode_get(request, "input"), J_STRING))
        return turns;
    JNODE_EACH(turn, turns)
        last = turn;
    if (!jnode_is(jnode_get(last, "role"), "user"))
        return NULL;
    const jnode *content = jnode_get(last, "content");
    if (jnode_has_kind(content, J_ARRAY) && jnode_count(content) == 1)
        content = jnode_get(jnode_at(content, 0), "text");
    return jnode_has_kind(content, J_STRING) ? content : NULL;
}

/* Spacing and escapes do not count. Order does, as it shapes the output of a schema. */
static void hash_value(hasher *h, const jnode *value, const jnode *left_out, buf *scratch) {
    for (const jnode *node = value; node < value + value->size; node++) {
        uint8_t room[8];
        buf shape = BUF_ON(room);
        buf_u32(&shape, node->size);
        buf_u8(&shape, node == left_out ? UINT8_MAX : node->kind);
        hash_add(h, buf_slice(&shape));
        if (node != left_out && node->kind < J_ARRAY)
            hash_add_field(h,
                           node->kind == J_STRING ? jnode_string(node, scratch) : jnode_raw(node));
        if (scratch->failed)
            return;
    }
}

static int compare_digests(const void *a, const void *b) {
    return memcmp(a, b, sizeof(digest));
}

kvs_status answer_keys_of(const digest *partition, const jnode *request, answer_keys *out) {
    *out = (answer_keys){.question = find_question(request)};
    SCOPED(buf) scratch = {0};
    SCOPED(buf) members = {0};
    hasher h;
    JNODE_EACH_KEY(key, request) {
        if (jnode_is(key, "stream") || jnode_is(key, "stream_options") ||
            jnode_is(key, "temperature"))
            continue;
        hash_start(&h);
        hash_add_field(&h, jnode_raw(key));
        hash_value(&h, key + 1, out->question, &scratch);
        TRY(buf_status(&scratch));
        digest member = hash_finish(&h);
        buf_add(&members, SLICE_OF(member));
    }
    if (members.len)
        qsort(members.ptr, members.len / sizeof(digest), sizeof(digest), compare_digests);
    buf_add(&members, SLICE_OF(*partition));
    out->context = hash_of(buf_slice(&members));
    hash_start(&h);
    hash_add(&h, SLICE_OF(out->context));
    hash_add(&h, jnode_string(out->question, &scratch));
    out->exact = hash_finish(&h);
    TRY(buf_status(&scratch));
    return buf_status(&members);
}
