/* Another node's tidings: what passes the check can be read to its end. */
#include "fuzz.h"
#include "identity/tidings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cursor c = {{data, size}};
    tidings_entry entry;
    if (tidings_check(c.rest) != KVS_OK)
        return 0;
    for (cursor_take(&c, TIDINGS_HEAD); c.rest.len;) {
        FUZZ_CHECK(tidings_read_entry(&c, &entry));
        FUZZ_CHECK(entry.org.len && entry.news.spent >= 0 && entry.news.running >= 0);
    }
    FUZZ_CHECK(cursor_done(&c));
    return 0;
}
