#include "gateway/api/schema.h"

#include "gateway/api/shape.h"
#include "json/write.h"

typedef struct {
    bool outside;  /* a reference with a scheme or a path */
    bool by_name;  /* a reference such as "Address", which a base would turn into a URL */
    bool has_base; /* an id with a scheme or a path */
} findings;

static bool has_location(slice uri) {
    for (size_t i = 0; i < uri.len; i++)
        if (uri.ptr[i] == ':' || uri.ptr[i] == '/' || uri.ptr[i] == '\\' || uri.ptr[i] == '.')
            return true;
    return false;
}

static void read_member(const jnode *key, buf *scratch, findings *found) {
    bool reference =
        jnode_is(key, "$ref") || jnode_is(key, "$dynamicRef") || jnode_is(key, "$recursiveRef");
    if (!reference && !jnode_is(key, "$id"))
        return;
    slice uri = jnode_string(key + 1, scratch);
    slice document = slice_split(&uri, '#');
    bool located = has_location(document) || scratch->failed;
    found->outside |= reference && located;
    found->by_name |= reference && document.len;
    found->has_base |= !reference && located;
}

kvs_status schema_write_as(conversion *c, const char *key, const jnode *schema, buf *out) {
    SCOPED(buf) scratch = {0};
    findings found = {0};
    for (const jnode *node = schema; node < schema + schema->size; node++)
        JNODE_EACH_KEY(member, node)
            read_member(member, &scratch, &found);
    if (found.outside || (found.by_name && found.has_base))
        return SHAPE_REFUSE(c, key,
                            "has a `$ref` to another document; copy that into `$defs` and refer to "
                            "it with #/$defs/NAME");
    jwrite_raw(out, key, jnode_raw(schema));
    return KVS_OK;
}

/* llama-server copies any other escape into a grammar that it then cannot parse. */
static bool has_unknown_escape(slice pattern) {
    bool in_class = false;
    for (size_t i = 0; i < pattern.len; i++) {
        if (pattern.ptr[i] != '\\') {
            in_class = pattern.ptr[i] == '[' || (in_class && pattern.ptr[i] != ']');
            continue;
        }
        slice escaped = slice_first(slice_after(pattern, ++i), 1);
        if (!slice_contains(SLICE("tnrxuU\\\"[]"), escaped) &&
            (in_class || !slice_contains(SLICE("^$.()|{}*+?"), escaped)))
            return true;
    }
    return false;
}

/* It would answer in free text, and then fail on finding that to be no JSON. A tool's call is not
 * held to its schema in that way, and agents' tools have such patterns, so those pass. */
static kvs_status check_patterns(conversion *c, const jnode *schema) {
    SCOPED(buf) scratch = {0};
    for (const jnode *node = schema; node < schema + schema->size; node++)
        if (has_unknown_escape(jnode_string(jnode_get(node, "pattern"), &scratch)))
            return SHAPE_REFUSE(c, "schema",
                                "has a `pattern` with an escape that this model's engine cannot "
                                "enforce; write [0-9] for \\d and so on, and [.-] for [\\.\\-]");
    return buf_status(&scratch);
}

kvs_status schema_write(conversion *c, const jnode *schema, buf *out) {
    if (c->model->engine == ENGINE_LLAMA_SERVER)
        TRY(check_patterns(c, schema));
    return schema_write_as(c, "schema", schema, out);
}

kvs_status schema_write_parameters(conversion *c, const jnode *schema, buf *out) {
    return schema_write_as(c, "parameters", schema, out);
}
