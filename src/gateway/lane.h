/* The gateway's insides: what all loops share, and what each has to itself. */
#pragma once

#include <stdatomic.h>

#include "gateway/gateway.h"
#include "gateway/refusal.h"
#include "gateway/traffic.h"
#include "http/budget.h"
#include "http/client.h"
#include "http/server.h"
#include "http/tls.h"
#include "json/scan.h"

struct served_model {
    engine *engine;
    struct prover *prover;
    struct primer *primer;
    struct promoter *promoter;
    _Atomic size_t running;
    traffic traffic;
};

/* What is in force. Immutable; a loop holds it only for the length of a callback. */
typedef struct {
    const settings *settings;
    tls_context *tls;
    bool open; /* false before the first configuration */
    size_t model_count;
    served_model *models[];
} lineup;

/* One loop. Only its own thread touches it, but for the counters. */
typedef struct {
    gateway *gateway;
    const lineup *lineup;
    policy_snapshot *policy; /* as it last saw it */
    loop *loop;
    http_server *server;
    http_client client;
    jdoc doc;   /* scratch, for the JSON in hand */
    buf output; /* scratch, for what goes to a client next */
    _Atomic uint64_t admitted, running, dropped_fields;
} lane;

struct gateway {
    pthread_mutex_t mutex; /* guards `lineup` against threads that are not loops */
    lineup *lineup;
    gateway_parts parts;
    uint64_t opened_ms;
    bool was_whole; /* every model has served at once; under the mutex */
    atomic_bool stopping, draining;
    lane *lanes;
    size_t lane_count;
    size_t next_lane; /* for proofs */
    _Atomic size_t connections;
    budget bodies, replies;
    struct self_erase_desk *erasures;
    struct recall_desk *recalls;
    refusal_tally refusals;
};

static inline size_t lane_index(const lane *l) {
    return (size_t)(l - l->gateway->lanes);
}

/* Gives back scratch memory that one large message blew up. */
void lane_trim(lane *l);

/* A model that `rules` do not allow is not found either: its name may belong to another tenant. */
KVS_MUST_USE kvs_status served_find(const lineup *u, const policy *rules, slice name,
                                    served_model **out);
