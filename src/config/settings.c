#include "config/settings.h"

#include <libgen.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/file.h"
#include "config/sections.h"

typedef struct {
    settings values;
    atomic_size_t holders;
    arena memory;
} snapshot;

const settings *settings_retain(const settings *s) {
    atomic_fetch_add(&CONTAINER_OF(s, snapshot, values)->holders, 1);
    return s;
}

void settings_release(const settings *s) {
    if (!s)
        return;
    snapshot *whole = CONTAINER_OF(s, snapshot, values);
    if (atomic_fetch_sub(&whole->holders, 1) == 1) {
        arena_cleanup(&whole->memory);
        free(whole);
    }
}

static kvs_status fill(settings *s, const source *from, slice text) {
    place top = {.source = from, .line = 1};
    TRY(document_parse(from->name, text, from->memory, &top.value));
    /* Most likely a write that was cut short, which must not pass for a wish for every default. */
    if (top.value->kind == YAML_NOTHING)
        return FAIL_AT(&top, "holds no settings; `kvseal init` writes a file to start from");
    const char *slash = strrchr(from->name, '/');
    TRY(types_resolve_path(&top, from->folder, slash ? slash + 1 : from->name, &s->path));
    return schema_read(&top, &section_root, s);
}

kvs_status settings_parse(const char *name, const char *folder, slice text, const settings **out) {
    snapshot *whole = calloc(1, sizeof *whole);
    if (!whole)
        return FAIL_NO_MEMORY();
    atomic_init(&whole->holders, 1);
    kvs_status status = fill(&whole->values, &(source){name, folder, &whole->memory}, text);
    if (status != KVS_OK) {
        arena_cleanup(&whole->memory);
        free(whole);
        return status;
    }
    *out = &whole->values;
    return KVS_OK;
}

kvs_status settings_load(const char *path, const settings **out) {
    SCOPED(buf) text = {0};
    kvs_status status = file_read(path, DOCUMENT_MAX_BYTES, &text);
    if (status == KVS_NOT_FOUND)
        return FAIL(status, "%s does not exist; create it with `kvseal init`, or name one with -c",
                    path);
    TRY(status);
    char beside[PATH_MAX];
    char folder[PATH_MAX];
    TRY(file_join(beside, ".", path));
    if (!realpath(dirname(beside), folder))
        return FAIL_ERRNO("cannot find the folder of %s", path);
    return settings_parse(path, folder, buf_slice(&text), out);
}

kvs_status settings_load_alone(const char *path, const settings **out) {
    TRY(settings_load(path, out));
    fleet_settings *fleet = &CONTAINER_OF(*out, snapshot, values)->values.fleet;
    fleet->url = fleet->node = NULL;
    return KVS_OK;
}
