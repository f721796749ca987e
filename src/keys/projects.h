/* The projects in the key tree, for audits. Nothing here creates a slot or counts as a use of one.
 * Any thread may call. */
#pragma once

#include "keys/keyring.h"

/* Under the keyring's lock, which it takes for a leaf at a time. */
void projects_each(keyring *k, void (*visit)(void *context, slice org, slice project),
                   void *context);

/* How widely the project's live cache keys are shared: SCOPE_ORG, SCOPE_PROJECT, or SCOPE_USER if
 * none crosses users. */
scope_level projects_widest_key(keyring *k, slice org, slice project);

/* The live ones inside a project; scopes are users and sessions. Zeros if it is gone. */
typedef struct {
    uint64_t scopes, generations;
} project_size;

project_size projects_size(keyring *k, slice org, slice project);
