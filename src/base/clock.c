#include "base/clock.h"

#include <stdio.h>
#include <time.h>

static uint64_t read_us(clockid_t which) {
    struct timespec now;
    clock_gettime(which, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint64_t clock_us(void) {
    return read_us(CLOCK_MONOTONIC);
}

uint64_t clock_ms(void) {
    return clock_us() / 1000;
}

uint64_t clock_wall_ms(void) {
    return read_us(CLOCK_REALTIME) / 1000;
}

void clock_format(buf *out, uint64_t wall_ms) {
    /* The log asks for the same second over and over. */
    static _Thread_local time_t known = -1;
    static _Thread_local char text[80];
    time_t seconds = (time_t)(wall_ms / 1000);
    struct tm t = {0};
    if (seconds != known) {
        gmtime_r(&seconds, &t);
        (void)snprintf(text, sizeof text, "%04d-%02d-%02dT%02d:%02d:%02d.", t.tm_year + 1900,
                       t.tm_mon + 1, t.tm_mday, t.tm_hour, t.tm_min, t.tm_sec);
        known = seconds;
    }
    buf_text(out, text);
    for (uint64_t unit = 100; unit; unit /= 10)
        buf_u8(out, (uint8_t)('0' + wall_ms / unit % 10));
    buf_u8(out, 'Z');
}
