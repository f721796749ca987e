/* Another node's notice of an erasure: what can be read is written back the same. */
#include "erase/notice.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    erase_notice notice, again;
    if (notice_read(slice_make(data, size), &notice) != KVS_OK)
        return 0;
    SCOPED(buf) body = {0};
    notice_write(&notice, &body);
    FUZZ_CHECK(body.len <= size && notice_read(buf_slice(&body), &again) == KVS_OK);
    FUZZ_CHECK(opaque_id_equal(&notice.erasure.id, &again.erasure.id) &&
               slice_equal(notice.org, again.org) && slice_equal(notice.project, again.project));
    return 0;
}
