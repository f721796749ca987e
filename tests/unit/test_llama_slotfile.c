/* Slot files that llama-server build 9222 wrote for three tokens, and the blocks cut from them.
 * format4.slot is f16.slot rewritten. */
#include "engine/llama/slotfile.h"
#include "support/test.h"

static const char *const files[] = {"llama/f16.slot", "llama/transposed.slot", "llama/q8_0.slot",
                                    "llama/window.slot", "llama/format4.slot"};

static span span_of(const buf *b) {
    return (span){b->ptr, b->len};
}

static span zeros(buf *room, size_t size) {
    for (size_t i = 0; i < size; i++)
        buf_u8(room, 0);
    return span_of(room);
}

static void blocks_rebuild_the_engines_own_bytes(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        SCOPED(buf) bytes = {0};
        SCOPED(buf) copy = {0};
        SCOPED(buf) block = {0};
        test_read_golden(files[i], &bytes);
        slotfile file, built;
        assert_ok(slotfile_parse(span_of(&bytes), &file));
        assert_true(slice_equal(file.tokens, SLICE("F\0\0\0G\0\0\0H\0\0\0")));
        assert_int_equal(slotfile_size(&file.layout, 3), bytes.len);
        slotfile_frame(&file.layout, 3, file.tokens, zeros(&copy, bytes.len), &built);
        for (size_t first = 0; first < 2; first++) {
            slotfile_cut(&file, first, zeros(&block, file.layout.token_bytes));
            slotfile_paste(&built, first, buf_slice(&block));
        }
        assert_memory_equal(copy.ptr, bytes.ptr, bytes.len);
    }
}

static void a_shorter_file_takes_the_head_of_a_block(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        SCOPED(buf) bytes = {0};
        SCOPED(buf) copy = {0};
        SCOPED(buf) block = {0};
        SCOPED(buf) head = {0};
        SCOPED(buf) kept = {0};
        test_read_golden(files[i], &bytes);
        slotfile file, built;
        assert_ok(slotfile_parse(span_of(&bytes), &file));
        size_t each = file.layout.token_bytes;
        slotfile_cut(&file, 0, zeros(&block, 3 * each));
        slotfile_cut(&file, 0, zeros(&head, 2 * each));
        slotfile_frame(&file.layout, 2, file.tokens, zeros(&copy, slotfile_size(&file.layout, 2)),
                       &built);
        slotfile_paste(&built, 0, buf_slice(&block));
        assert_ok(slotfile_parse(span_of(&copy), &built));
        slotfile_cut(&built, 0, zeros(&kept, 2 * each));
        assert_memory_equal(kept.ptr, head.ptr, head.len);
    }
}

static void check_block(const char *slot_name, const char *block_name) {
    SCOPED(buf) bytes = {0};
    SCOPED(buf) expected = {0};
    SCOPED(buf) block = {0};
    test_read_golden(slot_name, &bytes);
    test_read_golden(block_name, &expected);
    slotfile file;
    assert_ok(slotfile_parse(span_of(&bytes), &file));
    slotfile_cut(&file, 1, zeros(&block, 2 * (size_t)file.layout.token_bytes));
    assert_true(slice_equal(buf_slice(&block), buf_slice(&expected)));
}

static void a_block_keeps_its_stored_form(void **state) {
    (void)state;
    check_block("llama/f16.slot", "llama/f16.block");
    check_block("llama/format4.slot", "llama/f16.block");
    check_block("llama/transposed.slot", "llama/transposed.block");
}

static void each_layout_is_described_differently(void **state) {
    (void)state;
    buf described[COUNT_OF(files)] = {0};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        SCOPED(buf) bytes = {0};
        test_read_golden(files[i], &bytes);
        slotfile file;
        assert_ok(slotfile_parse(span_of(&bytes), &file));
        slotfile_describe(&file.layout, &described[i]);
        for (size_t k = 0; k < i; k++)
            assert_false(slice_equal(buf_slice(&described[i]), buf_slice(&described[k])));
    }
    for (size_t i = 0; i < COUNT_OF(files); i++)
        buf_cleanup(&described[i]);
}

static void what_cannot_be_cut_is_refused(void **state) {
    (void)state;
    enum { VERSION_AT = 4, SECOND_POSITION_AT = 44 };
    SCOPED(buf) bytes = {0};
    test_read_golden("llama/f16.slot", &bytes);
    slotfile file;
    for (size_t length = 0; length < bytes.len; length++)
        assert_int_equal(slotfile_parse((span){bytes.ptr, length}, &file), KVS_INVALID);
    bytes.ptr[SECOND_POSITION_AT] = 2;
    assert_fails(slotfile_parse(span_of(&bytes), &file), KVS_INVALID, "token order");
    bytes.ptr[VERSION_AT] = 3;
    assert_fails(slotfile_parse(span_of(&bytes), &file), KVS_INVALID, "format is unknown");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_rebuild_the_engines_own_bytes),
        cmocka_unit_test(a_shorter_file_takes_the_head_of_a_block),
        cmocka_unit_test(a_block_keeps_its_stored_form),
        cmocka_unit_test(each_layout_is_described_differently),
        cmocka_unit_test(what_cannot_be_cut_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
