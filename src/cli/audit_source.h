/* Where the audit commands get the log from: the state folder, which they read without a lock
 * whether or not a server runs, or else the admin routes. */
#pragma once

#include "audit/page.h"
#include "audit/period.h"
#include "cli/link.h"

/* Zero-initialise it. */
typedef struct {
    admin_link *link;
    const char *state; /* NULL with --url or --node */
    const char *node;  /* in a fleet, whose shipped log; may be NULL */
    /* A log that cannot be written is still read, since that is when it is needed most, but the
     * command fails afterwards with this. */
    outcome synced;
} audit_source;

KVS_MUST_USE kvs_status audit_source_open(const invocation *in, audit_source *s);
void audit_source_cleanup(audit_source *s);

/* For the state folder: asks a running server to sync what it has queued, and sets `synced`. */
KVS_MUST_USE kvs_status audit_source_sync(audit_source *s);
KVS_MUST_USE kvs_status audit_source_check_synced(const audit_source *s);

/* As page_read, but the sink gets nothing unless the page is good. */
KVS_MUST_USE kvs_status audit_source_page(audit_source *s, const entry_filter *filter,
                                          page_cursor *at, const line_sink *sink);

/* Reads the option of that name, if it is given, as period_read does. */
KVS_MUST_USE kvs_status audit_time_option(invocation *in, const char *name, period *out);
