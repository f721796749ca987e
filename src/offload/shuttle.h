/* The memory in which one client's blocks pass in clear. One thread at a time. */
#pragma once

#include "base/slice.h"
#include "base/status.h"

/* Zero-initialise it. With a size of 0 it has no descriptor. */
typedef struct {
    size_t size;
    int fd;           /* for the client. Its size is sealed, so touching `shared` cannot fault */
    uint8_t *shared;  /* the client may change it at any moment */
    uint8_t *private; /* as large; see store_batch.quarantine */
} shuttle;

KVS_MUST_USE kvs_status shuttle_open(shuttle *s, size_t size);

/* Zeroes every shared page that was ever touched, by either side. */
void shuttle_wipe(shuttle *s);

void shuttle_cleanup(shuttle *s);
