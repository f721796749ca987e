/* Whether an erasure has left anything under a name. Its org and project cannot tell: a person's
 * erasure names an org that stays, and a user who keeps a key keeps an id. */
#pragma once

#include "keys/destroy.h"

/* Of the org, or its project if one is named, or that project's user if `user` is set. False for
 * no org, and while the tree cannot say. */
static inline bool gone_from_tree(keyring *k, slice org, slice project, const opaque_id *user) {
    scope_level level = !project.len             ? SCOPE_ORG
                        : opaque_id_is_set(user) ? SCOPE_USER
                                                 : SCOPE_PROJECT;
    destroy_target named = {{.path = {{org, project}}, .user_id = *user}, level};
    return org.len && destroy_survey(k, &named) == KVS_OK && named.plan.known_depth <= level;
}
