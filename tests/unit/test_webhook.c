/* The webhook's queue, against a receiver that never answers. */
#include "support/test.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

#include "watch/webhook.h"

static void a_full_queue_drops_counts_and_holds_nobody_up(void **state) {
    (void)state;
    int silent = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof at;
    assert_int_equal(bind(silent, (struct sockaddr *)&at, size), 0);
    assert_int_equal(listen(silent, 1), 0);
    assert_int_equal(getsockname(silent, (struct sockaddr *)&at, &size), 0);
    setenv("HOOK_SECRET", "a secret that is long enough", 1);
    SCOPED(buf) text = {0};
    buf_printf(&text,
               "models: []\n"
               "watch: {webhook: {url: 'http://127.0.0.1:%u/', secret: {env: HOOK_SECRET}}}",
               (unsigned)ntohs(at.sin_port));
    SCOPED(held_settings) s = NULL;
    assert_ok(settings_parse("test", "/", buf_slice(&text), &s));
    webhook *hook = NULL;
    assert_ok(webhook_new(&hook));
    webhook_configure(hook, s);

    for (unsigned i = 0; i < WEBHOOK_QUEUE + 44; i++)
        webhook_post(hook, SLICE("{}"));
    buf_clear(&text);
    webhook_write_metrics(hook, &text);
    assert_non_null(strstr(buf_cstr(&text), "{result=\"dropped\"} 44\n"));
    webhook_free(hook); /* with a post under way, and the rest still queued */
    close(silent);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_queue_drops_counts_and_holds_nobody_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
