/* Computes a prefix that has passed its checks, by a request of kvseal's own under the org's
 * promoted generation. Tenants never get that generation's salt, so none can write to it. */
#pragma once

#include "gateway/probe.h"
#include "sharing/commons.h"
#include "sharing/offers.h"
#include "sharing/outline.h"

/* Where promotions are made. */
typedef struct {
    lane *lane;
    engine *engine;
    latch stop;         /* cancels the request */
    atomic_bool cancel; /* cancels the classifier's and the rendering */
} promotion_site;

typedef struct {
    const offer *sent;
    const commons_leave *leave;
    const outline *outline;
    const outline_cut *cut;
    bool is_new; /* and so is logged */
} promotion;

/* KVS_INVALID if trying again would not help, and KVS_BUSY if the memory is full. Blocks. */
KVS_MUST_USE kvs_status promotion_run(promotion_site *at, const promotion *work);
