/* What an engine's own pages say about it, and what kvseal makes of that. Does no I/O. */
#pragma once

#include "engine/replica.h"

typedef struct {
    replica_traits traits; /* `routes` are those that may be offered, if the engine has them */
    uint64_t start_mark;   /* differs after every restart; 0 if the engine shows nothing such */
    digest weights;        /* of the name and origin that it gives its model */
} facts;

/* Chooses the model from /v1/models, and sets its name and context. */
KVS_MUST_USE kvs_status facts_read_models(const model_settings *model, slice page, facts *out);

/* The model to serve where none is named, and the kind of engine that lists it. */
KVS_MUST_USE kvs_status facts_guess(slice page, engine_kind *kind, facts *out);

/* The page that has the engine's settings, or NULL. */
const char *facts_settings_path(engine_kind kind);
/* Reads that page, which is empty if the engine does not show it. */
void facts_read_settings(engine_kind kind, slice page, facts *out);

/* Reads /version. */
void facts_read_version(slice page, facts *out);

/* Refuses an engine whose settings defeat a salt, naming the flag to change. */
KVS_MUST_USE kvs_status facts_check(const facts *f);

/* Reads /metrics. */
KVS_MUST_USE kvs_status facts_read_counters(engine_kind kind, slice page, cache_counters *out);
