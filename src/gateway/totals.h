/* The metrics' counts, summed over the models in force. Defined in gateway_metrics.c. */
#pragma once

#include "gateway/gateway.h"

typedef struct {
    uint64_t requests, prompt_tokens, cached_tokens;
} traffic_totals;

/* They fall when a reload replaces a model. Any thread, once the gateway is configured. */
traffic_totals gateway_totals(gateway *g);
