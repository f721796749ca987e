/* The JSON scanner, its accessors and the writer. */
#include <jansson.h>
#include <math.h>

#include "base/encode.h"
#include "support/test.h"
#include "json/scan.h"
#include "json/write.h"

DEFINE_OWNED(json_t, json_decref)

static kvs_status scan(slice text) {
    SCOPED(jdoc) doc = {0};
    kvs_status status = jdoc_scan(&doc, text);
    assert_int_equal(doc.root != NULL, status == KVS_OK);
    return status;
}

static void check_case(slice line) {
    OWNED(json_t) entry = json_loadb((const char *)line.ptr, line.len, 0, NULL);
    const char *name, *encoded;
    int valid;
    assert_int_equal(
        json_unpack(entry, "{ss sb ss}", "name", &name, "valid", &valid, "base64", &encoded), 0);
    SCOPED(buf) text = {0};
    assert_true(decode_base64(&text, slice_text(encoded)));
    bool expected = valid && !strstr(name, "duplicated_key");
    if (scan(buf_slice(&text)) != (expected ? KVS_OK : KVS_INVALID))
        fail_msg("%s should be %s", name, expected ? "accepted" : "refused");
}

static void the_conformance_suite_passes(void **state) {
    (void)state;
    SCOPED(buf) file = {0};
    test_read_shared("json/conformance.jsonl", &file);
    size_t cases = 0;
    for (slice rest = buf_slice(&file); rest.len; cases++)
        check_case(slice_split(&rest, '\n'));
    assert_true(cases >= 281);
}

/* Small and large objects are checked in different ways. */
static kvs_status scan_keys(const char *first, size_t fillers, const char *last) {
    SCOPED(buf) text = {0};
    buf_printf(&text, "[{\"%s\":{}", first);
    for (size_t i = 0; i < fillers; i++)
        buf_printf(&text, ",\"k%zu\":{\"k0\":0}", i);
    buf_printf(&text, ",\"%s\":0}]", last);
    return scan(buf_slice(&text));
}

static void keys_are_compared_after_unescaping(void **state) {
    (void)state;
    const char *same[][2] = {{"salt", "salt"},        {"salt", "s\\u0061lt"},
                             {"\\u006a", "\\u006A"},  {"/", "\\/"},
                             {"\\n", "\\u000a"},      {"", ""},
                             {"\xc3\xa9", "\\u00e9"}, {"\xf0\x9f\x98\x80", "\\ud83d\\ude00"}};
    const char *different[][2] = {{"salt", "Salt"}, {"a", "a\\u0000"}, {"\\\\n", "\\n"}};
    for (size_t fillers = 0; fillers < 40; fillers++) {
        for (size_t i = 0; i < COUNT_OF(same); i++)
            assert_fails(scan_keys(same[i][0], fillers, same[i][1]), KVS_INVALID, "duplicate key");
        for (size_t i = 0; i < COUNT_OF(different); i++)
            assert_ok(scan_keys(different[i][0], fillers, different[i][1]));
    }
}

static kvs_status scan_nested(size_t depth) {
    SCOPED(buf) text = {0};
    for (size_t i = 0; i < depth; i++)
        buf_text(&text, i % 2 ? "[" : "{\"a\":");
    buf_u8(&text, '0');
    while (depth--)
        buf_u8(&text, depth % 2 ? ']' : '}');
    return scan(buf_slice(&text));
}

static void nesting_stops_at_128(void **state) {
    (void)state;
    assert_ok(scan_nested(128));
    assert_fails(scan_nested(129), KVS_INVALID, "deeper than 128");
    assert_fails(scan_nested(1000000), KVS_INVALID, "deeper than 128");
}

static void the_number_of_values_is_capped(void **state) {
    (void)state;
    SCOPED(buf) text = {0};
    for (size_t i = 0; i < JSCAN_MAX_NODES; i++)
        buf_text(&text, i ? ",0" : "[0");
    buf_u8(&text, ']');
    assert_fails(scan(buf_slice(&text)), KVS_TOO_LARGE, "more than");
}

/* Strings are read 16 bytes at a time, so each fault is tried at every offset. */
static void a_bad_string_is_refused_wherever_the_fault_lies(void **state) {
    (void)state;
    const char *faults[] = {"\x1f",    "\x80",    "\xc0\xaf",       "\xed\xa0\x80", "\\x",
                            "\\ud800", "\\udc00", "\\ud800\\u0041", "\\u12g4"};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        for (int before = 0; before < 40; before++) {
            SCOPED(buf) text = {0}, place = {0};
            buf_printf(&text, "\"%*s%s%*s\"", before, "", faults[i], 40 - before, "");
            buf_printf(&place, "at byte %d:", before + 1);
            assert_fails(scan(buf_slice(&text)), KVS_INVALID, buf_cstr(&place));
        }
    }
}

