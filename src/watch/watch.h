/* Watches tenants' requests, keeps every alert, and responds as policy says. Requests meet it
 * through pass.h. Any thread may call, and nothing blocks unless it says so. */
#pragma once

#include "audit/audit.h"
#include "config/settings.h"
#include "db/db.h"
#include "keys/keyring.h"

typedef struct watch watch;

/* Loads the responses in force, and starts the thread that stores and sends alerts. `d` and `log`
 * must outlive it. Blocks. */
KVS_MUST_USE kvs_status watch_start(db *d, audit_log *log, const settings *s, watch **out);

/* Stores what is pending and ends the thread; no subscriber is called after it. Blocks. */
void watch_stop(watch *w);
void watch_free(watch *w);
DEFINE_OWNED(watch, watch_free)

/* Whether new settings would work. Blocks. */
KVS_MUST_USE kvs_status watch_check(const settings *s);
void watch_configure(watch *w, const settings *s);

/* Called for each alert on a tenant, repeats and other nodes' included, one call at a time and
 * never on a loop. It may block briefly, and must not call watch_settle. */
typedef void watch_listener(void *context, const char *kind, const char *org, const char *project);

enum { WATCH_MAX_LISTENERS = 4 };
void watch_subscribe(watch *w, watch_listener *heard, void *context);

/* Between those times, by clock_ms, half a threshold raises an alert on the project, with no
 * response. Of many projects at once, those that would end first may give way. */
void watch_focus(watch *w, slice org, slice project, uint64_t from_ms, uint64_t until_ms);

/* After an erasure: wipes fingerprints as tracker_forget does, and drops all that is known of the
 * org, project or user if `k` no longer has it. `w` may be NULL. */
void watch_forget(watch *w, keyring *k, slice org, slice project, const opaque_id *pseudonym);

/* For how much longer a response binds that user; 0 if none does. */
uint64_t watch_binds_for_ms(watch *w, const opaque_id *pseudonym);

/* Stores what is pending, and takes over the responses in the database. Blocks. `w` may be NULL. */
void watch_settle(watch *w);

void watch_write_metrics(watch *w, buf *out);
