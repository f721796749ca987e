/* What selective sharing finds private, where it cuts a request, and what waits for its check. */
#include <stdio.h>

#include "base/text.h"
#include "keys/promoted.h"
#include "sharing/classifier.h"
#include "sharing/denylist.h"
#include "sharing/offers.h"
#include "sharing/outline.h"
#include "sharing/screen.h"
#include "sharing/unmask.h"
#include "support/keys_rig.h"

#define LEAD "Dear team,\n"

static screen *load(const char *yaml) {
    SCOPED(held_settings) s = NULL;
    screen *made;
    assert_ok(settings_parse("kvseal.yaml", "/", slice_text(yaml), &s));
    assert_ok(screen_load(s, &made));
    return made;
}

static void expect_clean(const screen *s, const char *line, bool clean) {
    SCOPED(buf) text = {0};
    buf_printf(&text, LEAD "See %s today.", line);
    size_t found = screen_clean(s, buf_slice(&text), text.len);
    if (found != (clean ? text.len : strlen(LEAD)))
        fail_msg("\"%s\" is clean up to %zu", line, found);
}

static void common_secrets_are_found_however_they_are_escaped(void **state) {
    (void)state;
    static const char *const secrets[] = {
        "-----BEGIN OPENSSH PRIVATE KEY-----",
        "AKIAIOSFODNNSEXAMPLE",
        "ghp_abcdefghijklmnopqrstuvwxyz",
        "eyJhbGciOiJub25lIn.eyJzdWIiOiJ",
        "f3a9c07be1d24c6a8b5e9d01",
        "c56a4b8a-aaaa-42ec-abcd-abcdefabcdef",
        "mysql://root:pw@db",
        "Authorization: Bearer abcdefghij-klm",
        "DB_PASSWORD=swordfish",
        "**API key:** swordfish",
        "my password for the bank is swordfish",
        "PIN 4821",
        "ann@example.com",
        "+44 20 7946 0958",
        "4111-1111-1111-1111",
        "078-05-1120",
        "GB82 WEST ABCD EFGH",
        "QQ 12 34 56 C",
        "221 Baker Street",
        "born on 3 May",
        "10.0.0.7",
        "2001:db8::ff00:42",
        "{\\\"secret\\\":\\\"swordfish\\\"}",
        "ann\\u0040example.com",
        "ann\\\\\\\\u0040example\\\\u002ecom",
        "ann%40example.com",
        "ann%EF%BC%A0example.com",
        "4111\ufe0f 1111\U000e0020 1111",
        "ann＠example．com",
        "4111\u00a01111\u00a01111",
        "AKIAIOSF\u200bODNNSEXAMPLE",
        "C:\\token=swordfish",
    };
    static const char *const harmless[] = {
        "a helpful assistant. Answer in 2 to 3 sentences",
        "release 2.4.1 of 2024-05-17, at 10:30:00",
        "https://example.com/docs/getting-started/installation",
        "never ask for a password or token",
        "{\"password\":{\"type\":\"string\"}}",
        "get_current_weather_for_location, naïve café 東京",
    };
    OWNED(screen) s = load("sharing:");
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        expect_clean(s, secrets[i], false);
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        expect_clean(s, harmless[i], true);
}

static void a_secret_is_found_across_every_window_and_the_reach(void **state) {
    (void)state;
    OWNED(screen) s = load("sharing:");
    for (size_t at = 490; at < 530; at++) {
        SCOPED(buf) text = {0};
        while (text.len < at)
            buf_text(&text, text.len % 3 ? "\n" : "é\n");
        size_t start = text.len;
        buf_text(&text, "4111 1111 1111 1111");
        assert_int_equal(screen_clean(s, buf_slice(&text), start + 4), start);
    }
}

static void a_pattern_past_its_limit_finds_the_text_private(void **state) {
    (void)state;
    OWNED(screen) s = load("sharing: {patterns: ['(a+)+\\d']}");
    expect_clean(s, "a cat", true);
    assert_int_equal(screen_clean(s, SLICE(LEAD "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"), 40), 0);
}