/* Escapes, quotes and faults at every offset of the blocks in which long strings are scanned. */
static void long_strings_are_read_as_jansson_reads_them(void **state) {
    (void)state;
    static const char *const pieces[] = {"\\n",      "\\\"",    "\\\\", "n",  "\\t",
                                         "\xc3\xa9", "\\u0041", "\\",   "\"", "\n"};
    uint64_t seed = 1;
    SCOPED(jdoc) doc = {0};
    SCOPED(buf) text = {0};
    SCOPED(buf) scratch = {0};
    for (int round = 0; round < 20000; round++) {
        buf_clear(&text);
        buf_u8(&text, '"');
        for (uint64_t runs = test_random(&seed) % 8; runs--;) {
            for (uint64_t plain = test_random(&seed) % 2 * (test_random(&seed) % 90); plain--;)
                buf_u8(&text, 'x');
            buf_text(&text, pieces[test_random(&seed) % COUNT_OF(pieces)]);
        }
        buf_printf(&text, "\"%*s", round % 80, "");
        json_auto_t *theirs = json_loadb((const char *)text.ptr, text.len, JSON_DECODE_ANY, NULL);
        assert_int_equal(jdoc_scan(&doc, buf_slice(&text)) == KVS_OK, theirs != NULL);
        if (theirs)
            assert_slice(jnode_string(doc.root, &scratch), json_string_value(theirs));
    }
}

static void values_are_found_and_unescaped(void **state) {
    (void)state;
    SCOPED(jdoc) doc = {0};
    SCOPED(buf) scratch = {0};
    assert_ok(jdoc_scan(&doc, SLICE(" {\"a\": [{\"b\": 1}, true ,null], \"\\u0062\":\"x\\ty\"} ")));
    const jnode *a = jnode_get(doc.root, "a"), *b = jnode_get(doc.root, "b");
    assert_int_equal(jnode_count(doc.root), 2);
    assert_int_equal(jnode_count(a), 3);
    assert_slice(jnode_raw(a), "[{\"b\": 1}, true ,null]");
    assert_true(jnode_is_true(jnode_at(a, 1)));
    assert_true(jnode_has_kind(jnode_at(a, 2), J_NULL));
    assert_false(jnode_is_set(jnode_at(a, 2)));
    assert_true(jnode_is(b, "x\ty"));
    assert_false(jnode_is(b, "x\\ty"));
    assert_slice(jnode_string(b, &scratch), "x\ty");

    assert_null(jnode_at(a, 3));
    assert_null(jnode_at(doc.root, 0));
    assert_null(jnode_get(a, "b"));
    assert_null(jnode_get(NULL, "b"));
    assert_slice(jnode_string(a, &scratch), "");
}

static void numbers_convert_only_when_they_fit(void **state) {
    (void)state;
    SCOPED(jdoc) doc = {0};
    assert_ok(jdoc_scan(&doc, SLICE("[-9223372036854775808,9223372036854775808,1.5,1e999,\"1\"]")));
    int64_t integer;
    double real;
    assert_true(jnode_i64(jnode_at(doc.root, 0), &integer) && integer == INT64_MIN);
    for (size_t i = 1; i <= 5; i++)
        assert_false(jnode_i64(jnode_at(doc.root, i), &integer));
    for (size_t i = 0; i <= 5; i++)
        assert_int_equal(jnode_u64_or(jnode_at(doc.root, i), 7), i == 1 ? UINT64_C(1) << 63 : 7);
    assert_true(jnode_double(jnode_at(doc.root, 2), &real) && real == 1.5);
    assert_false(jnode_double(jnode_at(doc.root, 3), &real));
}

static void the_writer_places_commas(void **state) {
    (void)state;
    SCOPED(buf) out = {0};
    jwrite_open(&out, NULL, '{');
    jwrite_text(&out, "text", "ends in [");
    jwrite_open(&out, "list", '[');
    jwrite_u64(&out, NULL, 1);
    jwrite_double(&out, NULL, 0.1);
    jwrite_double(&out, NULL, 0.1 + 0.2);
    jwrite_double(&out, NULL, NAN);
    jwrite_bool(&out, NULL, false);
    buf_u8(&out, ']');
    jwrite_hex(&out, "hex", SLICE("\xab"));
    jwrite_time(&out, "time", 0);
    buf_u8(&out, '}');
    assert_slice(buf_slice(&out),
                 "{\"text\":\"ends in [\",\"list\":[1,0.1,0.30000000000000004,null,false],"
                 "\"hex\":\"ab\",\"time\":\"1970-01-01T00:00:00.000Z\"}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_conformance_suite_passes),
        cmocka_unit_test(keys_are_compared_after_unescaping),
        cmocka_unit_test(nesting_stops_at_128),
        cmocka_unit_test(the_number_of_values_is_capped),
        cmocka_unit_test(a_bad_string_is_refused_wherever_the_fault_lies),
        cmocka_unit_test(long_strings_are_read_as_jansson_reads_them),
        cmocka_unit_test(values_are_found_and_unescaped),
        cmocka_unit_test(numbers_convert_only_when_they_fit),
        cmocka_unit_test(the_writer_places_commas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
