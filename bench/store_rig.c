#include "store_rig.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"

enum { PATIENT_MS = 600000 };

kvs_status store_rig_open(store_rig *rig, const char *folder, scope_level reuse,
                          const tier_settings *tier) {
    TRY(file_make_folder(folder));
    TRY(db_open(folder, &rig->db));
    TRY(audit_open(folder, &rig->log));
    TRY(keyring_open(&(keyring_options){folder, rig->db, {reuse}}, &rig->keys));
    secret_key label_key;
    keyring_store_key(rig->keys, &label_key);
    return store_open(tier, tier != NULL, &label_key, rig->log, &rig->store);
}

void store_rig_cleanup(store_rig *rig) {
    store_free(rig->store);
    keyring_free(rig->keys);
    audit_free(rig->log);
    db_free(rig->db);
}

uint64_t store_rig_deadline(void) {
    return clock_ms() + PATIENT_MS;
}

int store_rig_exit(kvs_status status) {
    if (status != KVS_OK)
        (void)fprintf(stderr, "%s\n", status_message());
    return status != KVS_OK;
}
