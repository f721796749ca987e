/* The names of tenants: org/project/user/session. */
#pragma once

#include "base/buf.h"

/* Also the values of the `reuse` policy, where SCOPE_REQUEST means that nothing is reused. */
typedef enum { SCOPE_ORG, SCOPE_PROJECT, SCOPE_USER, SCOPE_SESSION, SCOPE_REQUEST } scope_level;

enum { SCOPE_LEVELS = 4, SCOPE_NAME_MAX = 256 };

/* Indexed by level. Names are compared byte for byte; an empty one is absent. */
typedef struct {
    slice names[SCOPE_LEVELS];
} scope_path;

/* A random identifier that says nothing about what it stands for. All zeros means none. */
typedef struct {
    uint8_t bytes[16];
} opaque_id;

static inline bool opaque_id_equal(const opaque_id *a, const opaque_id *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool opaque_id_is_set(const opaque_id *id) {
    return !opaque_id_equal(id, &(opaque_id){0});
}

/* "org", "project", "user", "session" or "request". */
const char *scope_level_name(scope_level level);

/* How many leading names are present. */
size_t scope_depth(const scope_path *path);

/* Whether that project lies inside `within`, which has at most an org and a project. */
bool scope_covers(const scope_path *within, slice org, slice project);

/* A name is 1 to SCOPE_NAME_MAX bytes of UTF-8 without control characters. The message of a
 * refusal does not repeat the name. */
KVS_MUST_USE kvs_status scope_check_name(scope_level level, slice name);

/* Reads ORG[/PROJECT[/USER[/SESSION]]], where %2F stands for a slash and %25 for a percent sign
 * inside a name. Any other percent sign is itself. `out` points into `storage`. */
KVS_MUST_USE kvs_status scope_parse(slice text, buf *storage, scope_path *out);

/* Appends the leading names in the form that scope_parse reads. */
void scope_format(buf *out, const scope_path *path);
