/* Searching the log backwards. */
#include "support/evidence.h"
#include "support/test.h"

#include "audit/entry.h"
#include "audit/search.h"

enum { RECORDS = 400 };

/* Every third record is of the org "a", and every seventh holds a mark. */
static void make_log(const char *folder) {
    OWNED(audit_log) log = NULL;
    assert_ok(audit_open(folder, &log));
    for (size_t i = 0; i < RECORDS; i++) {
        audit_record record = {"request", slice_text(i % 3 ? "b" : "a"),
                               .details = slice_text(i % 7 ? "" : "\"mark\":1")};
        assert_ok(audit_append(log, &record));
    }
    assert_ok(audit_sync(log));
}

static kvs_status list_seq(void *out, slice line) {
    SCOPED(log_entry) entry = {0};
    TRY(entry_read(&entry, line));
    buf_printf(out, "%llu ", (unsigned long long)entry.seq);
    return KVS_OK;
}

static void assert_finds_every(const char *folder, log_search search, size_t nth) {
    SCOPED(buf) found = {0};
    SCOPED(buf) expected = {0};
    for (search.below = SEARCH_NEWEST; search.below;)
        assert_ok(search_step(folder, NULL, &search, &(line_sink){list_seq, &found}));
    for (size_t seq = RECORDS; seq-- > 0;)
        if (seq % nth == 0)
            buf_printf(&expected, "%zu ", seq);
    assert_slice(buf_slice(&found), buf_cstr(&expected));
}

static void each_match_comes_once_whatever_the_window(void **state) {
    make_log(*state);
    static const uint64_t windows[] = {SEARCH_MATCHES, SEARCH_MATCHES + 1, 151, SEARCH_WINDOW};
    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        log_search search = {.window = windows[i]};
        assert_finds_every(*state, search, 1);
        search.filter.org = SLICE("a");
        assert_finds_every(*state, search, 3);
        search.text = SLICE("mark");
        assert_finds_every(*state, search, 21);
    }
}

static void a_window_that_is_too_old_ends_the_search(void **state) {
    make_log(*state);
    log_search search = {{.not_before_ms = UINT64_MAX}, .below = SEARCH_NEWEST, .window = 10};
    SCOPED(buf) found = {0};
    assert_ok(search_step(*state, NULL, &search, &(line_sink){list_seq, &found}));
    assert_int_equal(found.len + search.below, 0);
}

static void a_damaged_window_gives_nothing(void **state) {
    make_log(*state);
    const char *segment = "audit/0000000000000000.jsonl";
    SCOPED(buf) sound = {0};
    SCOPED(buf) spoiled = {0};
    SCOPED(buf) found = {0};
    evidence_read(*state, segment, &sound);
    evidence_spoil(buf_slice(&sound), RECORDS - 5, EVIDENCE_EDIT, &spoiled);
    evidence_write(*state, segment, buf_slice(&spoiled));
    log_search search = {.below = SEARCH_NEWEST, .window = 10};
    assert_fails(search_step(*state, NULL, &search, &(line_sink){list_seq, &found}), KVS_TAMPERED,
                 "record 395");
    assert_int_equal(found.len, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        EVIDENCE_TEST(each_match_comes_once_whatever_the_window),
        EVIDENCE_TEST(a_window_that_is_too_old_ends_the_search),
        EVIDENCE_TEST(a_damaged_window_gives_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
