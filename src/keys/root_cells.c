#include "keys/root_cells.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/encode.h"
#include "base/file.h"
#include "base/thread.h"
#include "crypto/random.h"
#include "keys/root_file.h"
#include "keys/root_names.h"

enum { CURRENT, PREVIOUS, KEEPERS, ASSURANCE_MAX = 1536 };

struct root_cells {
    root_provider provider;
    const settings *settings;
    char names_path[PATH_MAX];
    pthread_mutex_t mutex; /* guards the rest */
    root_file file;
    root_keeper *keepers[KEEPERS]; /* NULL for the type `file` */
    root_names names;
    root_recorder *recorder;           /* in a fleet, in place of the file of names */
    bool moving;                       /* a root was last seen elsewhere than where new ones go */
    char assurances[2][ASSURANCE_MAX]; /* by names.moved; each is written once */
};

static bool may_hold(const root_keeper *keeper, const named_cell *cell) {
    return keeper && strcmp(keeper->place, cell->place) == 0;
}

/* A fleet leaves alone whatever root file a node's folder holds. */
static bool is_shared(const root_cells *r) {
    return r->provider.adopt != NULL;
}

static kvs_status save_names(root_cells *r, const root_names *names) {
    if (!is_shared(r))
        return root_names_save(r->names_path, names);
    SCOPED(buf) text = {0};
    root_names_encode(names, &text);
    TRY(buf_status(&text));
    return r->recorder->record(r->recorder, buf_slice(&text));
}

static void state_assurance(root_cells *r) {
    const root_keeper *keeper = r->keepers[CURRENT];
    const char *own = keeper ? keeper->assurance : r->file.provider.assurance;
    char *text = r->assurances[r->names.moved];
    if (!own || *text)
        return;
    snprintf(text, ASSURANCE_MAX, "%s%s", own,
             r->names.moved ? " This node once kept its root elsewhere. What is left of a root "
                              "there would open a copy of the database from that time."
                            : "");
    r->provider.assurance = text;
}

/* Two Vaults can have one place, so both keepers may have to be asked. */
static kvs_status get_named(root_cells *r, const named_cell *cell, secret_key *out, size_t *from) {
    for (*from = 0; cell->stored && *from < KEEPERS; ++*from) {
        root_keeper *keeper = r->keepers[*from];
        if (!may_hold(keeper, cell))
            continue;
        kvs_status status = keeper->get(keeper, &cell->stub, out);
        if (status == KVS_NOT_FOUND)
            continue;
        TRY_IN(status, "%s", keeper->place);
        return KVS_OK;
    }
    return FAIL(KVS_NOT_FOUND, "%s holds no root of that name", cell->place);
}

static kvs_status read_cell(root_provider *provider, unsigned cell, secret_key *out) {
    root_cells *r = CONTAINER_OF(provider, root_cells, provider);
    LOCKED(&r->mutex);
    size_t from;
    if (*r->names.cells[cell].place || is_shared(r))
        return get_named(r, &r->names.cells[cell], out, &from);
    return r->file.provider.read(&r->file.provider, cell, out);
}

/* Memory never runs ahead of the file, but after a failure the file may run ahead of memory. Either
 * way the cell is spare, and memory still names all that is left to destroy. */
static kvs_status record(root_cells *r, unsigned cell, const named_cell *contents) {
    root_names next = r->names;
    next.cells[cell] = *contents;
    TRY(save_names(r, &next));
    r->names = next;
    return KVS_OK;
}

static kvs_status destroy_named(root_cells *r, unsigned cell) {
    const named_cell *named = &r->names.cells[cell];
    if (!*named->place)
        return KVS_OK;
    for (size_t i = 0; i < KEEPERS; i++)
        if (may_hold(r->keepers[i], named))
            TRY_IN(r->keepers[i]->destroy(r->keepers[i], &named->stub), "%s", named->place);
    return record(r, cell, &(named_cell){0});
}

