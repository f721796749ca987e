/* Text as a reader would take it: JSON and URL escapes are resolved, invisible characters are left
 * out, and wide forms, odd spaces, dashes and quotes become ASCII. No I/O. */
#pragma once

#include "sharing/cleartext.h"

/* Zero-initialise it. */
typedef struct {
    cleartext text;
    buf origins; /* a u32 for each byte */
} unmasked;

/* `text` is UTF-8, and so is the result. */
KVS_MUST_USE kvs_status unmask(slice text, unmasked *out);
void unmasked_cleanup(unmasked *u);

/* The plain form of one character, or 0 if it is invisible. */
uint32_t unmask_character(uint32_t c);

/* Where the byte at `offset`, which is inside the result, came from. */
size_t unmasked_origin(const unmasked *u, size_t offset);