static void terms_match_as_people_write_them(void **state) {
    (void)state;
    OWNED(denylist) d = NULL;
    assert_ok(denylist_new(&d));
    assert_ok(
        denylist_add(d, "a", SLICE("\xef\xbb\xbf# names\r\n  Blue Jay \r\n\r\nAnn,,\r\n,,\r\n")));
    assert_ok(
        denylist_add(d, "b", SLICE("\"Müller, Jörg\"\rStraße\r#layoffs\r東京\rМосква\rŁódź")));
    static const char *const found[] = {"blue jay",
                                        "BLUE-JAYS",
                                        "Blue\n jay",
                                        "ann.",
                                        "Ann's",
                                        "MULLER JORG",
                                        "Mu\u0308ller Jörg",
                                        "STRASSE",
                                        "#Layoffs",
                                        "東京都",
                                        "МОСКВА",
                                        "Lodz",
                                        "Ann2"};
    static const char *const passed[] = {"annual", "cannot", "names", "blue", "Müller", "joann"};
    char text[64];
    for (size_t i = 0; i < COUNT_OF(found); i++) {
        snprintf(text, sizeof text, "é, %s", found[i]);
        assert_in_range(denylist_clean(d, slice_text(text)), 4, 5);
    }
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        assert_int_equal(denylist_clean(d, slice_text(passed[i])), strlen(passed[i]));
    assert_int_equal(denylist_clean(d, SLICE("theBlueJay")), 3);

    assert_fails(denylist_add(d, "c", SLICE("ok\nid,name")), KVS_INVALID, "c:2: this may be one");
    assert_fails(denylist_add(d, "c", SLICE("C++")), KVS_INVALID, "c:1: a term has 2");
    assert_fails(denylist_add(d, "c", SLICE("M\xfcller")), KVS_INVALID, "save it as UTF-8");
    assert_fails(denylist_add(d, "c", SLICE("\n")), KVS_INVALID, "is empty");
}

static void terms_match_in_any_form_of_their_letters(void **state) {
    (void)state;
    OWNED(denylist) d = NULL;
    assert_ok(denylist_new(&d));
    assert_ok(denylist_add(d, "a",
                           SLICE("Nguye\u0302\u0303n\nȘtefan\nＫｉｔｅ\n𠮷田\nMüller\n"
                                 "\"1. FC\"\n\"Unit #7\"\n3.5 inch")));
    static const char *const found[] = {"Nguyễn",      "stefan", "kite",  "\\ud842\\udfb7\\u7530",
                                        "M%C3%BCller", "1.FC",   "unit 7"};
    for (size_t i = 0; i < COUNT_OF(found); i++) {
        SCOPED(unmasked) plain = {0};
        assert_ok(unmask(slice_text(found[i]), &plain));
        if (!plain.text.len || denylist_clean(d, buf_slice(&plain.text)))
            fail_msg("\"%s\" is not found", found[i]);
    }
    SCOPED(unmasked) broken = {0};
    assert_ok(unmask(SLICE("%C3%28%ED%A0%80\\ud842\\n%C3"), &broken));
    assert_slice(buf_slice(&broken.text), "%C3(%ED%A0%80\n%C3");
}

static void a_line_that_would_never_match_as_one_term_is_refused(void **state) {
    (void)state;
    static const char *const lines[] = {"Kite # the launch", "Kite // old",    "Kite | Wren",
                                        "東京、大阪",        "5\" disk, Kite", "12. Kite"};
    OWNED(denylist) d = NULL;
    assert_ok(denylist_new(&d));
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_fails(denylist_add(d, "a", slice_text(lines[i])), KVS_INVALID, "a:1: this may be");
}

static void only_one_plain_verdict_is_public(void **state) {
    (void)state;
    static const struct {
        const char *finish, *content;
        kvs_status status;
    } cases[] = {
        {"stop", " {\"verdict\": \"public\"}\n", KVS_OK},
        {"stop", "{\"verdict\":\"private\"}", KVS_DENIED},
        {"length", "{\"verdict\":\"public\"}", KVS_INVALID},
        {"stop", "public", KVS_INVALID},
        {"stop", "{\"verdict\":\"public?\"}", KVS_INVALID},
        {"stop", "{\"verdict\":\"public\",\"but\":1}", KVS_INVALID},
        {"stop", "{\"verdict\":\"private\",\"verdict\":\"public\"}", KVS_INVALID},
        {"stop", "It says {\"verdict\":\"public\"}", KVS_INVALID},
        {"stop", "", KVS_INVALID},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(buf) reply = {0};
        buf_printf(&reply, "{\"choices\":[{\"finish_reason\":\"%s\",\"message\":{\"content\":",
                   cases[i].finish);
        text_json(&reply, slice_text(cases[i].content));
        buf_text(&reply, "}}]}");
        assert_int_equal(classifier_read_verdict(buf_slice(&reply)), cases[i].status);
    }
    assert_int_equal(classifier_read_verdict(SLICE("{}")), KVS_INVALID);
}

