#include "config/quantity.h"

#include <ctype.h>

enum { MAX_SPELLINGS = 5, MAX_DECIMALS = 6, BINARY_UNITS = 5 };

typedef struct {
    uint64_t factor;
    const char *spellings[MAX_SPELLINGS];
} unit;

/* The units that are also written come first, in rising order. */
static const unit size_units[] = {
    {1, {"B", "", "bytes"}},     {1ULL << 10, {"KiB", "Ki"}}, {1ULL << 20, {"MiB", "Mi"}},
    {1ULL << 30, {"GiB", "Gi"}}, {1ULL << 40, {"TiB", "Ti"}}, {1000, {"kB"}},
    {1000000, {"MB"}},           {1000000000, {"GB"}},        {1000000000000, {"TB"}},
};

static const unit time_units[] = {
    {1, {"ms"}},
    {1000, {"s", "sec", "secs", "second", "seconds"}},
    {60000, {"m", "min", "mins", "minute", "minutes"}},
    {3600000, {"h", "hr", "hrs", "hour", "hours"}},
    {86400000, {"d", "day", "days"}},
};

static slice take_while(slice *rest, int (*belongs)(int)) {
    size_t count = 0;
    while (count < rest->len && belongs(rest->ptr[count]))
        count++;
    slice taken = slice_first(*rest, count);
    *rest = slice_after(*rest, count);
    return taken;
}

static uint64_t factor_of(slice name, const unit *units, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < MAX_SPELLINGS && units[i].spellings[j]; j++)
            if (slice_is_nocase(name, units[i].spellings[j]))
                return units[i].factor;
    return 0;
}

/* Reads one number and its unit. */
static bool take_term(slice *rest, const unit *units, size_t count, uint64_t *out) {
    uint64_t whole = 0;
    uint64_t fraction = 0;
    slice decimals = {0};
    if (!slice_to_u64(take_while(rest, isdigit), &whole))
        return false;
    if (slice_starts(*rest, ".")) {
        *rest = slice_after(*rest, 1);
        decimals = take_while(rest, isdigit);
        if (decimals.len > MAX_DECIMALS || !slice_to_u64(decimals, &fraction))
            return false;
    }
    take_while(rest, isspace);
    slice name = take_while(rest, isalpha);
    take_while(rest, isspace);
    /* A capital M is months as often as minutes. */
    uint64_t factor = slice_is(name, "M") ? 0 : factor_of(name, units, count);
    fraction *= factor;
    for (size_t i = 0; i < decimals.len; i++)
        fraction /= 10;
    return factor && !__builtin_mul_overflow(whole, factor, out) &&
           !__builtin_add_overflow(*out, fraction, out);
}

bool quantity_read_size(slice text, uint64_t *bytes) {
    slice rest = slice_trim(text);
    return take_term(&rest, size_units, COUNT_OF(size_units), bytes) && rest.len == 0;
}

bool quantity_read_duration(slice text, uint64_t *ms) {
    slice rest = slice_trim(text);
    *ms = 0;
    do {
        uint64_t term = 0;
        if (!take_term(&rest, time_units, COUNT_OF(time_units), &term) ||
            __builtin_add_overflow(*ms, term, ms))
            return false;
    } while (rest.len);
    return true;
}

static void write_amount(buf *out, uint64_t amount, const unit *units, size_t count) {
    const unit *u = &units[count - 1];
    while (u > units && amount < u->factor)
        u--;
    buf_printf(out, "%.*f%s", amount % u->factor != 0, (double)amount / (double)u->factor,
               u->spellings[0]);
}

void quantity_write_size(buf *out, uint64_t bytes) {
    write_amount(out, bytes, size_units, BINARY_UNITS);
}

void quantity_write_duration(buf *out, uint64_t ms) {
    write_amount(out, ms, time_units, COUNT_OF(time_units));
}

bool quantity_read_percent(slice text, uint64_t *share) {
    static const unit bare = {QUANTITY_WHOLE / 100, {""}};
    slice rest = slice_trim(text);
    return take_term(&rest, &bare, 1, share) && slice_is(rest, "%") && *share <= QUANTITY_WHOLE;
}

void quantity_write_percent(buf *out, uint64_t share) {
    buf_printf(out, "%g%%", (double)share * 100 / QUANTITY_WHOLE);
}
