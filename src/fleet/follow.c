/* Applying the numbered changes. */
#include "fleet/fleet_state.h"

/* These come first and need no root, so that a revocation arrives even while Vault is away. */
static kvs_status follow_rules(fleet *f, const change_batch *batch) {
    const fleet_parts *p = &f->parts;
    change_row row;
    for (slice rest = buf_slice(&batch->bytes); change_batch_next(&rest, &row);)
        if (row.kind == CHANGE_POLICY && row.number > f->policy_applied)
            f->owed |= OWES_POLICY;
    f->policy_applied = batch->head;
    if (f->owed & OWES_CREDENTIALS)
        TRY(credentials_reload(p->credentials));
    else if (batch->bytes.len)
        TRY(credentials_follow(p->credentials));
    f->owed &= ~(unsigned)OWES_CREDENTIALS;
    if (f->owed & OWES_POLICY)
        TRY(policies_reload(p->policies, p->keyring));
    f->owed &= ~(unsigned)OWES_POLICY;
    return KVS_OK;
}

static kvs_status follow_rest(fleet *f, const change_batch *batch) {
    const fleet_parts *p = &f->parts;
    TRY(keyring_follow(p->keyring, 0, NULL));
    change_row row;
    for (slice rest = buf_slice(&batch->bytes); change_batch_next(&rest, &row);) {
        TRY(p->apply(p->context, &row));
        f->applied = row.number;
    }
    f->applied = batch->head;
    if (f->owed & OWES_REST)
        TRY(p->apply(p->context, &(change_row){batch->head, CHANGE_UNKNOWN}));
    f->owed &= ~(unsigned)OWES_REST;
    return KVS_OK;
}

kvs_status fleet_follow(fleet *f) {
    LOCKED(&f->following);
    SCOPED(change_batch) batch = {0};
    kvs_status status = change_rows_after(f->db, f->applied, fleet_timeout_ms(f), &batch);
    /* The database that answers next may be a standby or a restored one, with other changes under
     * the same numbers. */
    if (status != KVS_OK || (batch.missed && batch.head != f->head))
        f->owed = OWES_ALL;
    TRY(status);
    if (batch.head < f->head)
        audit_alert(f->parts.log, "changes-lost",
                    "the database has gone back in time, so revoked keys may work again; repeat "
                    "the latest revocations, holds, rules and erasures");
    f->head = batch.head;
    TRY(follow_rules(f, &batch));
    return follow_rest(f, &batch);
}

void follow_afresh(fleet *f) {
    LOCKED(&f->following);
    f->owed = OWES_ALL;
}

kvs_status fleet_catch_up(fleet *f) {
    if (!f)
        return KVS_OK;
    TRY(fleet_check_lease(f));
    return fleet_follow(f);
}
