/* Faulting in a block 4 KiB at a time costs more than sealing it. So a large blob has a mapping of
 * its own, in huge pages where the kernel grants them, and a few freed ones are kept for the next.
 */
#include "store/blob.h"

#include <sys/mman.h>

#include "base/thread.h"

enum {
    HUGE_PAGE = 2 << 20,
    /* Mappings are a multiple of this, so that blobs of nearly one size can swap them. */
    GRAIN = 64 << 10,
    /* A quarter of Linux's default vm.max_map_count. Further blobs come from the heap. */
    MAX_MAPPINGS = 16384,
    MAX_SPARES = 16,
    MAX_SPARE_BYTES = 64 << 20,
};

static atomic_size_t mappings;

static struct {
    pthread_mutex_t mutex;
    span kept[MAX_SPARES]; /* oldest first */
    size_t count, bytes;
} spares = {PTHREAD_MUTEX_INITIALIZER};

static size_t gap_to(uintptr_t at, size_t boundary) {
    return -at % boundary;
}

static span remove_spare(size_t at) {
    span spare = spares.kept[at];
    memmove(spares.kept + at, spares.kept + at + 1, (--spares.count - at) * sizeof spare);
    spares.bytes -= spare.len;
    return spare;
}

/* The newest, as it may still be in the processor's cache. */
static uint8_t *take_spare(size_t size) {
    LOCKED(&spares.mutex);
    for (size_t at = spares.count; at--;)
        if (spares.kept[at].len == size)
            return remove_spare(at).ptr;
    return NULL;
}

static uint8_t *map(size_t size) {
    if (mappings >= MAX_MAPPINGS)
        return NULL;
    uint8_t *wide =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (wide == MAP_FAILED)
        return NULL;
    size_t before = gap_to((uintptr_t)wide, HUGE_PAGE);
    if (before)
        munmap(wide, before);
    munmap(wide + before + size, HUGE_PAGE - before);
    (void)madvise(wide + before, size, MADV_HUGEPAGE);
    mappings++;
    return wide + before;
}

/* Keeps the mapping, and zeroes *mapping; or else gives one that has to go first. */
static span offer_spare(span *mapping) {
    LOCKED(&spares.mutex);
    span offered = *mapping;
    bool fits = spares.count < MAX_SPARES && spares.bytes + offered.len <= MAX_SPARE_BYTES;
    if (!fits && offered.len <= MAX_SPARE_BYTES)
        return remove_spare(0);
    *mapping = (span){0};
    if (!fits)
        return offered;
    spares.kept[spares.count++] = offered;
    spares.bytes += offered.len;
    return (span){0};
}

static void give_back(span mapping) {
    while (mapping.len) {
        span surplus = offer_spare(&mapping);
        if (surplus.len) {
            munmap(surplus.ptr, surplus.len);
            mappings--;
        }
    }
}

static blob *on_heap(size_t len, size_t alignment) {
    blob *b = malloc(sizeof *b + alignment - 1 + len);
    if (b)
        *b = (blob){1, len, (uint8_t *)(b + 1) + gap_to((uintptr_t)(b + 1), alignment)};
    return b;
}

blob *blob_new(size_t len) {
    if (len < BLOB_LARGE)
        return on_heap(len, 1);
    size_t size = len + gap_to(len, GRAIN);
    uint8_t *mapping = take_spare(size);
    if (!mapping && !(mapping = map(size)))
        return on_heap(len, BLOB_PAGE);
    blob *b = malloc(sizeof *b);
    if (b)
        *b = (blob){1, len, mapping, mapping, size};
    else
        give_back((span){mapping, size});
    return b;
}

void blob_release(blob *b) {
    if (b && atomic_fetch_sub(&b->holders, 1) == 1) {
        give_back((span){b->mapping, b->mapped});
        free(b);
    }
}
