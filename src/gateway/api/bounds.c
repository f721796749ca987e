#include "gateway/api/bounds.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "gateway/api/shape.h"
#include "json/write.h"

/* vLLM multiplies or divides 32-bit logits by it, and they have to stay finite. */
#define VLLM_MAX_PENALTY 1e12

enum { VLLM_MAX_BIASES = 1024, NO_TOKEN = -1 };

/* Of all the numbers in `prompt`, at any depth. One that is no id counts as INT64_MAX. */
static int64_t highest_token(const jnode *prompt) {
    int64_t highest = NO_TOKEN;
    for (size_t i = 0; prompt && i < prompt->size; i++) {
        int64_t id;
        if (prompt[i].kind == J_NUMBER)
            highest = jnode_i64(prompt + i, &id) && id >= 0 ? MAX(highest, id) : INT64_MAX;
    }
    return highest;
}

kvs_status bounds_check_tokens(conversion *c, const char *key, const jnode *prompt) {
    if (highest_token(prompt) > INT32_MAX)
        return SHAPE_REFUSE(c, key, "must give tokens as whole numbers from 0 to 2147483647");
    return KVS_OK;
}

static kvs_status check_biases(conversion *c, const jnode *biases) {
    if (c->model->engine == ENGINE_VLLM && jnode_count(biases) > VLLM_MAX_BIASES)
        return SHAPE_REFUSE(c, "logit_bias", "may name at most 1024 tokens for this model");
    JNODE_EACH_KEY(token, biases)
        if (token[1].kind != J_NUMBER)
            return SHAPE_REFUSE(c, "logit_bias", "must map tokens to numbers");
    return KVS_OK;
}

/* SGLang tells nobody the size of its vocabulary, and holds only the keys of "logit_bias" to it.
 * With a bias of 0 on a prompt's highest token, it refuses what it would otherwise die of. */
kvs_status bounds_write_biases(conversion *c, const jnode *biases, const jnode *prompt, buf *out) {
    TRY(check_biases(c, biases));
    int64_t highest = c->model->engine == ENGINE_SGLANG ? highest_token(prompt) : NO_TOKEN;
    char id[24] = "";
    if (highest != NO_TOKEN)
        (void)snprintf(id, sizeof id, "%" PRId64, highest);
    if (id[0] && !jnode_get(biases, id)) {
        jwrite_open(out, "logit_bias", '{');
        jwrite_u64(out, id, 0);
        if (jnode_count(biases)) {
            buf_u8(out, ',');
            buf_add(out, slice_after(jnode_raw(biases), 1));
        } else {
            buf_u8(out, '}');
        }
    } else if (jnode_is_set(biases)) {
        jwrite_raw(out, "logit_bias", jnode_raw(biases));
    }
    return KVS_OK;
}

kvs_status bounds_write_penalty(conversion *c, const jnode *value, buf *out) {
    double factor;
    if (c->model->engine == ENGINE_VLLM &&
        (!jnode_double(value, &factor) || factor < 1 / VLLM_MAX_PENALTY ||
         factor > VLLM_MAX_PENALTY))
        return SHAPE_REFUSE(c, "repetition_penalty", "must be from 1e-12 to 1e12 for this model");
    jwrite_raw(out, "repetition_penalty", jnode_raw(value));
    return KVS_OK;
}
