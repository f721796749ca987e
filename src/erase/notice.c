#include "erase/notice.h"

#include "base/cursor.h"

void notice_write(const erase_notice *notice, buf *out) {
    buf_add(out, SLICE_OF(notice->erasure.id));
    buf_u8(out, notice->erasure.purge);
    buf_add(out, SLICE_OF(notice->user));
    buf_add(out, SLICE_OF(notice->session));
    buf_field(out, notice->org);
    buf_field(out, notice->project);
}

kvs_status notice_read(slice body, erase_notice *out) {
    cursor c = {body};
    *out = (erase_notice){0};
    cursor_copy(&c, SPAN_OF(out->erasure.id));
    out->erasure.purge = cursor_integer(&c, 1) == 1;
    cursor_copy(&c, SPAN_OF(out->user));
    cursor_copy(&c, SPAN_OF(out->session));
    out->org = cursor_take(&c, cursor_u32(&c));
    out->project = cursor_take(&c, cursor_u32(&c));
    return c.failed ? FAIL(KVS_TAMPERED, "the notice of an erasure is damaged") : KVS_OK;
}
