/* Any file is refused, or gives a p-value and a page. */
#include "check/render.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    SCOPED(timings) t = {0};
    if (timings_read("fuzz", slice_make(data, size), &t) != KVS_OK)
        return 0;
    FUZZ_CHECK(timings_judge(&t) == KVS_OK && t.test.p_value >= 0 && t.test.p_value <= 1);
    SCOPED(buf) page = {0};
    render_timings_html(&page, "fuzz", &t);
    for (const char *at = buf_cstr(&page); (at = strstr(at, "nan")); at++)
        FUZZ_CHECK(at[3] == 't'); /* as in "tenant"; any other is a number that went wrong */
    return 0;
}
