#include "identity/credentials_state.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/encode.h"
#include "crypto/random.h"
#include "identity/issuers.h"

#define KEY_PREFIX "kvs_"

kvs_status credentials_open(db *d, keyring *k, credentials **out) {
    OWNED(credentials) c = calloc(1, sizeof *c);
    if (!c)
        return FAIL_NO_MEMORY();
    *c = (credentials){d, k, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    TRY(credentials_load(c));
    *out = TAKE(c);
    return KVS_OK;
}

void credentials_free(credentials *c) {
    if (!c)
        return;
    for (size_t i = 0; i < c->current.count; i++)
        free(c->current.rows[i]);
    snapshot_cleanup(&c->current);
    free(c);
}

/* A kind or role that a newer kvseal added gives no rights here. */
static bool admits_requests(const credential_row *row) {
    return row && row->kind <= CREDENTIAL_ADMIN && row->role <= ROLE_OPERATOR &&
           (row->kind == CREDENTIAL_ADMIN) == (row->role != ROLE_MEMBER) &&
           (!row->expires_ms || clock_wall_ms() < row->expires_ms);
}

static void copy_out(const credential_row *row, credential *out) {
    *out = (credential){row->id,           .user_id = row->user_id,       .kind = row->kind,
                        .role = row->role, .expires_ms = row->expires_ms, .actor = row->id};
    memcpy(out->org, row->org.ptr, row->org.len);
    memcpy(out->project, row->project.ptr, row->project.len);
}

/* Keys are 256 random bits, so a plain hash protects them. An id is the start of that hash. */
static void identify(slice key, credential_row *row) {
    row->hash = hash_of(key);
    memcpy(&row->id, &row->hash, sizeof row->id);
}

void credentials_accept_tokens(credentials *c, issuers *trusted) {
    c->issuers = trusted;
}

kvs_status credentials_check(credentials *c, slice key, credential *out) {
    if (c->issuers && slice_contains(key, SLICE(".")))
        return issuers_check(c->issuers, key, out);
    credential_row presented;
    identify(key, &presented);
    LOCKED(&c->swapping);
    const credential_row *row = snapshot_find(&c->current, &presented.id);
    if (!admits_requests(row) || !digest_equal(&row->hash, &presented.hash))
        return FAIL(KVS_UNKNOWN_KEY, "the API key is wrong, revoked or expired");
    copy_out(row, out);
    return KVS_OK;
}

bool credentials_valid(credentials *c, const opaque_id *id) {
    LOCKED(&c->swapping);
    return admits_requests(snapshot_find(&c->current, id));
}

kvs_status credentials_find(credentials *c, const opaque_id *id, credential *out) {
    LOCKED(&c->swapping);
    const credential_row *row = snapshot_find(&c->current, id);
    if (!row)
        return FAIL(KVS_NOT_FOUND, "no key in force has that id; see `kvseal key list`");
    copy_out(row, out);
    return KVS_OK;
}

static kvs_status make_key(char key[CREDENTIAL_KEY_LENGTH + 1]) {
    secret_key random;
    random_fill(SPAN_OF(random));
    char room[2 * CREDENTIAL_KEY_LENGTH];
    SCOPED(buf) text = BUF_ON(room);
    buf_text(&text, KEY_PREFIX);
    encode_base64url(&text, SLICE_OF(random));
    snprintf(key, CREDENTIAL_KEY_LENGTH + 1, "%s", buf_cstr(&text));
    explicit_bzero(&random, sizeof random);
    explicit_bzero(room, sizeof room);
    return buf_status(&text);
}

static kvs_status insert_row(db *d, void *row) {
    TRY(credential_rows_insert(d, row));
    return credentials_announce(d, &(snapshot){&(credential_row *){row}, 1});
}

static kvs_status add_row(credentials *c, credential_row *row, credential *out) {
    OWNED(credential_row) added = NULL;
    SCOPED(snapshot) next = {0};
    TRY(snapshot_copy_row(row, &added));
    TRY(snapshot_with(&c->current, added, &next));
    TRY(db_write(c->db, insert_row, row));
    credentials_publish(c, &next);
    copy_out(TAKE(added), out);
    return KVS_OK;
}

kvs_status credentials_check_terms(const credential_terms *terms, size_t depth) {
    static const struct {
        size_t least, most;
        const char *advice;
    } shapes[] = {
        [ROLE_MEMBER] = {2, 3,
                         "a key belongs to a project or a user; write ORG/PROJECT or "
                         "ORG/PROJECT/USER, with a slash inside a name as %2F"},
        [ROLE_AUDITOR] = {0, 1, "an auditor's key takes ORG, or no scope for every org"},
        [ROLE_ORG_ADMIN] = {1, 1, "an org admin's key takes ORG"},
        [ROLE_OPERATOR] = {0, 0, "an operator's key reaches every org, so it takes no scope"},
    };
    if (terms->gateway && (terms->role != ROLE_MEMBER || depth > 2))
        return FAIL(KVS_INVALID, "a gateway key takes no role, and at most ORG/PROJECT");
    if (!terms->gateway && (depth < shapes[terms->role].least || depth > shapes[terms->role].most))
        return FAIL(KVS_INVALID, "%s", shapes[terms->role].advice);
    return KVS_OK;
}

/* One org's admin must not use up the room of all. */
static kvs_status check_room(credentials *c, slice org) {
    if (c->current.count >= CREDENTIALS_MAX)
        return FAIL(KVS_BUSY, "there are %d keys, the limit; revoke some", CREDENTIALS_MAX);
    if (org.len && c->current.count >= CREDENTIALS_MAX_PER_ORG &&
        credentials_count_inside(c, &(scope_path){{org}}, &(opaque_id){0}) >=
            CREDENTIALS_MAX_PER_ORG)
        return FAIL(KVS_BUSY, "the org has %d keys, the limit; revoke some",
                    CREDENTIALS_MAX_PER_ORG);
    return KVS_OK;
}

typedef struct {
    const snapshot *revoked;
    db_work *also;
    void *context;
} revocation;

static kvs_status revoke_rows(db *d, void *context) {
    const revocation *r = context;
    uint64_t now_ms = clock_wall_ms();
    for (size_t i = 0; i < r->revoked->count; i++)
        TRY(credential_rows_revoke(d, &r->revoked->rows[i]->id, now_ms));
    TRY(credentials_announce(d, r->revoked));
    return r->also ? r->also(d, r->context) : KVS_OK;
}

/* Allocates first, so that nothing can fail between the commit and its taking effect. */
static kvs_status revoke_selected(credentials *c, const selection *s, db_work *also,
                                  void *context) {
    SCOPED(snapshot) kept = {0};
    SCOPED(snapshot) revoked = {0};
    TRY(snapshot_filter(&c->current, s, false, &kept));
    TRY(snapshot_filter(&c->current, s, true, &revoked));
    TRY(db_write(c->db, revoke_rows, &(revocation){&revoked, also, context}));
    credentials_publish(c, &kept);
    for (size_t i = 0; i < revoked.count; i++)
        free(revoked.rows[i]);
    return KVS_OK;
}

/* Another node may have erased the user between its creation and the key's. An erasure revokes
 * keys under the tree's lock, so one that gets it after this does see the key. */
static kvs_status confirm_user(credentials *c, const scope_path *path, const credential_row *row) {
    opaque_id id;
    kvs_status status = keyring_create(c->keyring, path, &id);
    if (status == KVS_OK && opaque_id_equal(&id, &row->user_id))
        return KVS_OK;
    outcome why;
    outcome_save(&why, status != KVS_OK
                           ? status
                           : FAIL(KVS_CONFLICT, "the user was erased meanwhile; try again"));
    TRY(revoke_selected(c, &(selection){.id = row->id}, NULL, NULL));
    return outcome_restore(&why);
}

kvs_status credentials_create(credentials *c, const scope_path *path, const credential_terms *terms,
                              credential *out, char key[CREDENTIAL_KEY_LENGTH + 1]) {
    size_t depth = scope_depth(path);
    TRY(credentials_check_terms(terms, depth));
    LOCKED(&c->changing);
    TRY(check_room(c, path->names[SCOPE_ORG]));
    /* Admins' keys need no key tree, so they can be made while it is lost. */
    opaque_id scope_id = {0};
    if (depth > SCOPE_PROJECT)
        TRY(keyring_create(c->keyring, path, &scope_id));
    else if (depth)
        TRY(scope_check_name(SCOPE_ORG, path->names[SCOPE_ORG]));
    credential_row row = {.kind = terms->gateway               ? CREDENTIAL_GATEWAY
                                  : terms->role != ROLE_MEMBER ? CREDENTIAL_ADMIN
                                  : depth > SCOPE_USER         ? CREDENTIAL_USER
                                                               : CREDENTIAL_PROJECT,
                          .role = terms->role,
                          .org = path->names[SCOPE_ORG],
                          .project = path->names[SCOPE_PROJECT],
                          .created_ms = clock_wall_ms(),
                          .expires_ms = terms->expires_ms};
    if (row.kind == CREDENTIAL_USER)
        row.user_id = scope_id;
    TRY(make_key(key));
    identify(slice_text(key), &row);
    TRY(add_row(c, &row, out));
    return row.kind == CREDENTIAL_USER && db_is_shared(c->db) ? confirm_user(c, path, &row)
                                                              : KVS_OK;
}

kvs_status credentials_revoke(credentials *c, const opaque_id *id, credential *out) {
    LOCKED(&c->changing);
    TRY(credentials_find(c, id, out ? out : &(credential){0}));
    return revoke_selected(c, &(selection){.id = *id}, NULL, NULL);
}

kvs_status credentials_list(credentials *c, const scope_path *within, credential_visit *visit,
                            void *context) {
    LOCKED(&c->changing);
    SCOPED(snapshot) listed = {0};
    TRY(snapshot_filter(&c->current, &(selection){*within}, true, &listed));
    snapshot_sort_by_age(&listed);
    slice wanted = within->names[SCOPE_USER];
    for (size_t i = 0; i < listed.count; i++) {
        const credential_row *row = listed.rows[i];
        char room[SCOPE_NAME_MAX];
        SCOPED(buf) user = BUF_ON(room);
        if (row->kind == CREDENTIAL_USER)
            keyring_user_name(c->keyring, &(scope_path){{row->org, row->project}}, &row->user_id,
                              &user);
        if (!wanted.len || slice_equal(wanted, buf_slice(&user)))
            TRY(visit(context, row, buf_slice(&user)));
    }
    return KVS_OK;
}

void credentials_hold(credentials *c) {
    pthread_mutex_lock(&c->changing);
}

void credentials_release(credentials *c) {
    pthread_mutex_unlock(&c->changing);
}

uint64_t credentials_count_inside(credentials *c, const scope_path *path,
                                  const opaque_id *user_id) {
    uint64_t count = 0;
    selection inside = {*path, *user_id};
    for (size_t i = 0; i < c->current.count; i++)
        count += snapshot_selects(c->current.rows[i], &inside);
    return count;
}

kvs_status credentials_revoke_inside(credentials *c, const scope_path *path,
                                     const opaque_id *user_id, db_work *also, void *context) {
    return revoke_selected(c, &(selection){*path, *user_id}, also, context);
}
