#include "audit/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/reader.h"
#include "audit/signer.h"
#include "base/cursor.h"

static kvs_status system_write(void *context, int fd, slice bytes, uint64_t offset) {
    (void)context;
    return file_write_at(fd, bytes, offset);
}

static kvs_status system_sync(void *context, int fd) {
    (void)context;
    return fdatasync(fd) == 0 ? KVS_OK : FAIL_ERRNO("cannot sync");
}

const journal_io journal_system_io = {system_write, system_sync, NULL};

/* Files are opened by name each time: records written to one that had been removed or replaced
 * would be acknowledged and yet lost. */
static kvs_status write_synced(const journal *j, const char *path, slice bytes, uint64_t offset) {
    SCOPED(descriptor) fd = open(path, O_WRONLY | O_CLOEXEC | (offset ? 0 : O_CREAT), 0600);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0)
        return FAIL_ERRNO("cannot open %s", path);
    if ((uint64_t)info.st_size < offset)
        return FAIL(KVS_TAMPERED, "%s was shortened while in use; run `kvseal audit verify`", path);
    TRY_IN(j->io.write(j->io.context, fd, bytes, offset), "%s", path);
    TRY_IN(j->io.sync(j->io.context, fd), "%s", path);
    return KVS_OK;
}

static kvs_status sync_folder(const journal *j) {
    SCOPED(descriptor) fd = open(j->folder.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO("cannot open %s", j->folder.path);
    TRY_IN(j->io.sync(j->io.context, fd), "%s", j->folder.path);
    return KVS_OK;
}

static kvs_status extend(const journal *j, const char *path, slice bytes, uint64_t offset) {
    TRY(write_synced(j, path, bytes, offset));
    return offset ? KVS_OK : sync_folder(j);
}

static kvs_status write_checkpoint(const journal *j, const merkle_tree *tree) {
    checkpoint head = {.size = tree->size, .root = merkle_root(tree)};
    memcpy(head.origin, j->origin, sizeof head.origin);
    SCOPED(buf) note = {0};
    TRY(checkpoint_sign(&head, &j->keys, &note));
    char partial[PATH_MAX];
    TRY(file_join(partial, j->folder.path, "checkpoint.new"));
    if (unlink(partial) != 0 && errno != ENOENT)
        return FAIL_ERRNO("cannot remove %s", partial);
    TRY(write_synced(j, partial, buf_slice(&note), 0));
    if (rename(partial, j->folder.checkpoint) != 0)
        return FAIL_ERRNO("cannot replace %s", j->folder.checkpoint);
    return sync_folder(j);
}

kvs_status journal_batch_add(buf *batch, uint64_t wall_ms, slice body) {
    if (!buf_reserve(batch, sizeof wall_ms + sizeof(uint32_t) + body.len)) {
        batch->failed = false;
        return FAIL_NO_MEMORY();
    }
    buf_u64(batch, wall_ms);
    buf_field(batch, body);
    return KVS_OK;
}

/* Writes as much of the batch as belongs in one segment. */
static kvs_status write_segment(journal *j, cursor *batch, record_chain *chain, uint64_t *offset) {
    char path[PATH_MAX];
    TRY(folder_segment(&j->folder, chain->tree.size, path));
    buf_clear(&j->lines);
    bool full = false;
    while (batch->rest.len && !full) {
        uint64_t wall_ms = cursor_u64(batch);
        digest leaf = record_line(chain->tree.size, wall_ms, cursor_field(batch), &chain->last_leaf,
                                  &j->lines);
        buf_u8(&j->lines, '\n');
        record_advance(chain, &leaf, &j->hashes);
        full = chain->tree.size % FOLDER_SEGMENT_RECORDS == 0;
    }
    TRY(buf_status(&j->lines));
    TRY(extend(j, path, buf_slice(&j->lines), *offset));
    *offset = full ? 0 : *offset + j->lines.len;
    return KVS_OK;
}

kvs_status journal_commit(journal *j, slice batch) {
    uint64_t stored = merkle_stored_count(j->chain.tree.size - j->adopted);
    j->hashes.len = (merkle_stored_count(j->chain.tree.size) - stored) * sizeof(digest);
    j->hashes.failed = false;

    record_chain chain = j->chain;
    uint64_t offset = j->offset;
    for (cursor rest = {batch}; rest.rest.len;)
        TRY(write_segment(j, &rest, &chain, &offset));
    TRY(buf_status(&j->hashes));
    TRY(extend(j, j->folder.tree, buf_slice(&j->hashes), stored * sizeof(digest)));
    TRY(write_checkpoint(j, &chain.tree));
    j->chain = chain;
    j->offset = offset;
    j->adopted = 0;
    return KVS_OK;
}

/* A new log gets a new origin, so that no two histories are ever signed under one name. */
static kvs_status begin(journal *j, const char *state_folder) {
    TRY(file_make_folder(j->folder.path));
    kvs_status status = signer_load(state_folder, JWK_PRIVATE, &j->keys);
    /* The version is written before the keys, so a crash in here is not taken for a loss. */
    bool has_version;
    TRY(file_exists(j->folder.version, &has_version));
    j->replaces_lost_log = status == KVS_OK && !has_version;
    TRY(folder_write_version(&j->folder));
    TRY(status == KVS_NOT_FOUND ? signer_create(state_folder, &j->keys) : status);

    checkpoint_new_origin(j->origin);
    return write_checkpoint(j, &j->chain.tree);
}

/* Sets the reader to the start of the segment that holds the last signed record. */
static kvs_status skip_old_segments(log_reader *r, uint64_t size) {
    return log_reader_seek(r, size ? size - 1 - (size - 1) % FOLDER_SEGMENT_RECORDS : 0);
}

/* Keeps the whole records past the checkpoint, and cuts off what follows them. */
static kvs_status adopt_tail(journal *j, log_reader *r) {
    slice line;
    kvs_status status;
    while ((status = log_reader_next(r, &line, &j->hashes)) == KVS_OK)
        j->adopted++;
    if (status != KVS_TAMPERED)
        return status;
    /* A segment is synced before the next one is begun, so only the last can be torn. */
    char path[PATH_MAX];
    TRY(folder_segment(&j->folder, r->chain.tree.size + FOLDER_SEGMENT_RECORDS, path));
    bool has_next;
    TRY(file_exists(path, &has_next));
    if (has_next)
        return status;
    TRY(buf_status(&j->hashes));
    j->chain = r->chain;
    j->offset = r->offset;

    TRY(folder_segment(&j->folder, j->chain.tree.size, path));
    if (truncate(path, (off_t)j->offset) != 0 && errno != ENOENT)
        return FAIL_ERRNO("cannot drop the torn end of %s", path);
    if (!j->adopted)
        return KVS_OK;
    /* After a kill they may be in the page cache only. */
    TRY(folder_segment(&j->folder, j->chain.tree.size - 1, path));
    return extend(j, path, (slice){0}, 0);
}

static kvs_status recover(journal *j) {
    SCOPED(buf) note = {0};
    checkpoint head;
    TRY(folder_read_checkpoint(&j->folder, &j->keys, &note, &head));
    memcpy(j->origin, head.origin, sizeof j->origin);
    SCOPED(log_reader) reader = {.folder = &j->folder};
    TRY(skip_old_segments(&reader, head.size));
    TRY(log_reader_check(&reader, &head, NULL));
    return adopt_tail(j, &reader);
}

kvs_status journal_open(journal *j, const char *state_folder, const journal_io *io) {
    j->io = *io;
    TRY(folder_locate(state_folder, &j->folder));
    bool has_log;
    TRY(folder_has_log(&j->folder, &has_log));
    if (!has_log)
        return begin(j, state_folder);
    kvs_status status = signer_load(state_folder, JWK_PRIVATE, &j->keys);
    if (status == KVS_OK)
        status = recover(j);
    if (status == KVS_TAMPERED || status == KVS_NOT_FOUND)
        return FAIL(KVS_TAMPERED,
                    "the audit log is damaged: %s. Restore it from a backup, or move %s aside, as "
                    "evidence, to begin a new log",
                    status_message(), j->folder.path);
    return status;
}

void journal_cleanup(journal *j) {
    jwk_set_cleanup(&j->keys);
    buf_cleanup(&j->lines);
    buf_cleanup(&j->hashes);
}
