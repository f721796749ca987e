#include "store/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/thread.h"
#include "store/direct.h"

void shelf_name(char out[SHELF_NAME_MAX], uint64_t number, bool closed) {
    (void)snprintf(out, SHELF_NAME_MAX, "kvseal-%016" PRIx64 ".%s", number,
                   closed ? "seg" : "open");
}

static void unindex(shelf *s, ledger_entry *entry) {
    if (entry) {
        list_remove(&((shelf_entry *)entry)->link);
        ledger_remove(&s->index, entry);
        free(entry);
    }
}

void shelf_forget(shelf *s, const digest *name) {
    LOCKED(&s->mutex);
    unindex(s, ledger_find(&s->index, name));
}

static bool locate(shelf *s, segment_record *record, uint64_t *number) {
    LOCKED(&s->mutex);
    const shelf_entry *e = (shelf_entry *)ledger_find(&s->index, &record->name);
    if (e) {
        record->offset = e->offset;
        record->length = e->length;
        *number = e->segment->number;
    }
    return e != NULL;
}

static kvs_status open_segment(shelf *s, uint64_t number, int access, descriptor *out) {
    /* In the order of its names, so that a rename in between cannot hide the file. */
    for (int closed = 0; closed < 2; closed++) {
        char name[SHELF_NAME_MAX];
        shelf_name(name, number, closed);
        *out = openat(s->folder, name, access | O_CLOEXEC | O_NOFOLLOW);
        if (*out >= 0)
            return KVS_OK;
        if (errno != ENOENT)
            return FAIL_ERRNO("cannot open %s", name);
    }
    return FAIL(KVS_TAMPERED, "a segment is missing");
}

static kvs_status read_record(shelf *s, uint64_t number, const segment_record *record, blob **out) {
    SCOPED(descriptor) fd = -1;
    TRY(open_segment(s, number, O_RDONLY, &fd));
    return segment_read_value(fd, number, record, out);
}

kvs_status shelf_read(shelf *s, tier_item *item) {
    segment_record record = {item->name};
    uint64_t number, number_now;
    if (!locate(s, &record, &number))
        return KVS_OK;
    kvs_status status = read_record(s, number, &record, &item->value);
    if (status != KVS_TAMPERED)
        return status;
    /* Eviction may have taken the file meanwhile, but it leaves the index first. */
    item->damaged = locate(s, &record, &number_now) && number_now == number;
    return KVS_OK;
}

kvs_status shelf_begin(shelf *s, uint64_t number, int fd) {
    s->active = malloc(sizeof *s->active);
    if (!s->active) {
        close(fd);
        return FAIL_NO_MEMORY();
    }
    *s->active = (shelf_segment){.number = number, .size = SHELF_SEGMENT_COST};
    list_init(&s->active->entries);
    s->active_fd = fd;
    s->active_end = SEGMENT_HEADER;
    s->used += SHELF_SEGMENT_COST;
    buf_clear(&s->active_index);
    return KVS_OK;
}

kvs_status shelf_enter(shelf *s, const segment_record *record, const block_owner *owner) {
    uint64_t cost = segment_cost(record->length);
    segment_add_index_entry(&s->active_index, record);
    s->active_end = segment_value_at(record) + record->length;
    s->active->size += cost;
    s->used += cost;
    TRY(buf_status(&s->active_index));
    shelf_entry *e = malloc(sizeof *e);
    if (!e)
        return FAIL_NO_MEMORY();
    *e = (shelf_entry){
        {record->name, cost, owner->generation}, {0}, s->active, record->offset, record->length};
    LOCKED(&s->mutex);
    unindex(s, ledger_find(&s->index, &record->name));
    kvs_status status = ledger_add(&s->index, &e->entry, &owner->org);
    if (status == KVS_OK)
        list_push(&s->active->entries, &e->link);
    else
        free(e);
    return status;
}

void shelf_settle(shelf *s) {
    descriptor_cleanup(&s->active_fd);
    list_push(&s->segments, &s->active->link);
    s->active = NULL;
}

/* The name changes last, so a file named as closed has no excuse for a missing footer. */
static kvs_status write_footer(shelf *s) {
    char open_name[SHELF_NAME_MAX], closed_name[SHELF_NAME_MAX];
    shelf_name(open_name, s->active->number, false);
    shelf_name(closed_name, s->active->number, true);
    if (ftruncate(s->active_fd, (off_t)s->active_end) != 0)
        return FAIL_ERRNO("cannot trim %s", open_name);
    segment_add_trailer(&s->active_index, s->active->number);
    TRY(buf_status(&s->active_index));
    TRY(file_write_at(s->active_fd, buf_slice(&s->active_index), s->active_end));
    if (fdatasync(s->active_fd) != 0 || renameat(s->folder, open_name, s->folder, closed_name) != 0)
        return FAIL_ERRNO("cannot close %s", open_name);
    return KVS_OK;
}