/* The name is on record before the keeper hears of it, so that no crash leaves a root behind. */
static kvs_status put_named(root_cells *r, unsigned cell, const secret_key *key) {
    root_keeper *keeper = r->keepers[CURRENT];
    named_cell named = {0};
    memcpy(named.place, keeper->place, sizeof named.place);
    uint8_t name[ROOT_NAME_LENGTH / 2];
    random_fill(SPAN_OF(name));
    buf hex = BUF_ON(named.stub.name);
    encode_hex(&hex, SLICE_OF(name));
    TRY(record(r, cell, &named));
    TRY_IN(keeper->put(keeper, &named.stub, key), "%s", keeper->place);
    named.stored = true;
    outcome result;
    outcome_save(&result, record(r, cell, &named));
    /* The writer that took over may have struck the name off before the root arrived. */
    if (result.status != KVS_OK && is_shared(r))
        (void)keeper->destroy(keeper, &named.stub);
    return outcome_restore(&result);
}

/* The root has moved once the cell that outlives `doomed` lies where new roots go. */
static kvs_status note_move(root_cells *r, unsigned doomed) {
    const named_cell *other = &r->names.cells[!doomed];
    if (r->keepers[CURRENT] ? !may_hold(r->keepers[CURRENT], other) : *other->place)
        return KVS_OK;
    root_names next = r->names;
    next.moved = true;
    TRY(save_names(r, &next));
    r->names = next;
    state_assurance(r);
    return KVS_OK;
}

static kvs_status write_cell(root_provider *provider, unsigned cell, const secret_key *key) {
    root_cells *r = CONTAINER_OF(provider, root_cells, provider);
    LOCKED(&r->mutex);
    if (!key && r->moving && !r->names.moved)
        TRY(note_move(r, cell));
    TRY(destroy_named(r, cell));
    if (!r->keepers[CURRENT])
        return r->file.provider.write(&r->file.provider, cell, key);
    if (!is_shared(r) && access(r->file.path, F_OK) == 0)
        TRY(r->file.provider.write(&r->file.provider, cell, NULL));
    return key ? put_named(r, cell, key) : KVS_OK;
}

typedef struct {
    bool here, elsewhere;
} whereabouts;

static kvs_status locate(root_cells *r, unsigned cell, whereabouts *found) {
    secret_key key;
    size_t from = r->keepers[CURRENT] ? PREVIOUS : CURRENT;
    kvs_status status = KVS_NOT_FOUND;
    if (*r->names.cells[cell].place)
        status = get_named(r, &r->names.cells[cell], &key, &from);
    else if (r->keepers[CURRENT] && !is_shared(r))
        status = r->file.provider.read(&r->file.provider, cell, &key);
    explicit_bzero(&key, sizeof key);
    if (status == KVS_OK)
        *(from == CURRENT ? &found->here : &found->elsewhere) = true;
    return status == KVS_NOT_FOUND ? KVS_OK : status;
}

static kvs_status knock(root_keeper *keeper) {
    secret_key key;
    kvs_status status = keeper->get(keeper, &(root_stub){"none"}, &key);
    TRY_IN(status == KVS_NOT_FOUND ? KVS_OK : status, "%s", keeper->place);
    return KVS_OK;
}

static kvs_status reach(root_provider *provider, bool *misplaced) {
    root_cells *r = CONTAINER_OF(provider, root_cells, provider);
    LOCKED(&r->mutex);
    whereabouts found = {.here = !r->keepers[CURRENT]};
    for (unsigned cell = 0; cell < ROOT_CELLS; cell++)
        TRY(locate(r, cell, &found));
    if (!found.here)
        TRY(knock(r->keepers[CURRENT]));
    r->moving = found.elsewhere;
    state_assurance(r);
    *misplaced = found.elsewhere || !found.here;
    return KVS_OK;
}

