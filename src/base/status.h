/* The one status type, the message that travels with it, and the one clean-up idiom. */
#pragma once

#include <stddef.h>

#define KVS_MUST_USE __attribute__((warn_unused_result))
#define KVS_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
/* Keeps a seldom-taken path out of its hot caller. */
#define KVS_RARE __attribute__((cold, noinline))

typedef enum {
    KVS_OK = 0,
    KVS_INVALID,     /* malformed input */
    KVS_TOO_LARGE,   /* past a stated size */
    KVS_NOT_FOUND,   /* no such thing */
    KVS_CONFLICT,    /* exists already, or someone else holds it */
    KVS_UNKNOWN_KEY, /* the caller could not be authenticated */
    KVS_DENIED,      /* authenticated, but not allowed */
    KVS_BUSY,        /* a queue, rate or quota is full; try later */
    KVS_UNAVAILABLE, /* something we depend on is down or closed */
    KVS_TIMEOUT,
    KVS_CANCELLED,
    KVS_ERASED,   /* the generation was destroyed */
    KVS_TAMPERED, /* authentication of stored or signed bytes failed */
    KVS_NEWER,    /* written by a newer kvseal; left untouched */
    KVS_IO,
    KVS_NO_MEMORY,
} kvs_status;

enum { STATUS_MESSAGE_MAX = 512 };

/* The message belongs to the calling thread and lasts until its next failure. It names the action,
 * the object and the remedy, and never holds a prompt, key, salt or user name that could be logged.
 * The arguments may include status_message() itself. */
void status_set(const char *format, ...) KVS_PRINTF(1);
const char *status_message(void);

/* Puts "<context>: " before the message. */
void status_prefix(const char *format, ...) KVS_PRINTF(1);

/* Puts ": <strerror(errno)>" after the given text. */
void status_set_errno(const char *format, ...) KVS_PRINTF(1);

/* Macros rather than functions, so that static analysis sees which status comes back. */
#define FAIL(status, ...) (status_set(__VA_ARGS__), (status))
#define FAIL_ERRNO(...) (status_set_errno(__VA_ARGS__), KVS_IO)
#define FAIL_NO_MEMORY() FAIL(KVS_NO_MEMORY, "out of memory")

#define TRY(call)                                                                                  \
    do {                                                                                           \
        kvs_status try_status = (call);                                                            \
        if (try_status != KVS_OK)                                                                  \
            return try_status;                                                                     \
    } while (0)

/* TRY, with context added to the message. */
#define TRY_IN(call, ...)                                                                          \
    do {                                                                                           \
        kvs_status try_status = (call);                                                            \
        if (try_status != KVS_OK) {                                                                \
            status_prefix(__VA_ARGS__);                                                            \
            return try_status;                                                                     \
        }                                                                                          \
    } while (0)

/* A failure carried to another thread. */
typedef struct {
    kvs_status status;
    char message[STATUS_MESSAGE_MAX];
} outcome;

void outcome_save(outcome *out, kvs_status status);
KVS_MUST_USE kvs_status outcome_restore(const outcome *saved);

/* `SCOPED(buf) b = {0};` calls buf_cleanup(&b) on every way out of the block. Clang does not
 * count that as a use. */
#define SCOPED(type) __attribute__((cleanup(type##_cleanup), unused)) type

/* After DEFINE_OWNED(store, store_free), `OWNED(store) s = NULL;` is freed on the way out, unless
 * it was handed on with TAKE(s). */
#define DEFINE_OWNED(type, release)                                                                \
    static inline void type##_drop(type **owned) { /* NOLINT(bugprone-macro-parentheses) */        \
        if (*owned)                                                                                \
            (void)release(*owned);                                                                 \
    }
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares */
#define OWNED(type) __attribute__((cleanup(type##_drop), unused)) type *
#define TAKE(pointer)                                                                              \
    __extension__({                                                                                \
        __typeof__(pointer) taken = (pointer);                                                     \
        (pointer) = NULL;                                                                          \
        taken;                                                                                     \
    })

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
