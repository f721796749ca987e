#include "sharing/unmask.h"

#include "base/cursor.h"
#include "base/encode.h"
#include "base/text.h"

enum { INVISIBLE = 0, NOT_HEX = 1 << 24, WIDE_OFFSET = 0xfee0 };
enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATES = 0x400 };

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

/* JSON writes a character past U+FFFF as two escapes. */
static size_t read_escapes(slice text, uint32_t *c) {
    size_t length = read_escape(text, c);
    slice rest = slice_after(text, length);
    if (*c - HIGH_SURROGATE >= SURROGATES || !slice_starts(rest, "\\"))
        return length;
    uint32_t low;
    size_t more = read_escape(rest, &low);
    if (low - LOW_SURROGATE >= SURROGATES)
        return length;
    *c = 0x10000 + (*c - HIGH_SURROGATE) * SURROGATES + (low - LOW_SURROGATE);
    return length + more;
}

/* A URL escapes each byte of a character. 0 if they make none. */
static size_t read_percents(slice text, uint32_t *c) {
    uint8_t bytes[4];
    size_t count = 0;
    for (; count < sizeof bytes && slice_starts(text, "%"); text = slice_after(text, 3)) {
        uint32_t byte = read_hex(slice_after(text, 1), 2);
        if (byte == NOT_HEX)
            break;
        bytes[count++] = (uint8_t)byte;
    }
    return count ? 3 * text_utf8_next(slice_make(bytes, count), c) : 0;
}

static size_t read_character(slice text, uint32_t *c) {
    if (text.ptr[0] == '\\')
        return read_escapes(text, c);
    size_t length = text.ptr[0] == '%' ? read_percents(text, c) : 0;
    if (!length)
        length = text_utf8_next(text, c);
    if (!length)
        *c = INVISIBLE;
    return length ? length : 1;
}

uint32_t unmask_character(uint32_t c) {
    static const struct {
        uint32_t first, last, form;
    } forms[] = {
        {0xa0, 0xa0, ' '},
        {0xad, 0xad, INVISIBLE},
        {0x34f, 0x34f, INVISIBLE},
        {0x61c, 0x61c, INVISIBLE},
        {0x180e, 0x180e, INVISIBLE},
        {0x2000, 0x200a, ' '},
        {0x200b, 0x200f, INVISIBLE},
        {0x2010, 0x2015, '-'},
        {0x2018, 0x201b, '\''},
        {0x201c, 0x201f, '"'},
        {0x202a, 0x202e, INVISIBLE},
        {0x202f, 0x202f, ' '},
        {0x2060, 0x206f, INVISIBLE},
        {0x2212, 0x2212, '-'},
        {0x3000, 0x3000, ' '},
        {0xd800, 0xdfff, INVISIBLE},
        {0xfe00, 0xfe0f, INVISIBLE},
        {0xfeff, 0xfeff, INVISIBLE},
        {0xe0000, 0xe01ef, INVISIBLE},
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
        if ((c = unmask_character(c)) != INVISIBLE)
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
