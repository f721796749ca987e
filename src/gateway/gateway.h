/* The tenants' front door: the listener, its loops, and the proofs that open each route.
 * Call these from one thread, unless they say otherwise: bind, open, configure, drain, free. */
#pragma once

#include "engine/engine.h"
#include "erase/erase.h"
#include "identity/accounts.h"
#include "identity/credentials.h"
#include "identity/meter.h"
#include "identity/policies.h"
#include "keys/keyring.h"
#include "preamble/catalog.h"

typedef struct gateway gateway;

/* Listens at once. Until it is configured, /live gives 200 and everything else 503. */
KVS_MUST_USE kvs_status gateway_bind(const settings *s, gateway **out);

/* Everything here must outlive the gateway. */
typedef struct {
    keyring *keyring;
    credentials *credentials;
    audit_log *log;
    policies *policies;
    accounts *accounts;
    meter *meter; /* with a tray for each of settings.threads */
    catalog *preambles;
    struct commons *commons;
    store *store;
    kvs_status (*erase)(void *eraser, const erase_order *, erase_result *); /* as erase_run */
    void *eraser;
    struct reach *reach;
    struct watch *watch;
    const fleet *fleet; /* NULL on a single node */
} gateway_parts;

void gateway_open(gateway *g, const gateway_parts *parts);

/* An engine as the gateway holds it. Its routes are proven from the start, so that it can be ready
 * before it is given to tenants. */
typedef struct served_model served_model;

/* `e` must outlive the result. */
KVS_MUST_USE kvs_status served_start(gateway *g, engine *e, served_model **out);
/* KVS_OK if a replica has finished its start-up proofs with a route open, else the cause. */
KVS_MUST_USE kvs_status served_ready(const served_model *m);
/* Whether every request that was sent to it has settled. */
bool served_idle(const served_model *m);
/* It must be idle and in no configuration, or the gateway must have been closed. */
void served_free(served_model *m);

/* From now on, new requests use these settings and models. A failure changes nothing. */
KVS_MUST_USE kvs_status gateway_configure(gateway *g, const settings *s,
                                          served_model *const *models, size_t count);

/* What /health answers: KVS_OK once some model serves, else the cause. Any thread. */
KVS_MUST_USE kvs_status gateway_health(gateway *g);

/* Appends a JSON object for `kvseal status`: counts of requests, and each kind of refusal with its
 * latest cause. Any thread. */
void gateway_describe(gateway *g, buf *out);

/* Appends a JSON object for each model that the preamble is for, with its state there. Any thread.
 */
void gateway_describe_preamble(gateway *g, const preamble *of, buf *out);

/* Appends its families of metrics. Any thread. */
void gateway_write_metrics(gateway *g, buf *out);

/* Fails /health, goes on serving for fleet.stop_delay in a fleet, stops accepting, and waits up to
 * timeouts.drain for running requests. Both waits end when *hurry is set. */
void gateway_drain(gateway *g, const _Atomic bool *hurry);

/* Cancels the tenants' requests that still run, and waits until their saves have ended. */
void gateway_close(gateway *g);

/* Every `served` must have been freed. */
void gateway_free(gateway *g);
DEFINE_OWNED(gateway, gateway_free)
