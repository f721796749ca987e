/* What every node of a fleet is told of an erasure, as the body of a numbered change. */
#pragma once

#include "db/ack_rows.h"

typedef struct {
    owner_row erasure;
    opaque_id user, session; /* pseudonyms; unset where they do not apply */
    slice org, project;
} erase_notice;

void notice_write(const erase_notice *notice, buf *out);

/* `out` points into `body`. Further bytes, as a newer kvseal may add, are passed over. */
KVS_MUST_USE kvs_status notice_read(slice body, erase_notice *out);