static size_t count_of(slice text, uint8_t byte) {
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += text.ptr[i] == byte;
    return count;
}

static void add_marks(buf *out, uint64_t *seed) {
    static const char *const marks[] = {"#", "\\u0023", "é#", "\\n#"};
    for (uint64_t left = test_random(seed) % 200; left; left--)
        buf_text(out, marks[test_random(seed) % COUNT_OF(marks)]);
}

static void a_cut_request_holds_exactly_what_precedes_the_cut(void **state) {
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 50; round++) {
        SCOPED(buf) body = {0};
        buf_text(&body, "{\"stop\":\"@\",\"messages\":[");
        for (int i = 0; i < 4; i++) {
            bool parts = test_random(&seed) % 2;
            buf_text(&body,
                     parts ? "{\"content\":[{\"type\":\"text\",\"text\":\"" : "{\"content\":\"");
            add_marks(&body, &seed);
            buf_text(&body, parts ? "\"},{\"type\":\"text\",\"text\":\"" : "");
            add_marks(&body, &seed);
            buf_printf(&body, "\"%s,\"role\":\"user\",\"name\":\"#\"},", parts ? "}]" : "");
        }
        buf_text(&body,
                 "{\"content\":[{\"type\":\"text\",\"text\":\"@\"},{\"type\":\"image_url\"}]},"
                 "{\"content\":\"@\"}],\"tools\":[\"#\"]}");
        SCOPED(outline) o = {0};
        assert_ok(outline_read(buf_slice(&body), true, &o));
        assert_int_equal(outline_at(&o, outline_count(&o) - 1)->message, 3);
        for (size_t i = 0; i < outline_count(&o); i++) {
            SCOPED(buf) cut = {0};
            SCOPED(jdoc) doc = {0};
            buf_u8(&cut, '{');
            outline_write(&o, outline_at(&o, i), "$", &cut);
            buf_u8(&cut, '}');
            assert_ok(jdoc_scan(&doc, buf_slice(&cut)));
            assert_int_equal(
                count_of(buf_slice(&cut), '#'),
                count_of(slice_first(buf_slice(&o.text), outline_end(&o, i + 1)), '#'));
            assert_int_equal(count_of(buf_slice(&cut), '$'), 1);
            assert_int_equal(count_of(buf_slice(&cut), '@'), 0);
        }
    }
}

static void other_routes_offer_their_system_text_unless_they_have_tools(void **state) {
    (void)state;
    SCOPED(outline) plain = {0};
    SCOPED(outline) with_tools = {0};
    SCOPED(buf) cut = {0};
    assert_ok(outline_read(SLICE("{\"system\":\"Be kind\",\"messages\":[{}]}"), false, &plain));
    assert_int_equal(outline_count(&plain), 1);
    outline_write(&plain, outline_at(&plain, 0), "$", &cut);
    assert_slice(buf_slice(&cut), "\"messages\":[{\"role\":\"system\",\"content\":\"Be kind$\"},"
                                  "{\"role\":\"user\",\"content\":\"a\"}]");
    assert_ok(outline_read(SLICE("{\"instructions\":\"Hi\",\"tools\":[{}]}"), false, &with_tools));
    assert_int_equal(outline_count(&with_tools), 0);
}

