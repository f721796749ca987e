#include "crypto/random.h"

#include <errno.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/diag.h"

void random_fill(span out) {
    if (out.len <= INT_MAX && RAND_bytes(out.ptr, (int)out.len) == 1)
        return;
    /* OpenSSL allocates on a thread's first call. The kernel, which seeds it, needs no memory. */
    ERR_clear_error();
    if (TEMP_FAILURE_RETRY(getrandom(out.ptr, out.len, 0)) != (ssize_t)out.len) {
        diag(DIAG_ERROR, "the system's random generator failed");
        abort();
    }
}

void random_fill_public(span out) {
    static _Thread_local uint8_t drawn[1024];
    static _Thread_local size_t left;
    if (left < out.len) {
        random_fill(SPAN_OF(drawn));
        left = sizeof drawn;
    }
    left -= out.len;
    memcpy(out.ptr, drawn + left, out.len);
}

uint64_t random_below(uint64_t bound) {
    uint64_t value;
    do
        random_fill(SPAN_OF(value));
    while (value < -bound % bound); /* these few values would favour small results */
    return value % bound;
}
