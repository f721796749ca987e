/* What engine.c, replica.c and replica_status.c share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "engine/adapter.h"
#include "engine/gate.h"

struct engine {
    engine_options options;
    const engine_adapter *adapter;
    void *state;
    pthread_mutex_t adding;
    replica *replicas[ENGINE_MAX_REPLICAS];
    _Atomic size_t replica_count; /* raised after the entry is written */
};

enum { REPLICA_LABEL_MAX = 640 };

struct replica {
    engine *engine;
    size_t index;
    atomic_uint open_routes; /* a bit per route, so that admission takes no lock */
    pthread_mutex_t mutex;   /* guards all that follows */
    bool up, retired, has_traits;
    replica_traits traits;
    digest weights;
    const char *org;
    uint64_t epoch;
    char label[REPLICA_LABEL_MAX], cause[STATUS_MESSAGE_MAX];
    gate gates[ROUTE_COUNT];
};

/* These two need the replica's mutex. The second is replica_admits. */
bool replica_must_prove(const replica *r, engine_route route);
KVS_MUST_USE kvs_status replica_explain(const replica *r, engine_route route);

void replica_describe(replica *r, buf *out);
void replica_free(replica *r);