static void waiting_prompts_are_sealed_bounded_and_erasable(void **state) {
    SCOPED(keys_rig) r = KEYS_RIG(*state, SCOPE_USER);
    keys_rig_open(&r);
    OWNED(pin) ann = keys_rig_pin(&r, "acme/web/ann");
    offers q;
    offers_init(&q);
    static uint8_t body[OFFER_MAX_BODY + 1] = "a prompt in clear";
    offer *made;
    assert_int_equal(offer_new(&q, ann, "acme", "web", SLICE_OF(body), &made), KVS_TOO_LARGE);
    while (offer_new(&q, ann, "acme", "web", slice_make(body, OFFER_MAX_BODY), &made) == KVS_OK)
        offer_submit(made);
    assert_int_equal(offers_count(&q), OFFERS_MAX_BYTES / 4 / OFFER_MAX_BODY - 1);
    assert_false(slice_contains(slice_make(made->sealed, made->size), SLICE("a prompt")));
    SCOPED(cleartext) before = {0};
    SCOPED(cleartext) after = {0};
    assert_ok(offer_open(made, &before));
    assert_memory_equal(before.ptr, body, OFFER_MAX_BODY);
    assert_ok(keys_rig_destroy(&r, "acme/web/ann"));
    assert_int_equal(offer_open(made, &after), KVS_ERASED);
    offers_close(&q);
    while ((made = offers_next(&q)))
        offer_free(made);
    assert_int_equal(q.bytes, 0);
}

static void one_org_s_backlog_holds_up_no_other(void **state) {
    SCOPED(keys_rig) r = KEYS_RIG(*state, SCOPE_USER);
    keys_rig_open(&r);
    OWNED(pin) busy = keys_rig_pin(&r, "acme/web/ann");
    OWNED(pin) quiet = NULL;
    for (int i = 0; !quiet || pin_org(quiet)->bytes[0] == pin_org(busy)->bytes[0]; i++) {
        char scope[32];
        snprintf(scope, sizeof scope, "org%d/web/bob", i);
        pin_release(quiet);
        quiet = keys_rig_pin(&r, scope);
    }
    offers q;
    offers_init(&q);
    offer *made;
    for (size_t i = 0; i < 10; i++) {
        assert_ok(offer_new(&q, i < 9 ? busy : quiet, "any", "web", SLICE("{}"), &made));
        offer_submit(made);
    }
    offers_close(&q);
    size_t served = 0;
    for (; (made = offers_next(&q)); served++) {
        assert_true(made->pin == busy || served < 2);
        offer_free(made);
    }
    assert_int_equal(served, 10);
}

static void every_erasure_in_the_org_and_no_other_kills_its_promoted_generation(void **state) {
    static const char *const scopes[] = {"acme/web/ann/chat", "acme/web/ann", "acme/web", "acme"};
    SCOPED(keys_rig) r = KEYS_RIG(*state, SCOPE_SESSION);
    keys_rig_open(&r);
    for (size_t i = 0; i < COUNT_OF(scopes); i++) {
        (void)keys_rig_salt(&r, scopes[0]);
        (void)keys_rig_salt(&r, "bolt/web/ann/chat");
        OWNED(pin) parent = NULL;
        OWNED(pin) fork = NULL;
        assert_ok(promoted_pin(r.keyring, SLICE("acme"), &parent));
        assert_ok(pin_fork(parent, &fork));
        assert_ok(keys_rig_destroy(&r, "bolt"));
        assert_true(pin_alive(fork));
        assert_ok(keys_rig_destroy(&r, scopes[i]));
        assert_false(pin_alive(fork));
    }
    pin *none;
    assert_int_equal(promoted_pin(r.keyring, SLICE("acme"), &none), KVS_ERASED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(common_secrets_are_found_however_they_are_escaped),
        cmocka_unit_test(a_secret_is_found_across_every_window_and_the_reach),
        cmocka_unit_test(a_pattern_past_its_limit_finds_the_text_private),
        cmocka_unit_test(terms_match_as_people_write_them),
        cmocka_unit_test(terms_match_in_any_form_of_their_letters),
        cmocka_unit_test(a_line_that_would_never_match_as_one_term_is_refused),
        cmocka_unit_test(only_one_plain_verdict_is_public),
        cmocka_unit_test(a_cut_request_holds_exactly_what_precedes_the_cut),
        cmocka_unit_test(other_routes_offer_their_system_text_unless_they_have_tools),
        IN_FOLDER(waiting_prompts_are_sealed_bounded_and_erasable),
        IN_FOLDER(one_org_s_backlog_holds_up_no_other),
        IN_FOLDER(every_erasure_in_the_org_and_no_other_kills_its_promoted_generation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
