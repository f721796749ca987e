/* The response cache's keys, formats and comparison of questions. */
#include <math.h>

#include "answers/keys.h"
#include "answers/question.h"
#include "answers/stored.h"
#include "support/test.h"

static void expect_likeness(const char *first, const char *second, question_likeness expected) {
    for (int swapped = 0; swapped < 2; swapped++) {
        buf own[2] = {{0}};
        question_likeness found = question_compare(slice_text(swapped ? second : first),
                                                   slice_text(swapped ? first : second), own);
        buf_cleanup(&own[0]);
        buf_cleanup(&own[1]);
        if (found != expected)
            fail_msg("\"%s\" and \"%s\" gave %d", first, second, found);
    }
}

static void names_numbers_negations_and_roles_tell_questions_apart(void **state) {
    (void)state;
    static const char *const pairs[][2] = {
        {"What is the capital of Austria?", "What is the capital of Australia?"},
        {"Bob is late, what should I do?", "Tom is late, what should I do?"},
        {"How do I sort a list?", "How do I sort a list in python?"},
        {"How is C++ compiled?", "How is C# compiled?"},
        {"What is 5 mW in watts?", "What is 5 MW in watts?"},
        {"What is 10 - 3?", "What is 3 - 10?"},
        {"What is 1.5 squared?", "What is 15 squared?"},
        {"What is 5!", "What is 5"},
        {"Give me three tips", "Give me four tips"},
        {"Why does it start?", "Why doesn\xe2\x80\x99t it start?"},
        {"Can I travel with a visa?", "Can I travel without a visa?"},
        {"Which mushrooms are edible?", "Which mushrooms are inedible?"},
        {"How do I enable the firewall?", "How do I disable the firewall?"},
        {"Is the snake harmful?", "Is the snake harmless?"},
        {"How do I convert celsius to fahrenheit?", "How do I convert fahrenheit to celsius?"},
        {"Please translate: the cat is here", "Please translate: a cat is here"},
        {"What does \"the end\" mean?", "What does \"an end\" mean?"},
        {"Ist das Wasser trinkbar?", "Ist das Wasser nicht trinkbar?"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        expect_likeness(pairs[i][0], pairs[i][1], QUESTION_DIFFERS);
}

static void paraphrases_pass(void **state) {
    (void)state;
    expect_likeness("What's the capital of France?", "tell me the capital of france",
                    QUESTION_SAME_WORDS);
    expect_likeness("Why isn't my car starting?", "Why does my car not start?",
                    QUESTION_SAME_WORDS);
    expect_likeness("How do I reset my password?", "What are the steps for a password reset?",
                    QUESTION_SAME_WORDS);
    expect_likeness("What is the capital of Peru?", "Which city is the capital of Peru?",
                    QUESTION_EXTRA_WORD);
    buf own[2] = {{0}};
    assert_int_equal(
        question_compare(SLICE("Where do I buy milk?"), SLICE("Where can I purchase milk?"), own),
        QUESTION_OTHER_WORDS);
    assert_slice(buf_slice(&own[0]), "buy");
    assert_slice(buf_slice(&own[1]), "purchase");
    buf_cleanup(&own[0]);
    buf_cleanup(&own[1]);
}

static answer_keys keys_of(const char *request, uint8_t partition) {
    SCOPED(jdoc) doc = {0};
    assert_ok(jdoc_scan(&doc, slice_text(request)));
    answer_keys keys;
    assert_ok(answer_keys_of(&(digest){{partition}}, doc.root, &keys));
    return keys;
}

#define ASKING(text) "\"messages\":[{\"role\":\"user\",\"content\":\"" text "\"}]"

static void keys_follow_meaning_and_not_spelling(void **state) {
    (void)state;
    static const struct {
        const char *request;
        uint8_t partition;
        bool same_context, same_exact;
    } cases[] = {
        {"{\"stream\": true, \"seed\": 1, " ASKING("\\u0068i") "}", 0, true, true},
        {"{" ASKING("ho") ",\"seed\":1}", 0, true, false},
        {"{" ASKING("hi") ",\"seed\":2}", 0, false, false},
        {"{" ASKING("hi") ",\"seed\":\"1\"}", 0, false, false},
        {"{" ASKING("hi") ",\"seed\":1}", 1, false, false},
    };
    answer_keys base = keys_of("{" ASKING("hi") ",\"seed\":1}", 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        answer_keys keys = keys_of(cases[i].request, cases[i].partition);
        assert_int_equal(digest_equal(&keys.context, &base.context), cases[i].same_context);
        assert_int_equal(digest_equal(&keys.exact, &base.exact), cases[i].same_exact);
    }
}

static void a_card_keeps_its_format_and_expires(void **state) {
    (void)state;
    const uint64_t made_ms = 1700000000000;
    SCOPED(buf) golden = {0};
    SCOPED(buf) written = {0};
    test_read_golden("card-v1.bin", &golden);
    slice payload;
    card c;
    assert_false(stored_read(buf_slice(&golden), made_ms + 1, &payload));
    assert_true(stored_read(buf_slice(&golden), made_ms, &payload));
    assert_true(card_read(payload, &c));
    assert_slice(c.question, "What is it?");
    stored_write_head(&written, made_ms);
    card_write(&written, &c);
    assert_true(slice_equal(buf_slice(&written), buf_slice(&golden)));

    SCOPED(buf) other = {0};
    vector_add(&other, 0);
    assert_true(vector_similarity(c.vector, buf_slice(&other)) == 0);
    vector_add(&other, 2);
    assert_true(fabs(vector_similarity(c.vector, buf_slice(&other)) - 0.8) < 1e-9);
    assert_false(card_read(slice_first(payload, payload.len - 1), &c));
    golden.ptr[0]++;
    assert_false(stored_read(buf_slice(&golden), 0, &payload));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_numbers_negations_and_roles_tell_questions_apart),
        cmocka_unit_test(paraphrases_pass),
        cmocka_unit_test(keys_follow_meaning_and_not_spelling),
        cmocka_unit_test(a_card_keeps_its_format_and_expires),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
