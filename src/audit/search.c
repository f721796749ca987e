#include "audit/search.h"

#include <inttypes.h>

#include "audit/entry.h"

/* Records can only be checked forwards, so the last matches of a window wait in a ring. */
typedef struct {
    buf lines[SEARCH_MATCHES];
    uint64_t seqs[SEARCH_MATCHES];
    size_t count;
    uint64_t latest_ms; /* of any record in the window */
} matches;

static void matches_cleanup(matches *m) {
    for (size_t i = 0; i < SEARCH_MATCHES; i++)
        buf_cleanup(&m->lines[i]);
}

static kvs_status consider(const log_search *s, log_entry *entry, matches *found) {
    bool wanted;
    TRY(entry_matches(entry, &s->filter, &wanted));
    if (entry->wall_ms > found->latest_ms)
        found->latest_ms = entry->wall_ms;
    if (!wanted || (s->text.len && !slice_contains(entry->line, s->text)))
        return KVS_OK;
    size_t at = found->count++ % SEARCH_MATCHES;
    found->seqs[at] = entry->seq;
    buf_clear(&found->lines[at]);
    buf_add(&found->lines[at], entry->line);
    return buf_status(&found->lines[at]);
}

static kvs_status read_window(const log_snapshot *log, uint64_t start, uint64_t end,
                              const log_search *s, matches *found) {
    SCOPED(log_reader) reader = {.folder = &log->folder};
    SCOPED(log_entry) entry = {0};
    TRY(log_reader_seek(&reader, start));
    for (uint64_t seq = start; seq < end; seq++) {
        slice line;
        TRY(log_reader_next(&reader, &line, NULL));
        TRY_IN(entry_read(&entry, line), "record %" PRIu64, seq);
        TRY(consider(s, &entry, found));
    }
    return log_reader_prove(&reader, &log->head);
}

kvs_status search_step(const char *state_folder, const jwk_set *trust, log_search *s,
                       const line_sink *sink) {
    SCOPED(log_snapshot) log = {0};
    TRY(folder_snapshot(state_folder, trust, &log));
    uint64_t end = s->below < log.head.size ? s->below : log.head.size;
    if (end <= log.first) {
        s->below = 0;
        return KVS_OK;
    }
    uint64_t start = end - log.first > s->window ? end - s->window : log.first;
    SCOPED(matches) found = {0};
    TRY(read_window(&log, start, end, s, &found));
    for (size_t i = 1; i <= found.count && i <= SEARCH_MATCHES; i++)
        TRY(sink->take(sink->context, buf_slice(&found.lines[(found.count - i) % SEARCH_MATCHES])));
    if (found.count > SEARCH_MATCHES)
        s->below = found.seqs[found.count % SEARCH_MATCHES];
    else
        s->below = start == log.first || found.latest_ms < s->filter.not_before_ms ? 0 : start;
    return KVS_OK;
}
