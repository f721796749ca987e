/* What selective sharing reads from outside: the input is tried as a deny-list, as a classifier's
 * reply, and as a request, which is screened and cut. Every cut request must be JSON. */
#include "base/text.h"
#include "fuzz.h"
#include "sharing/classifier.h"
#include "sharing/denylist.h"
#include "sharing/outline.h"
#include "sharing/screen.h"
#include "sharing/unmask.h"

static const screen *built_in(void) {
    static screen *loaded;
    SCOPED(held_settings) s = NULL;
    if (!loaded)
        FUZZ_CHECK(settings_parse("kvseal.yaml", "/", SLICE("sharing:"), &s) == KVS_OK &&
                   screen_load(s, &loaded) == KVS_OK);
    return loaded;
}

static void check_request(slice body, bool is_chat) {
    SCOPED(outline) o = {0};
    if (outline_read(body, is_chat, &o) != KVS_OK)
        return;
    slice text = buf_slice(&o.text);
    FUZZ_CHECK(text_utf8_valid(text));
    FUZZ_CHECK(screen_clean(built_in(), text, text.len) <= text.len);
    for (size_t i = 0; i < outline_count(&o); i++) {
        SCOPED(buf) cut = {0};
        SCOPED(jdoc) doc = {0};
        buf_u8(&cut, '{');
        outline_write(&o, outline_at(&o, i), " a", &cut);
        buf_u8(&cut, '}');
        FUZZ_CHECK(jdoc_scan(&doc, buf_slice(&cut)) == KVS_OK);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    slice input = {data, size};
    check_request(input, true);
    check_request(input, false);
    FUZZ_CHECK(classifier_read_verdict(input) != KVS_OK || slice_contains(input, SLICE("{")));
    SCOPED(unmasked) plain = {0};
    FUZZ_CHECK(unmask(input, &plain) == KVS_OK && text_utf8_valid(buf_slice(&plain.text)));
    OWNED(denylist) terms = NULL;
    if (denylist_new(&terms) == KVS_OK && denylist_add(terms, "list", input) == KVS_OK)
        FUZZ_CHECK(denylist_clean(terms, input) <= size);
    return 0;
}
