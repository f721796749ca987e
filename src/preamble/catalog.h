/* The preambles that are registered. An erasure deletes their rows and kills their pins, and the
 * catalog finds out. Any thread may call; only catalog_additions never blocks. */
#pragma once

#include "keys/keyring.h"
#include "preamble/preamble.h"

typedef struct catalog catalog;

/* For everyone, one org or one project; for an org with its projects; and in all. */
enum { CATALOG_MAX_PER_OWNER = 16, CATALOG_MAX_PER_ORG = 64, CATALOG_MAX = 1024 };

/* `d` and `k` must outlive it. Call it after interrupted erasures are finished. */
KVS_MUST_USE kvs_status catalog_open(db *d, keyring *k, catalog **out);
/* Reads the rows again: the key tree was loaded late, or another node has changed them. */
KVS_MUST_USE kvs_status catalog_reload(catalog *c);
void catalog_free(catalog *c);
DEFINE_OWNED(catalog, catalog_free)

typedef struct {
    scope_path owner;
    slice name, model;
    slice text; /* white space at its end is left out */
} catalog_entry;

/* KVS_OK if it is a name and a text that could be added. */
KVS_MUST_USE kvs_status catalog_check(const catalog_entry *entry);

/* Where the owner has the same text for the same model already, gives that and clears *added. The
 * caller releases *out. */
KVS_MUST_USE kvs_status catalog_add(catalog *c, const catalog_entry *entry, preamble **out,
                                    bool *added);

/* Destroys its generation, and then its row. */
KVS_MUST_USE kvs_status catalog_remove(catalog *c, const preamble *of);

/* Oldest first. Zero-initialise it. */
typedef struct {
    preamble *items[CATALOG_MAX];
    size_t count;
} catalog_listing;

void catalog_list(catalog *c, catalog_listing *out);
void catalog_listing_cleanup(catalog_listing *listing);

/* Rises with each addition. */
uint64_t catalog_additions(const catalog *c);
