/* kvseal's own calls to llama-server. The engine's side is played from inside `connect` and `send`,
 * which stand in for the C library's, so that it hangs up at an exact moment. */
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/llama/control.h"
#include "http/server.h"
#include "support/test.h"

typedef enum { ANSWERS, CLOSES_AT_CONNECT, CLOSES_AT_SEND, DIES_AFTER_READING } conduct;

static struct {
    int listener;
    conduct script[2], now; /* with each connection; any further one is answered */
    size_t connections;
} engine;

static void take_connection(void) {
    int fd = accept(engine.listener, NULL, NULL);
    assert_true(fd >= 0);
    char request[1024];
    slice reply = SLICE("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}");
    if (engine.now == ANSWERS || engine.now == DIES_AFTER_READING)
        assert_true(read(fd, request, sizeof request) > 0);
    if (engine.now == ANSWERS)
        assert_int_equal(write(fd, reply.ptr, reply.len), reply.len);
    close(fd);
}

int connect(int fd, const struct sockaddr *addr, socklen_t len) {
    int result = (int)syscall(SYS_connect, fd, addr, len);
    size_t number = engine.connections++;
    engine.now = number < COUNT_OF(engine.script) ? engine.script[number] : ANSWERS;
    if (engine.now == CLOSES_AT_CONNECT)
        take_connection();
    return result;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): `buf` is a type here */
ssize_t send(int fd, const void *data, size_t size, int flags) {
    if (engine.now == CLOSES_AT_SEND)
        take_connection();
    ssize_t sent = sendto(fd, data, size, flags, NULL, 0);
    if (sent > 0 && ((const char *)data)[sent - 1] == '}')
        take_connection();
    return sent;
}

static kvs_status erase_slot(const char *folder, conduct first, conduct second) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/engine.sock", folder);
    assert_ok(http_bind_unix(path, &engine.listener));
    engine.script[0] = first;
    engine.script[1] = second;
    engine.connections = 0;
    kvs_status status = control_erase(&(control){path}, 0);
    close(engine.listener);
    return status;
}

static void a_call_that_never_left_is_made_once_more(void **state) {
    assert_ok(erase_slot(*state, CLOSES_AT_CONNECT, ANSWERS));
    assert_ok(erase_slot(*state, CLOSES_AT_SEND, ANSWERS));
    assert_fails(erase_slot(*state, CLOSES_AT_SEND, CLOSES_AT_SEND), KVS_IO, "did not answer");
    assert_int_equal(engine.connections, 2);
}

static void a_call_that_the_engine_may_have_acted_on_is_not(void **state) {
    assert_fails(erase_slot(*state, DIES_AFTER_READING, ANSWERS), KVS_IO, "did not answer");
    assert_int_equal(engine.connections, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_that_never_left_is_made_once_more),
        cmocka_unit_test(a_call_that_the_engine_may_have_acted_on_is_not),
    };
    return cmocka_run_group_tests(tests, test_folder_setup, test_folder_teardown);
}
