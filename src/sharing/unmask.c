#include "sharing/unmask.h"

#include "base/cursor.h"
#include "base/encode.h"
#include "base/text.h"

enum { INVISIBLE = 0, NOT_HEX = 1 << 24, WIDE_OFFSET = 0xfee0 };

static uint32_t read_hex(slice text, size_t digits) {
    uint32_t value = 0;
    for (size_t i = 0; i < digits; i++) {
        int digit = i < text.len ? decode_hex_digit(text.ptr[i]) : -1;
        if (digit < 0)
            return NOT_HEX;
        value = value << 4 | (uint32_t)digit;
    }
    return value;
}

/* JSON inside JSON doubles the backslashes, so a run of them counts as one. */
static size_t read_escape(slice text, uint32_t *c) {
    static const char letters[] = "nrt\"/", meanings[] = "\n\r\t\"/";
    size_t run = 1;
    while (run < text.len && text.ptr[run] == '\\')
        run++;
    slice rest = slice_after(text, run);
    const char *letter = rest.len ? memchr(letters, rest.ptr[0], sizeof letters - 1) : NULL;
    if (letter) {
        *c = (uint8_t)meanings[letter - letters];
        return run + 1;
    }
    uint32_t code = slice_starts(rest, "u") ? read_hex(slice_after(rest, 1), 4) : NOT_HEX;
    *c = code == NOT_HEX ? '\\' : code;
    return code == NOT_HEX ? run : run + 5;
}

static size_t read_character(slice text, uint32_t *c) {
    if (text.ptr[0] == '\\')
        return read_escape(text, c);
    if (text.ptr[0] == '%' && (*c = read_hex(slice_after(text, 1), 2)) < 0x80)
        return 3;
    size_t length = text_utf8_next(text, c);
    if (!length)
        *c = INVISIBLE;
    return length ? length : 1;
}

static uint32_t plain_form(uint32_t c) {
    static const struct {
        uint32_t first, last, form;
    } forms[] = {
        {0xa0, 0xa0, ' '},           {0xad, 0xad, INVISIBLE},     {0x2000, 0x200a, ' '},
        {0x200b, 0x200f, INVISIBLE}, {0x2010, 0x2015, '-'},       {0x2018, 0x201b, '\''},
        {0x201c, 0x201f, '"'},       {0x202a, 0x202e, INVISIBLE}, {0x202f, 0x202f, ' '},
        {0x2060, 0x206f, INVISIBLE}, {0x2212, 0x2212, '-'},       {0x3000, 0x3000, ' '},
        {0xd800, 0xdfff, INVISIBLE}, {0xfeff, 0xfeff, INVISIBLE},
    };
    for (size_t i = 0; i < COUNT_OF(forms) && c >= forms[i].first; i++)
        if (c <= forms[i].last)
            return forms[i].form;
    return c >= '!' + WIDE_OFFSET && c <= '~' + WIDE_OFFSET ? c - WIDE_OFFSET : c;
}

kvs_status unmask(slice text, unmasked *out) {
    TRY(cleartext_reserve(&out->text, text.len));
    buf_reserve(&out->origins, text.len * sizeof(uint32_t));
    for (size_t at = 0, length; at < text.len; at += length) {
        uint32_t c;
        length = read_character(slice_after(text, at), &c);
        size_t before = out->text.len;
        if ((c = plain_form(c)) != INVISIBLE)
            text_utf8_add(&out->text, c);
        for (; before < out->text.len; before++)
            buf_u32(&out->origins, (uint32_t)at);
    }
    TRY(buf_status(&out->text));
    return buf_status(&out->origins);
}

void unmasked_cleanup(unmasked *u) {
    cleartext_cleanup(&u->text);
    buf_cleanup(&u->origins);
}

size_t unmasked_origin(const unmasked *u, size_t offset) {
    return cursor_u32(&(cursor){slice_after(buf_slice(&u->origins), offset * sizeof(uint32_t))});
}
