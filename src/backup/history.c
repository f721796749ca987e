#include "backup/history.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "audit/export.h"
#include "audit/signer.h"
#include "backup/scratch.h"
#include "base/clock.h"
#include "base/encode.h"
#include "base/scope.h"
#include "json/tree.h"

DEFINE_OWNED(DIR, closedir)

static kvs_status root_at(const char *state_folder, uint64_t size, digest *out) {
    log_folder folder;
    TRY(folder_locate(state_folder, &folder));
    SCOPED(descriptor) fd = -1;
    merkle_store store;
    merkle_tree tree;
    TRY(folder_open_tree(&folder, &fd, &store));
    TRY(merkle_load(&store, size, &tree));
    *out = merkle_root(&tree);
    return KVS_OK;
}

kvs_status history_continues(const char *state_folder, const jwk_set *trust, const checkpoint *head,
                             bool *out, bool *behind) {
    *out = false;
    checkpoint own;
    kvs_status status = export_log(state_folder, trust, NULL, &own);
    if (status == KVS_IO || status == KVS_NO_MEMORY || status == KVS_NEWER)
        return status; /* which says nothing against the log */
    if (status != KVS_OK)
        return KVS_OK;
    digest root = head->root;
    if (head->size && own.size >= head->size)
        TRY(root_at(state_folder, head->size, &root));
    *out = own.size >= head->size && digest_equal(&root, &head->root);
    *behind |= !*out && strcmp(own.origin, head->origin) == 0;
    return KVS_OK;
}

static bool read_erasure(const json_t *record, buf *storage, copy_strangers *out) {
    const json_t *erasure = json_object_get(record, "erasure");
    const json_t *revoked = json_object_get(erasure, "keys_revoked");
    if (json_is_integer(revoked) && !json_integer_value(revoked))
        return false;
    slice org = jtree_text(record, "org"), level = jtree_text(erasure, "level");
    buf_add(storage, org);
    buf_add(storage, jtree_text(record, "project"));
    /* A pseudonym does not lead to its user's keys, so those of the whole project must go. */
    *out = (copy_strangers){.org = slice_first(buf_slice(storage), org.len),
                            .project = slice_after(buf_slice(storage), org.len),
                            .users_only = slice_is(level, "user") || slice_is(level, "person")};
    return true;
}

bool history_read_line(slice line, uint64_t since, buf *storage, copy_strangers *out) {
    json_auto_t *record = NULL;
    if ((!slice_contains(line, SLICE("\"key-revoke\"")) &&
         !slice_contains(line, SLICE("\"erasure\""))) ||
        jtree_parse(line, &record) != KVS_OK ||
        (uint64_t)json_integer_value(json_object_get(record, "seq")) < since)
        return false;
    buf_clear(storage);
    slice kind = jtree_text(record, "kind");
    if (slice_is(kind, "erasure"))
        return read_erasure(record, storage, out);
    if (!slice_is(kind, "key-revoke") || !decode_hex(storage, jtree_text(record, "key_id")) ||
        storage->len != sizeof(opaque_id))
        return false;
    *out = (copy_strangers){.id = buf_slice(storage)};
    return true;
}

static kvs_status replay_segment(const char *path, uint64_t since, db_copy *copy) {
    SCOPED(lines) segment = {0};
    SCOPED(buf) storage = {0};
    TRY(lines_open(&segment, path, LINES_EXACT));
    copy_strangers which;
    for (slice line; lines_next(&segment, &line) == KVS_OK;)
        if (history_read_line(line, since, &storage, &which))
            TRY(copy_revoke(copy, &which, clock_wall_ms()));
    return KVS_OK;
}

kvs_status history_replay(const char *state_folder, uint64_t since, db_copy *copy) {
    char folder[PATH_MAX], path[PATH_MAX];
    TRY(file_join(folder, state_folder, "audit"));
    OWNED(DIR) listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!strstr(entry->d_name, ".jsonl"))
            continue;
        TRY(file_join(path, folder, entry->d_name));
        TRY(replay_segment(path, since, copy));
    }
    return KVS_OK;
}

static kvs_status rename_log(const log_folder *log, const char *state_folder, checkpoint head) {
    checkpoint_new_origin(head.origin);
    SCOPED(jwk_set) keys = {0};
    TRY(signer_load(state_folder, JWK_PRIVATE, &keys));
    SCOPED(buf) note = {0};
    TRY(checkpoint_sign(&head, &keys, &note));
    return file_replace(log->checkpoint, buf_slice(&note));
}

kvs_status history_install(const char *folder, const char *state_folder, const checkpoint *head) {
    log_folder log;
    TRY(folder_locate(folder, &log));
    TRY(rename_log(&log, state_folder, *head));
    char own[PATH_MAX], aside[PATH_MAX], name[64];
    snprintf(name, sizeof name, "audit-replaced-%" PRIu64, clock_wall_ms());
    TRY(file_join(own, state_folder, "audit"));
    TRY(file_join(aside, state_folder, name));
    if (access(own, F_OK) == 0)
        TRY(scratch_move(own, aside));
    return scratch_move(log.path, own);
}
