/* kvseal.yaml: what it accepts, what that means, and how it refuses the rest. */
#include "support/test.h"

#include "base/file.h"
#include "config/document.h"
#include "config/quantity.h"
#include "config/settings.h"

#define MODEL "models:\n  - name: a\n    engine: llama-server\n    file: a.gguf\n"

static kvs_status parse(slice text, const settings **out) {
    return settings_parse("kvseal.yaml", "/etc/kvseal", text, out);
}

static void reads_the_full_example(void **state) {
    (void)state;
    SCOPED(held_settings) s = NULL;
    assert_ok(settings_load(SOURCE_ROOT "/fuzz/seeds/settings/design.yaml", &s));
    assert_string_equal(s->listen, "127.0.0.1:8080");
    assert_int_equal(s->model_count, 1);
    assert_string_equal(s->models[0].name, "smol");
    assert_non_null(strstr(s->models[0].file, "/fuzz/seeds/settings/smol.gguf"));
    assert_null(s->models[0].binary);
    assert_int_equal(s->models[0].args.count, 2);
    assert_string_equal(s->models[0].args.items[0], "--threads");
    assert_int_equal(s->cache.retention_ms, 86400000);
    assert_int_equal(s->tier_count, 2);
    assert_int_equal(s->tiers[1].size, 20ULL << 30);
}

static void fills_in_defaults(void **state) {
    (void)state;
    SCOPED(held_settings) s = NULL;
    assert_ok(parse(SLICE("state: ./data//\ncache:\n" MODEL), &s));
    assert_string_equal(s->path, "/etc/kvseal/kvseal.yaml");
    assert_string_equal(s->state, "/etc/kvseal/data");
    assert_string_equal(s->models[0].revision, "");
    assert_int_equal(s->models[0].slots, 2);
    assert_int_equal(s->cache.reuse, SCOPE_USER);
    assert_int_equal(s->cache.similarity, 80);
    assert_int_equal(s->timeouts.client_ms, 30000);
    assert_in_range(s->threads, 1, 8);
    assert_int_equal(s->tier_count, 2);
    assert_int_equal(s->tiers[0].type, TIER_MEMORY);
    assert_int_equal(s->tiers[0].size, 1 << 30);
    assert_string_equal(s->tiers[1].path, "/etc/kvseal/data/blocks");
    assert_ptr_equal(settings_retain(s), s);
    settings_release(s);
}

static void resolves_anchors_and_merges(void **state) {
    (void)state;
    SCOPED(held_settings) s = NULL;
    assert_ok(settings_load(SOURCE_ROOT "/fuzz/seeds/settings/anchors.yaml", &s));
    assert_int_equal(s->model_count, 2);
    assert_string_equal(s->models[1].name, "b");
    assert_string_equal(s->models[1].file, s->models[0].file);
    assert_string_equal(s->models[1].args.items[1], "1");
    assert_int_equal(s->timeouts.client_ms, 90000);
    assert_int_equal(s->tier_count, 0);
}

static void add_utf16(buf *out, const uint16_t *units, bool big) {
    for (; *units; units++)
        buf_u16(out, big ? __builtin_bswap16(*units) : *units);
}

static void reads_every_encoding(void **state) {
    (void)state;
    static const uint16_t wide[] = u"\uFEFFthreads: 3\r\nstate: \u00E9\U0001F600\r\n";
    for (int form = 0; form < 6; form++) {
        SCOPED(buf) text = {0};
        if (form < 4)
            add_utf16(&text, wide + form / 2, form % 2);
        else
            buf_printf(&text, "\uFEFFthreads: 3%sstate: \u00E9\U0001F600",
                       form % 2 ? "\r" : "\r\n");
        SCOPED(held_settings) s = NULL;
        assert_ok(parse(buf_slice(&text), &s));
        assert_int_equal(s->threads, 3);
        assert_string_equal(s->state, "/etc/kvseal/\u00E9\U0001F600");
    }
}

