/* Where the key tree's root lives: two cells, of which one is in use and the other spare. */
#pragma once

#include "base/slice.h"
#include "base/status.h"
#include "crypto/hash.h"

enum { ROOT_CELLS = 2 };

typedef struct root_provider root_provider;

#define ROOT_NOT_SHARED                                                                            \
    "the nodes of a fleet cannot share a root in a file; set `root` to Vault, or to a PKCS#11 "    \
    "token that all of them reach (docs/roots.md)"

/* Where a fleet notes what its cells hold. Embed it in what `record` needs. */
typedef struct root_recorder {
    /* Durable on return. It fails for a writer that has been replaced. */
    kvs_status (*record)(struct root_recorder *, slice names);
} root_recorder;

/* Embed it in the provider's state. Only the tree's writer calls these. */
struct root_provider {
    const char *location;  /* for certificates, such as "file" */
    const char *assurance; /* a sentence on what destroying a root here is worth */
    /* KVS_NOT_FOUND for a cell that is blank or damaged; KVS_NEWER; KVS_UNAVAILABLE if there is no
     * telling. */
    kvs_status (*read)(root_provider *, unsigned cell, secret_key *out);
    /* Durable on return. A NULL key destroys the cell. A failure may leave anything in that cell,
     * but leaves the other alone. */
    kvs_status (*write)(root_provider *, unsigned cell, const secret_key *key);
    /* May be NULL, and any thread may call it. Fails if the cells cannot be got at. Sets *misplaced
     * if the root should be replaced, because it is not where new ones go. */
    kvs_status (*reach)(root_provider *, bool *misplaced);
    /* NULL unless nodes can share it. Takes the names that were last recorded, which may be empty,
     * and says whether both cells have one. `write` then notes each step with the recorder, and
     * touches no root that a later writer makes. */
    kvs_status (*adopt)(root_provider *, slice names, root_recorder *recorder, bool *both);
};