kvs_status shelf_finish(shelf *s) {
    shelf_segment *segment = s->active;
    if (!segment)
        return KVS_OK;
    bool empty = s->active_end == SEGMENT_HEADER;
    kvs_status status = empty ? KVS_OK : write_footer(s);
    shelf_settle(s);
    if (empty)
        shelf_drop(s, segment);
    return status;
}

static kvs_status create_segment(shelf *s) {
    char name[SHELF_NAME_MAX];
    uint64_t number = s->next_number++;
    shelf_name(name, number, false);
    int fd = openat(s->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return FAIL_ERRNO("cannot create %s", name);
    return shelf_begin(s, number, fd);
}

static kvs_status write_record(shelf *s, const tier_item *item) {
    segment_record record = {item->name, (uint32_t)item->value->len, s->active_end};
    memcpy(record.label, item->value->bytes, BLOCK_LABEL);
    uint8_t storage[SEGMENT_HEADER + SEGMENT_RECORD_HEADER];
    buf headers = BUF_ON(storage);
    if (record.offset == SEGMENT_HEADER)
        segment_add_header(&headers, s->active->number);
    segment_add_record_header(&headers, s->active->number, &record);
    uint64_t headers_end = record.offset + SEGMENT_RECORD_HEADER;
    TRY(file_write_at(s->active_fd, buf_slice(&headers), headers_end - headers.len));
    TRY(direct_write(s->active_fd, blob_slice(item->value), segment_value_at(&record)));
    block_owner owner = block_read_owner(s->host->label_key, &item->name, SLICE_OF(record.label));
    owner.org = item->org;
    return shelf_enter(s, &record, &owner);
}

kvs_status shelf_append(shelf *s, const tier_item *item) {
    if (!s->active)
        TRY(create_segment(s));
    outcome written;
    outcome_save(&written, write_record(s, item));
    if (written.status == KVS_OK)
        return KVS_OK;
    /* Cuts the partial record off, and lets the next one try a new file. */
    TRY(shelf_finish(s));
    return outcome_restore(&written);
}

size_t shelf_drop(shelf *s, shelf_segment *segment) {
    size_t blocks = 0;
    {
        LOCKED(&s->mutex);
        for (list *link; (link = list_pop(&segment->entries)); blocks++)
            unindex(s, &CONTAINER_OF(link, shelf_entry, link)->entry);
    }
    for (int closed = 0; closed < 2; closed++) {
        char name[SHELF_NAME_MAX];
        shelf_name(name, segment->number, closed);
        unlinkat(s->folder, name, 0);
    }
    s->used -= segment->size;
    list_remove(&segment->link);
    free(segment);
    return blocks;
}

/* A hole costs no writing. Where the file system has none, zeros do as well. */
static kvs_status blank(int fd, uint64_t at, uint64_t length) {
    static const uint8_t zeros[1 << 16];
    if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at, (off_t)length) == 0)
        return KVS_OK;
    for (uint64_t end = at + length; at < end; at += sizeof zeros)
        TRY(file_write_at(fd, slice_first(SLICE_OF(zeros), end - at), at));
    return KVS_OK;
}

/* The segment that held it, or NULL. */
static shelf_segment *take_out(shelf *s, segment_record *record, bool *was_last) {
    LOCKED(&s->mutex);
    shelf_entry *e = (shelf_entry *)ledger_find(&s->index, &record->name);
    if (!e)
        return NULL;
    shelf_segment *segment = e->segment;
    record->offset = e->offset;
    record->length = e->length;
    unindex(s, &e->entry);
    *was_last = list_empty(&segment->entries);
    return segment;
}

kvs_status shelf_discard(shelf *s, const digest *name) {
    segment_record record = {*name};
    bool was_last = false;
    shelf_segment *segment = take_out(s, &record, &was_last);
    if (!segment)
        return KVS_OK;
    if (was_last) {
        if (segment == s->active)
            shelf_settle(s);
        shelf_drop(s, segment);
        return KVS_OK;
    }
    SCOPED(descriptor) fd = -1;
    TRY(open_segment(s, segment->number, O_WRONLY, &fd));
    /* The label stays, so that a restart can tell that the record is dead. */
    uint64_t start = segment_value_at(&record) + BLOCK_LABEL;
    return record.length > BLOCK_LABEL ? blank(fd, start, record.length - BLOCK_LABEL) : KVS_OK;
}

void shelf_close(shelf *s) {
    if (s->active)
        shelf_settle(s);
    LIST_EACH(link, &s->segments)
        free(CONTAINER_OF(link, shelf_segment, link));
    ledger_close(&s->index, free);
    buf_cleanup(&s->active_index);
    descriptor_cleanup(&s->folder);
}