static void names_line_setting_and_remedy(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"tiers:\n- {type: memory, size: 1GiB}\n- {type: disk, size: 20 gigs}",
         "kvseal.yaml:3: tiers[1].size: \"20 gigs\" is not a size; write for example 20GiB"},
        {"\r\n\r\nlisen: a:1", "kvseal.yaml:3: lisen: unknown setting; did you mean \"listen\"?"},
        {MODEL "    slot: 2", ":5: models[0].slot: unknown setting; did you mean \"slots\"?"},
        {"cache: {colour: red}", "choose from: reuse, retention, max_age, max_orgs"},
        {"cache:\nreuse: org", ":2: reuse: unknown setting here; indent it under \"cache\""},
        {"cache:\n  reuse: org\n  reuse: user", ":3: cache.reuse: already set on line 2"},
        {"cache: {reuse: sesion}", "\"sesion\" is not known; did you mean \"session\"?"},
        {"cache: {reuse: }", "cache.reuse: has no value"},
        {"cache: {retention: 24}", "\"24\" is not a duration"},
        {"cache: user", "cache: expected settings such as \"reuse: ...\""},
        {MODEL "    slots: 0", "models[0].slots: 0 is out of range; choose from 1 to 256"},
        {MODEL "    slots: -1", "\"-1\" is not a whole number"},
        {MODEL "    args: --threads 2", "models[0].args: takes a list"},
        {MODEL "    args: [[a]]", "models[0].args[0]: takes one value"},
        {MODEL "  - {name: a, engine: llama-server, file: b}", ":5: models[1].name: models[0] is"},
        {"models:\n- name: a\n  engine: llama-server", ":2: models[0].file: is missing"},
        {"models: [{name: \"a\\nb\", engine: llama-server, file: a}]", "control characters"},
        {"tiers: [{type: memory, size: 1GiB, path: a}]", "path: does not apply to type memory"},
        {"tiers: [{type: memory, size: 20}]", "20 is out of range; choose from 1MiB to"},
        {"tiers: [{type: disk, size: 1GiB}, {type: disk, size: 1GiB, path: ./state/blocks/}]",
         "tiers[1].path: tiers[0] uses this folder too"},
        {"tiers: [{type: disk, size: 1GiB, path: state}]", "is the state folder itself"},
        {"tiers:\n# - {type: disk}", "tiers: has no value; write [] for none"},
        {"listen: 8080", "\"8080\" is not HOST:PORT"},
        {"listen: http://localhost:80", "is not HOST:PORT"},
        {"listen: a:65536", "is not HOST:PORT"},
        {"state: ~/state", "are not expanded"},
        {"state: ''", "state: is empty"},
        {"state: \"a\\0b\"", ":1: holds a NUL"},
        {"state: \u201Ca\u201D", ":1: has curly quotes"},
        {"cache:\n\u00A0\u00A0reuse: org", ":2: has a no-break"},
        {"state: a\nlisten: caf\xE9:1", ":2: this is not UTF-8"},
        {"state: !secret a", "the tag !secret is not supported"},
        {"cache:\n\treuse: org", "YAML allows no tabs here: use spaces"},
        {"state: a\ntiers: [{type: disk\n", "from line 2"},
        {"state: a\n---\nstate: b", ":3: a second document"},
        {"models: &a [*a]", "*a has no finished &a"},
        {"# nothing yet", "holds no settings"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(held_settings) s = NULL;
        assert_fails(parse(slice_text(cases[i][0]), &s), KVS_INVALID, cases[i][1]);
    }
}

static void bounds_expansion_depth_and_size(void **state) {
    SCOPED(held_settings) s = NULL;
    SCOPED(buf) text = {0};
    buf_text(&text, "a0: &a0 [x, x]\n");
    for (int i = 1; i < 64; i++)
        buf_printf(&text, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    assert_fails(parse(buf_slice(&text), &s), KVS_TOO_LARGE, "aliases repeat");

    buf_clear(&text);
    while (text.len <= DOCUMENT_MAX_BYTES)
        buf_u8(&text, '[');
    assert_fails(parse(buf_slice(&text), &s), KVS_TOO_LARGE, "deeper than 32");

    char path[PATH_MAX];
    assert_ok(file_join(path, *state, "kvseal.yaml"));
    assert_fails(settings_load(path, &s), KVS_NOT_FOUND, "kvseal init");
    assert_ok(file_replace(path, buf_slice(&text)));
    assert_fails(settings_load(path, &s), KVS_TOO_LARGE, "larger than the limit");
}

static void reads_quantities(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes, ms; /* 0 where it is refused */
    } cases[] = {
        {"4096", 4096},
        {"1.5 GiB", 3ULL << 29},
        {"20gb", 20000000000},
        {"512Mi", 1 << 29},
        {"500ms", 0, 500},
        {"1h30m", 0, 5400000},
        {"7 Days", 0, 604800000},
        {"0.5s", 0, 500},
        {"20G"},
        {"1M"},
        {"1,5GiB"},
        {"1h30"},
        {"-1s"},
        {"1.s"},
        {""},
        {"99999999999TiB"},
        {"999999999999999d"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        slice text = slice_text(cases[i].text);
        uint64_t value = 0;
        assert_int_equal(quantity_read_size(text, &value) ? value : 0, cases[i].bytes);
        assert_int_equal(quantity_read_duration(text, &value) ? value : 0, cases[i].ms);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_full_example),
        cmocka_unit_test(fills_in_defaults),
        cmocka_unit_test(resolves_anchors_and_merges),
        cmocka_unit_test(reads_every_encoding),
        cmocka_unit_test(names_line_setting_and_remedy),
        cmocka_unit_test_setup_teardown(bounds_expansion_depth_and_size, test_folder_setup,
                                        test_folder_teardown),
        cmocka_unit_test(reads_quantities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
