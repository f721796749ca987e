/* The habits of every recent user and org, in bounded memory. Any thread may call; a call locks
 * only the few entries that its user, and its org, could be among. No I/O. */
#pragma once

#include "keys/pin.h"
#include "watch/detect.h"

typedef struct tracker tracker;

/* Where a set is full, its least suspect entry goes. So new names cannot flush out a prober, except
 * by probing more than it did. */
enum { TRACKER_WAYS = 8, TRACKER_USERS = 16384, TRACKER_ORGS = 2048 };
enum { TRACKER_IDLE_MS = 6 * DETECT_HALF_LIFE_MS };

/* `users` is a multiple of TRACKER_WAYS. */
KVS_MUST_USE kvs_status tracker_new(const sketch_key *key, size_t users, tracker **out);
void tracker_free(tracker *t);
DEFINE_OWNED(tracker, tracker_free)

typedef struct {
    opaque_id user, org;
    opaque_id pseudonym;           /* unset if an erasure might not name the user by it */
    uint64_t org_tag, project_tag; /* from tracker_name */
    bool shared;                   /* reuse crosses users */
    const pin *pin;                /* may be NULL; nothing is kept for a caller that is erased */
} tracker_subject;

/* Sets the tags. */
void tracker_name(const tracker *t, slice org, slice project, tracker_subject *who);

/* Before a request in a shared scope: false if the user has had `per_minute` there already.
 * `closely` is set if its body should be read whole. */
bool tracker_admit(tracker *t, const tracker_subject *who, const sighting *thresholds,
                   uint64_t per_minute, uint64_t now_ms, bool *closely);

/* After any request. Returns the number of findings. */
size_t tracker_observe(tracker *t, const tracker_subject *who, const sighting *seen,
                       uint64_t now_ms, detect_finding out[FOUND_KINDS]);

/* Wipes the fingerprints of the user with that pseudonym, and its org's. If it is unset, those of
 * all the project's users; with no project, of all the org's; with no org, everyone's. Neighbours
 * keep theirs, or their own text would count as foreign. Counts stay, or an erasure would wipe a
 * prober's record. Gives that user's id, which is unset if no entry has the pseudonym. */
opaque_id tracker_forget(tracker *t, slice org, slice project, const opaque_id *pseudonym);

/* For those whose ids can never come again: drops the entries, counts and all. An empty project
 * stands for the whole org. */
void tracker_drop_scope(tracker *t, slice org, slice project);
void tracker_drop_user(tracker *t, const opaque_id *user);

/* Drops idle entries. */
void tracker_sweep(tracker *t, uint64_t now_ms);

size_t tracker_user_count(const tracker *t);