static kvs_status new_keeper(const root_settings *s, root_keeper **out) {
    if (s->type == ROOT_IN_FILE)
        return KVS_OK;
    return s->type == ROOT_IN_VAULT ? root_vault_new(s, out) : root_pkcs11_new(s, out);
}

/* A name that was only reserved has sealed nothing, so settings that never worked can be dropped.
 */
static kvs_status check_places(const root_cells *r, const root_names *names) {
    for (const named_cell *cell = names->cells; cell < names->cells + ROOT_CELLS; cell++)
        if (cell->stored && !may_hold(r->keepers[CURRENT], cell) &&
            !may_hold(r->keepers[PREVIOUS], cell))
            return FAIL(KVS_CONFLICT,
                        "this state's root is kept in (%s), and `root` leads elsewhere. To move "
                        "it, give the former settings as `previous_root` for one start. If that "
                        "place is gone for good, %s %s and run `kvseal key reset`",
                        cell->place, is_shared(r) ? "empty the column" : "remove",
                        is_shared(r) ? "key_tree.root_names" : r->names_path);
    return KVS_OK;
}

static kvs_status adopt(root_provider *provider, slice text, root_recorder *recorder, bool *both) {
    root_cells *r = CONTAINER_OF(provider, root_cells, provider);
    root_names names = {0};
    if (text.len)
        TRY_IN(root_names_decode(text, &names), "the column key_tree.root_names");
    LOCKED(&r->mutex);
    TRY(check_places(r, &names));
    r->names = names;
    r->recorder = recorder;
    state_assurance(r);
    *both = *names.cells[0].place && *names.cells[1].place;
    return KVS_OK;
}

static root_cells *new_cells(const char *location) {
    root_cells *r = calloc(1, sizeof *r);
    if (!r)
        return NULL;
    r->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    r->provider = (root_provider){.location = location,
                                  .assurance = "The root has not been reached yet.",
                                  .read = read_cell,
                                  .write = write_cell,
                                  .reach = reach};
    return r;
}

kvs_status root_cells_share(root_keeper *keeper, const char *location, root_cells **out) {
    if (!(*out = new_cells(location))) {
        keeper->release(keeper);
        return FAIL_NO_MEMORY();
    }
    (*out)->keepers[CURRENT] = keeper;
    (*out)->provider.adopt = adopt;
    return KVS_OK;
}

static kvs_status open_shared(const settings *s, root_cells **out) {
    root_keeper *keeper = NULL;
    TRY(new_keeper(&s->root, &keeper));
    if (!keeper)
        return FAIL(KVS_INVALID, ROOT_NOT_SHARED);
    return root_cells_share(keeper, root_kind_names[s->root.type], out);
}

static kvs_status open_own(const settings *s, root_cells **out) {
    root_cells *r = *out = new_cells(root_kind_names[s->root.type]);
    if (!r)
        return FAIL_NO_MEMORY();
    TRY(root_file_init(&r->file, s->state));
    TRY(file_join(r->names_path, s->state, ROOT_NAMES_FILE));
    TRY(root_names_load(r->names_path, &r->names));
    return new_keeper(&s->root, &r->keepers[CURRENT]);
}

kvs_status root_cells_open(const settings *s, root_cells **out) {
    OWNED(root_cells) r = NULL;
    TRY(settings_in_fleet(s) ? open_shared(s, &r) : open_own(s, &r));
    r->settings = settings_retain(s);
    TRY(new_keeper(&s->previous_root, &r->keepers[PREVIOUS]));
    TRY(check_places(r, &r->names));
    *out = TAKE(r);
    return KVS_OK;
}

void root_cells_free(root_cells *r) {
    if (!r)
        return;
    for (size_t i = 0; i < KEEPERS; i++)
        if (r->keepers[i])
            r->keepers[i]->release(r->keepers[i]);
    settings_release(r->settings);
    free(r);
}

root_provider *root_cells_provider(root_cells *r) {
    return &r->provider;
}
