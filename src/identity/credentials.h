/* API keys. Only their hashes are kept. Any thread may call; all but credentials_check and
 * credentials_valid block. */
#pragma once

#include "db/credential_rows.h"
#include "keys/keyring.h"

typedef struct credentials credentials;

/* `d` and `k` must outlive it. */
KVS_MUST_USE kvs_status credentials_open(db *d, keyring *k, credentials **out);
void credentials_free(credentials *c);
DEFINE_OWNED(credentials, credentials_free)

/* What a presented key or token stands for: a copy, which the caller may keep. */
typedef struct {
    opaque_id id; /* all tokens of one issuer share one */
    char org[SCOPE_NAME_MAX + 1], project[SCOPE_NAME_MAX + 1]; /* empty where it is not confined */
    opaque_id user_id;                                         /* set for a user key only */
    char user[SCOPE_NAME_MAX + 1];                             /* set for a token only */
    credential_kind kind;
    credential_role role;
    uint64_t expires_ms; /* since 1970; 0: never */
    opaque_id actor;     /* who the log says did its admin acts */
} credential;

/* Makes credentials_check take JWTs too. Call it before other threads use `c`. */
typedef struct issuers issuers;
void credentials_accept_tokens(credentials *c, issuers *trusted);

/* KVS_UNKNOWN_KEY for a key that is wrong, revoked or expired; for a JWT, see issuers_check.
 * Touches memory only. */
KVS_MUST_USE kvs_status credentials_check(credentials *c, slice key, credential *out);

/* Whether the key of that id is still valid. Touches memory only. */
bool credentials_valid(credentials *c, const opaque_id *id);

/* KVS_NOT_FOUND unless a key of that id is unrevoked. It may have expired. */
KVS_MUST_USE kvs_status credentials_find(credentials *c, const opaque_id *id, credential *out);

enum { CREDENTIAL_KEY_LENGTH = 47, CREDENTIALS_MAX = 1000000, CREDENTIALS_MAX_PER_ORG = 200000 };

/* Zeroed, it gives a user's or project's key that never expires. */
typedef struct {
    credential_role role; /* any but a member's makes an admin key */
    bool gateway;
    uint64_t expires_ms;
} credential_terms;

/* Makes a key for `path`, and the project and user that it names, durably. KVS_INVALID if the path
 * does not suit the terms. `key` is the only copy. */
KVS_MUST_USE kvs_status credentials_create(credentials *c, const scope_path *path,
                                           const credential_terms *terms, credential *out,
                                           char key[CREDENTIAL_KEY_LENGTH + 1]);

/* The check that credentials_create makes of how many names its path has. */
KVS_MUST_USE kvs_status credentials_check_terms(const credential_terms *terms, size_t depth);

/* Durable and in force on return. KVS_NOT_FOUND unless a key of that id is unrevoked. `out`, which
 * may be NULL, says whose it was. */
KVS_MUST_USE kvs_status credentials_revoke(credentials *c, const opaque_id *id, credential *out);

/* `user` is empty for a project key, and for a user whose name went with a lost key tree. */
typedef kvs_status credential_visit(void *context, const credential_row *row, slice user);

/* Visits the unrevoked keys inside `within`, which may be empty, oldest first. `visit` must not
 * call credentials_*. */
KVS_MUST_USE kvs_status credentials_list(credentials *c, const scope_path *within,
                                         credential_visit *visit, void *context);

/* For erasure. Between hold and release no key is created or revoked by another thread. */
void credentials_hold(credentials *c);
void credentials_release(credentials *c);

/* Both need the hold. An empty project or unset user id stands for all. `also` runs in the
 * transaction that revokes the keys. */
uint64_t credentials_count_inside(credentials *c, const scope_path *path, const opaque_id *user_id);
KVS_MUST_USE kvs_status credentials_revoke_inside(credentials *c, const scope_path *path,
                                                  const opaque_id *user_id, db_work *also,
                                                  void *context);

/* In a fleet, these take in what other nodes have done: by the numbered changes, the same with the
 * hold, or by reading everything. */
KVS_MUST_USE kvs_status credentials_follow(credentials *c);
KVS_MUST_USE kvs_status credentials_follow_held(credentials *c);
KVS_MUST_USE kvs_status credentials_reload(credentials *c);
