/* Makes limits hold across a fleet. A thread tells the other nodes what this one's requests took,
 * and takes in what theirs did; no request waits for it. docs/fleet.md states the slack. */
#pragma once

#include "fleet/fleet.h"
#include "identity/accounts.h"

typedef struct herald herald;

enum { HERALD_MS = 100 };

/* All four must outlive it. Without a fleet it starts nothing. */
KVS_MUST_USE kvs_status herald_start(fleet *f, db *d, policies *p, accounts *all, herald **out);

/* Tells what is left, so call it once the last request has ended. */
void herald_free(herald *h);
