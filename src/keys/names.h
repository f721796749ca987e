/* Searches of the names in the key tree. Each visits every slot, a leaf at a time, so none is for a
 * tenant to start. What they give may name users: never log it. Any thread may call. */
#pragma once

#include "keys/keyring.h"

/* Appends each of the org's projects on a line. */
KVS_MUST_USE kvs_status names_of_projects(keyring *k, slice org, buf *out);

/* Fills the empty `out` with a few names that differ from path's at that level only in case,
 * spaces or accents, as `"a" or "b"`. A path without a project stands for all projects. */
void names_similar(keyring *k, const scope_path *path, scope_level level, buf *out);

/* KVS_NOT_FOUND for path's name at that level. Offers similar names, unless `k` is NULL. */
KVS_MUST_USE kvs_status names_refuse_unknown(keyring *k, const scope_path *path, scope_level level);
