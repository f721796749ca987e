/* Replays requests through the key tree and a memory tier, for bench/traces.py. Each line of
 * standard input is "ORG PROJECT USER SESSION BLOCK...", and gives a line with the number of its
 * leading blocks that came back, authentic and with the right bytes. The rest are then stored. */
#include <stdio.h>
#include <stdlib.h>

#include "store_rig.h"

/* A block's stand-in is its id in the trace. */
enum { MAX_BLOCKS = 1024, MAX_LINE = 1 << 14 };

typedef struct {
    uint64_t ids[MAX_BLOCKS], returned[MAX_BLOCKS];
    store_item items[MAX_BLOCKS];
} request;

static kvs_status pin_caller(store_rig *rig, char **line, pin **out) {
    caller who = {0};
    for (size_t level = 0; level < SCOPE_LEVELS; level++)
        who.path.names[level] = slice_text(strsep(line, " "));
    return keyring_pin(rig->keys, &who, SCOPE_ORG, out);
}

static kvs_status name_blocks(char *line, request *r, store_batch *batch) {
    digest parent = {0};
    for (char *word; (word = strsep(&line, " ")); parent = r->items[batch->count++].name) {
        size_t i = batch->count;
        if (i == MAX_BLOCKS)
            return FAIL(KVS_TOO_LARGE, "a request has more than %d blocks", MAX_BLOCKS);
        r->ids[i] = strtoull(word, NULL, 10);
        r->items[i] = (store_item){.data = {(uint8_t *)&r->returned[i], sizeof *r->ids}};
        TRY(pin_name(batch->pin, &parent, SLICE_OF(r->ids[i]), &r->items[i].name));
    }
    return KVS_OK;
}

static kvs_status replay(store_rig *rig, char *line) {
    static request r;
    OWNED(pin) p = NULL;
    TRY(pin_caller(rig, &line, &p));
    store_batch batch = {p, r.items, .deadline_ms = store_rig_deadline()};
    TRY(name_blocks(line, &r, &batch));
    store_get(rig->store, &batch);
    size_t hits = 0;
    for (; hits < batch.count && r.items[hits].done; hits++)
        if (r.returned[hits] != r.ids[hits])
            return FAIL(KVS_TAMPERED, "the store returned another block");
    printf("%zu\n", hits);
    memcpy(r.returned, r.ids, batch.count * sizeof *r.ids);
    store_put(rig->store, &batch);
    return KVS_OK;
}

static kvs_status run(const char *folder, scope_level reuse, uint64_t size) {
    static char line[MAX_LINE];
    SCOPED(store_rig) rig = {0};
    TRY(store_rig_open(&rig, folder, reuse, &(tier_settings){TIER_MEMORY, .size = size}));
    /* A first pass makes the scopes, so that they are committed together and not one by one. */
    for (char *rest; (rest = fgets(line, sizeof line, stdin));) {
        OWNED(pin) p = NULL;
        TRY(pin_caller(&rig, &rest, &p));
    }
    if (fseek(stdin, 0, SEEK_SET) != 0)
        return FAIL_ERRNO("standard input must be a file");
    while (fgets(line, sizeof line, stdin))
        TRY(replay(&rig, line));
    return KVS_OK;
}

int main(int count, char **words) {
    static const char *const scopes[SCOPE_LEVELS] = {"org", "project", "user", "session"};
    uint64_t size;
    if (count == 4 && slice_to_u64(slice_text(words[3]), &size))
        for (scope_level reuse = SCOPE_ORG; reuse <= SCOPE_SESSION; reuse++)
            if (strcmp(words[2], scopes[reuse]) == 0)
                return store_rig_exit(run(words[1], reuse, size));
    (void)fputs("usage: store_replay STATE_FOLDER org|project|user|session BYTES < FILE\n", stderr);
    return 2;
}
