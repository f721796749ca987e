/* The two counters that limits are made of. Zero-initialise them. Any thread may call; nothing
 * here takes a lock or reads a clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Holds a minute's worth, and refills evenly. It admits while one whole unit is left, and then
 * takes all that was asked for: the debt delays what comes next. */
typedef struct {
    _Atomic uint64_t full_at_ns, per_minute;
} bucket;

/* 0 means no limit. What has been used, in units, carries over to the new rate. */
void bucket_set_rate(bucket *b, uint64_t per_minute, uint64_t now_ns);
/* How long until it would admit if `returned` units came back now; 0 if at once. */
uint64_t bucket_wait_ns(const bucket *b, uint64_t returned, uint64_t now_ns);
/* Whether it would admit now, had `units` more been taken. */
bool bucket_has_spare(const bucket *b, uint64_t units, uint64_t now_ns);
/* Takes nothing unless it admits. */
bool bucket_take(bucket *b, uint64_t units, uint64_t now_ns);
/* Corrects an earlier take of `taken` to `used`. */
void bucket_settle(bucket *b, uint64_t taken, uint64_t used, uint64_t now_ns);

/* A total that starts afresh with each period. A period is named by its first day. */
typedef struct {
    _Atomic uint64_t packed;
} period_total;

uint64_t period_total_get(const period_total *t, uint64_t period);
void period_total_add(period_total *t, uint64_t period, uint64_t amount);
/* Makes it `total`, unless it is more already. */
void period_total_raise(period_total *t, uint64_t period, uint64_t total);
