/* Erasure from end to end, on real files, with the process killed at each write and sync. */
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "db/certificate_rows.h"
#include "db/erasure_rows.h"
#include "erase/certificate.h"
#include "erase/erase.h"
#include "erase/no_key.h"
#include "keys/root_file.h"
#include "support/keys_rig.h"

#define ALICE "acme/support/alice@example.com"
#define ALIAS "acme/sales/u-1041"
#define BOB "acme/support/bob@example.com"

enum { EXIT_CUT_SHORT = 77 };

/* These replace the C library's, for SQLite too. At the chosen step the process ends. */
static atomic_long steps_left;
static atomic_bool root_is_unwritable;

static void step(void) {
    if (steps_left > 0 && --steps_left == 0)
        _exit(EXIT_CUT_SHORT);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t pwrite(int fd, const void *bytes, size_t count, off_t offset) {
    step();
    return syscall(SYS_pwrite64, root_is_unwritable && count == ROOT_FILE_CELL ? -1 : fd, bytes,
                   count, offset);
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    return pwrite(fd, bytes, count, offset);
}

/* A process that ends loses nothing unsynced, so there is no need to wait for the disk. */
int fsync(int fd) {
    (void)fd;
    step();
    return 0;
}

int fdatasync(int fd) {
    return fsync(fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

typedef struct {
    keys_rig keys;
    erase_context context;
} site;

static void site_open(site *s, const char *folder) {
    static tier_settings tiers[] = {{TIER_MEMORY}, {TIER_DISK}, {TIER_DISK}};
    static model_settings model = {"smol"};
    static const settings SETTINGS = {
        .models = &model, .model_count = 1, .tiers = tiers, .tier_count = COUNT_OF(tiers)};
    *s = (site){KEYS_RIG(folder, SCOPE_USER)};
    keys_rig_open(&s->keys);
    s->context = (erase_context){&SETTINGS, s->keys.db, .keyring = s->keys.keyring,
                                 .credentials = s->keys.credentials};
    assert_ok(audit_open(folder, &s->context.log));
    assert_ok(erase_recover(&s->context));
}

static void site_cleanup(site *s) {
    keys_rig_cleanup(&s->keys);
    audit_free(TAKE(s->context.log));
}

static void site_restart(site *s) {
    site_cleanup(s);
    site_open(s, s->keys.folder);
}

typedef struct {
    uint64_t generations_destroyed, keys_revoked;
} erase_summary;

static erase_order order_for(const char *scope) {
    erase_order order = {{keys_rig_path(scope)}, .by = {ROLE_OPERATOR, "state-folder"}};
    order.level = scope_depth(&order.who.path) - 1;
    return order;
}

static kvs_status carry_out(site *s, const erase_order *order, erase_summary *summary,
                            buf *claims) {
    SCOPED(erase_result) result = {0};
    TRY(erase_run(&s->context, order, &result));
    if (summary)
        *summary = (erase_summary){result.generations_destroyed, result.keys_revoked};
    return claims ? certificate_verify(buf_slice(&result.certificate), audit_keys(s->context.log),
                                       claims)
                  : KVS_OK;
}

static kvs_status erase(site *s, const char *scope, erase_summary *summary, buf *claims) {
    erase_order order = order_for(scope);
    return carry_out(s, &order, summary, claims);
}

static bool is_logged(const site *s) {
    return keys_rig_on_disk(s->keys.folder, "\"kind\":\"erasure\"");
}

static void keys_inside_the_scope_are_revoked(void **state) {
    SCOPED(site) s;
    site_open(&s, *state);
    const char *owners[] = {ALICE, ALICE, BOB, "acme/support", "acme/sales", "other/support"};
    rig_key keys[COUNT_OF(owners)];
    for (size_t i = 0; i < COUNT_OF(owners); i++)
        keys[i] = keys_rig_issue(&s.keys, owners[i]);
    keys_rig_salt(&s.keys, ALICE "/chat-1");
    const struct {
        const char *scope;
        size_t revoked; /* so far */
    } rounds[] = {{ALICE "/chat-1", 0}, {ALICE, 2}, {"acme/support", 4}, {"acme", 5}};
    for (size_t round = 0; round < COUNT_OF(rounds); round++) {
        erase_summary summary = {0};
        assert_ok(erase(&s, rounds[round].scope, &summary, NULL));
        assert_int_equal(summary.generations_destroyed, round == 0);
        assert_int_equal(summary.keys_revoked,
                         round ? rounds[round].revoked - rounds[round - 1].revoked : 0);
        for (int restarts = 0; restarts < 2; restarts++, site_restart(&s))
            for (size_t i = 0; i < COUNT_OF(keys); i++)
                assert_int_equal(keys_rig_admits(&s.keys, keys[i].key), i >= rounds[round].revoked);
    }
    rig_key afresh = keys_rig_issue(&s.keys, ALICE);
    assert_false(opaque_id_equal(&afresh.is.user_id, &keys[0].is.user_id));

    /* A user with no slot must not stand for all the project's users. */
    assert_ok(
        keyring_configure(s.keys.keyring, &(cache_settings){SCOPE_USER, .max_scopes = 1}, NULL));
    OWNED(pin) past_quota = keys_rig_pin(&s.keys, BOB);
    assert_ok(erase(&s, BOB, &(erase_summary){0}, NULL));
    assert_true(pin_caller_erased(past_quota) && keys_rig_admits(&s.keys, afresh.key));
}

static void nothing_written_names_a_person_or_holds_a_key(void **state) {
    SCOPED(site) s;
    site_open(&s, *state);
    s.keys.cache.reuse = SCOPE_SESSION;
    rig_key key = keys_rig_issue(&s.keys, ALICE);
    rig_salt salt = keys_rig_salt(&s.keys, ALICE "/private-chat");
    keys_rig_salt(&s.keys, BOB "/private-chat");
    assert_fails(erase(&s, "acme/support/Alice@example.com", NULL, NULL), KVS_NOT_FOUND, "mean");
    assert_fails(erase(&s, "", NULL, NULL), KVS_INVALID, "name the scope");
    assert_false(is_logged(&s));
    SCOPED(buf) claims = {0};
    assert_ok(erase(&s, ALICE "/private-chat", &(erase_summary){0}, &claims));
    assert_true(is_logged(&s));

    const char *secrets[] = {"example.com", "private-chat", key.key + 4, salt.text};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        assert_false(keys_rig_on_disk(*state, secrets[i]) || strstr(buf_cstr(&claims), secrets[i]));
    const char *said[] = {"tier memory", "tier disk 2", "key database",    "root file",
                          "best effort", "engine smol", "was not observed"};
    for (size_t i = 0; i < COUNT_OF(said); i++)
        assert_non_null(strstr(buf_cstr(&claims), said[i]));
    assert_non_null(strstr(buf_cstr(&claims), "naming no user"));
}

static void a_project_known_only_by_its_keys_can_be_erased(void **state) {
    SCOPED(site) s;
    site_open(&s, *state);
    rig_key key = keys_rig_issue(&s.keys, ALICE);
    keys_rig_write(*state, ROOT_FILE, SLICE(""));
    site_restart(&s);
    assert_fails(erase(&s, "acme/support", NULL, NULL), KVS_UNAVAILABLE, "kvseal key reset");
    assert_true(keys_rig_admits(&s.keys, key.key));
    assert_ok(keyring_reset(s.keys.keyring));
    assert_ok(erase(&s, "acme/support", &(erase_summary){0}, NULL));
    assert_false(keys_rig_admits(&s.keys, key.key));
}

static void erase_with_many_models(site *s, int name_length, buf *claims) {
    enum { MODELS = 256, LONGEST = 1024 };
    static char names[MODELS][LONGEST];
    static model_settings models[MODELS];
    static const settings SETTINGS = {.models = models, .model_count = MODELS};
    for (int i = 0; i < MODELS; i++) {
        snprintf(names[i], LONGEST, "%0*d", name_length, i);
        models[i].name = names[i];
    }
    s->context.settings = &SETTINGS;
    keys_rig_salt(&s->keys, ALICE);
    assert_ok(erase(s, ALICE, NULL, claims));
}

static void an_erasure_is_certified_however_many_places_there_are(void **state) {
    SCOPED(site) s;
    site_open(&s, *state);
    SCOPED(buf) whole = {0};
    erase_with_many_models(&s, 400, &whole);
    assert_true(slice_contains(buf_slice(&whole), SLICE("0255\"")));
    assert_false(slice_contains(buf_slice(&whole), SLICE("further places")));
    SCOPED(buf) cut = {0};
    erase_with_many_models(&s, 1000, &cut);
    assert_true(
        slice_contains(buf_slice(&cut), SLICE("\"further places\",\"status\":\"not-covered\"")));
    site_restart(&s);
}

static void a_root_that_cannot_be_written_gives_no_certificate(void **state) {
    SCOPED(site) s;
    site_open(&s, *state);
    rig_key key = keys_rig_issue(&s.keys, ALICE);
    OWNED(pin) held = keys_rig_pin(&s.keys, ALICE);
    rig_salt salt = keys_rig_salt(&s.keys, ALICE), kept = keys_rig_salt(&s.keys, BOB);
    root_is_unwritable = true;
    assert_fails(erase(&s, ALICE, NULL, NULL), KVS_IO, "at the next start");
    assert_true(keys_rig_reports(&s.keys, "unwritable") && s.keys.alerts == 1);
    assert_false(pin_alive(held) || keys_rig_admits(&s.keys, key.key) || is_logged(&s));
    assert_true(keys_rig_is_warm(&s.keys, BOB, kept));
    SCOPED(buf) statement = {0};
    erase_order again = order_for(ALICE);
    assert_fails(no_key_issue(&s.context, &again, &statement), KVS_IO, "cannot state");
    site_cleanup(&s);
    root_is_unwritable = false;
    site_open(&s, *state);
    assert_true(is_logged(&s));
    assert_false(keys_rig_is_warm(&s.keys, ALICE, salt));
}

static void a_user_key_erases_itself_and_no_other_user_key(void **state) {
    SCOPED(site) s;
    site_open(&s, *state);
    rig_key keys[] = {keys_rig_issue(&s.keys, ALICE), keys_rig_issue(&s.keys, BOB)};
    pin *pins[2];
    for (size_t i = 0; i < 2; i++)
        assert_ok(keyring_pin(s.keys.keyring,
                              &(caller){keys_rig_path("acme/support"), keys[i].is.user_id},
                              SCOPE_ORG, &pins[i]));
    erase_order order = order_for("acme/support");
    order.who.user_id = keys[0].is.user_id;
    order.level = SCOPE_USER;
    order.keeps_keys = true;
    assert_ok(carry_out(&s, &order, NULL, NULL));
    assert_true(pin_caller_erased(pins[0]) && pin_alive(pins[1]));
    OWNED(pin) afresh = keys_rig_pin(&s.keys, ALICE);
    assert_true(opaque_id_equal(pin_user(afresh), &keys[0].is.user_id));
    assert_false(opaque_id_equal(pin_pseudonym(afresh), pin_pseudonym(pins[0])));
    pin_release(pins[0]);
    pin_release(pins[1]);
}

/* What is erased while the process gets killed: ALICE by an operator, ALICE and ALIAS as one
 * person, or ALICE by herself. */
typedef enum { BY_SCOPE, BY_PERSON, BY_HERSELF } manner;

/* What the process that gets killed had been told by then. */
typedef struct {
    rig_key alice, alias, bob;
    rig_salt alice_salt, alias_salt, bob_salt;
    bool erasing, erased;
} promises;

static void keep(const promises *p) {
    if (syscall(SYS_pwrite64, STDOUT_FILENO, p, sizeof *p, 0) != sizeof *p)
        abort();
}

static int live_until_killed(const char *folder, const char *steps, const char *role) {
    manner how = (manner)strtol(role, NULL, 10);
    steps_left = how == BY_SCOPE ? strtol(steps, NULL, 10) : 0;
    SCOPED(site) s;
    site_open(&s, folder);
    if (strcmp(role, "recover") == 0)
        return 0;
    promises p = {0};
    p.alice = keys_rig_issue(&s.keys, ALICE);
    keep(&p);
    p.bob = keys_rig_issue(&s.keys, BOB);
    keep(&p);
    p.alice_salt = keys_rig_salt(&s.keys, ALICE);
    keep(&p);
    p.bob_salt = keys_rig_salt(&s.keys, BOB);
    erase_order order = order_for(how == BY_PERSON ? "acme" : ALICE);
    const slice names[] = {SLICE("alice@example.com"), SLICE("u-1041")};
    if (how == BY_PERSON) {
        p.alias = keys_rig_issue(&s.keys, ALIAS);
        p.alias_salt = keys_rig_salt(&s.keys, ALIAS);
        order.level = SCOPE_USER;
        order.names = names;
        order.name_count = COUNT_OF(names);
    }
    order.keeps_keys = how == BY_HERSELF;
    order.ref = SLICE("DSR-17");
    p.erasing = true;
    keep(&p);
    if (how != BY_SCOPE)
        steps_left = strtol(steps, NULL, 10);
    assert_ok(carry_out(&s, &order, NULL, NULL));
    p.erased = true;
    keep(&p);
    return 0;
}

/* Whether it was cut short. A new program, because a forked child has no key slab. */
static bool run_child(const char *role, const char *folder, long steps, FILE *told) {
    char count[24];
    snprintf(count, sizeof count, "%ld", steps);
    const char *arguments[] = {"test_erase", role, folder, count, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(told), STDOUT_FILENO);
    pid_t child;
    int status = posix_spawn(&child, "/proc/self/exe", &actions, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(status, 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(status == 0 || (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_CUT_SHORT));
    return status != 0;
}

static kvs_status take_id(void *ids, const certificate_row *row) {
    buf_add(ids, SLICE_OF(row->id));
    return KVS_OK;
}

static kvs_status take_token(void *token, const certificate_row *row) {
    buf_add(token, row->token);
    return KVS_OK;
}

static void check_certificate(site *s, bool erased, manner how) {
    SCOPED(buf) ids = {0};
    assert_ok(certificate_rows_list(
        s->keys.db, &(certificate_filter){.ref = SLICE("DSR-17"), .limit = 9}, take_id, &ids));
    assert_int_equal(ids.len, erased * sizeof(opaque_id));
    if (!erased)
        return;
    SCOPED(buf) token = {0};
    SCOPED(buf) claims = {0};
    assert_ok(certificate_rows_find(s->keys.db, (void *)ids.ptr, take_token, &token));
    assert_ok(certificate_verify(buf_slice(&token), audit_keys(s->context.log), &claims));
    assert_non_null(strstr(buf_cstr(&claims), "\"requested_by\":{\"role\":\"operator\""));
    assert_int_equal(strstr(buf_cstr(&claims), "\"tag\"") != NULL, how == BY_PERSON);
}

/* Says whether the erasure happened. It must have, wholly or not at all. */
static bool check_promises(const char *folder, const promises *p, manner how) {
    SCOPED(site) s;
    site_open(&s, folder);
    assert_true(keys_rig_reports(&s.keys, "\"state\":\"ok\""));
    assert_true(!p->bob.key[0] || keys_rig_admits(&s.keys, p->bob.key));
    assert_true(!p->bob_salt.text[0] || keys_rig_is_warm(&s.keys, BOB, p->bob_salt));
    bool erased = is_logged(&s);
    assert_true(erased ? p->erasing : !p->erased);
    bool revoked = erased && how != BY_HERSELF;
    assert_true(!p->alice.key[0] || keys_rig_admits(&s.keys, p->alice.key) != revoked);
    assert_true(!p->alias.key[0] || (keys_rig_admits(&s.keys, p->alias.key) != erased &&
                                     keys_rig_is_warm(&s.keys, ALIAS, p->alias_salt) != erased));
    SCOPED(buf) name = {0};
    scope_path project = keys_rig_path("acme/support");
    assert_true(!p->alice.key[0] || keyring_user_name(s.keys.keyring, &project,
                                                      &p->alice.is.user_id, &name) != revoked);
    check_certificate(&s, erased, how);
    assert_true(!p->alice_salt.text[0] ||
                keys_rig_is_warm(&s.keys, ALICE, p->alice_salt) != erased);
    SCOPED(erasure_row) left = {0};
    assert_ok(erasure_rows_oldest(s.keys.db, &left));
    assert_false(opaque_id_is_set(&left.id));
    return erased;
}

DEFINE_OWNED(FILE, fclose)

static void crash_at_each_step(void **state, manner how) {
    const char role[] = {(char)('0' + how), 0};
    size_t finished_by_recovery = 0;
    bool cut_short = true;
    for (long steps = 1; cut_short; steps++) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/%ld", (char *)*state, steps);
        assert_ok(file_make_folder(folder));
        OWNED(FILE) told = tmpfile();
        assert_non_null(told);
        cut_short = run_child(role, folder, steps, told);
        promises p = {0};
        assert_true(pread(fileno(told), &p, sizeof p, 0) >= 0);
        bool unlogged = !keys_rig_on_disk(folder, "\"kind\":\"erasure\"");
        /* Recovery is killed too, a step later each time, until it gets through. */
        for (long again = 1; p.erasing && !p.erased && steps % 12 == 0; again++)
            if (!run_child("recover", folder, again, told))
                break;
        finished_by_recovery += check_promises(folder, &p, how) && unlogged;
    }
    assert_true(finished_by_recovery >= 5);
}

static void a_crash_at_any_step_loses_and_revives_nothing(void **state) {
    crash_at_each_step(state, BY_SCOPE);
}

static void a_crash_erases_all_of_a_person_or_nothing(void **state) {
    crash_at_each_step(state, BY_PERSON);
}

static void a_crash_leaves_a_user_who_erases_herself_her_key(void **state) {
    crash_at_each_step(state, BY_HERSELF);
}

int main(int argc, char **argv) {
    if (argc == 4)
        return live_until_killed(argv[2], argv[3], argv[1]);
    const struct CMUnitTest tests[] = {
        IN_FOLDER(keys_inside_the_scope_are_revoked),
        IN_FOLDER(nothing_written_names_a_person_or_holds_a_key),
        IN_FOLDER(a_project_known_only_by_its_keys_can_be_erased),
        IN_FOLDER(an_erasure_is_certified_however_many_places_there_are),
        IN_FOLDER(a_root_that_cannot_be_written_gives_no_certificate),
        IN_FOLDER(a_user_key_erases_itself_and_no_other_user_key),
        IN_FOLDER(a_crash_at_any_step_loses_and_revives_nothing),
        IN_FOLDER(a_crash_erases_all_of_a_person_or_nothing),
        IN_FOLDER(a_crash_leaves_a_user_who_erases_herself_her_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
