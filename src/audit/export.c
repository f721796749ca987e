#include "audit/export.h"

#include <inttypes.h>

#include "audit/bookend.h"
#include "audit/continuity.h"
#include "audit/prune.h"

#define FILTERED_HINT "only a whole export verifies: not filtered, followed or reformatted"

typedef struct {
    const line_sink *next;
    prune_plan pruning;
} relay;

static kvs_status pass_on(void *context, slice line) {
    relay *r = context;
    TRY(prune_note(&r->pruning, line));
    return r->next ? r->next->take(r->next->context, line) : KVS_OK;
}

kvs_status export_snapshot(const log_snapshot *log, const line_sink *sink) {
    SCOPED(log_reader) reader = {.folder = &log->folder};
    TRY(log_reader_seek(&reader, log->first));
    if (sink)
        TRY(bookend_send_opening(sink, &reader.chain));
    relay r = {sink, {.first = log->first}};
    TRY(log_reader_check(&reader, &log->head, &(line_sink){pass_on, &r}));
    TRY(prune_check(&r.pruning));
    return sink ? bookend_send_closing(sink, buf_slice(&log->note)) : KVS_OK;
}

kvs_status export_log(const char *state_folder, const jwk_set *trust, const line_sink *sink,
                      checkpoint *head) {
    SCOPED(log_snapshot) log = {0};
    TRY(folder_snapshot(state_folder, trust, &log));
    *head = log.head;
    return export_snapshot(&log, sink);
}

typedef struct {
    record_chain chain;
    prune_plan pruning;
    const checkpoint *kept;
    digest root_at_kept;
    json_t *closing;
} verifier;

static void verifier_cleanup(verifier *v) {
    json_decref(v->closing);
}

static kvs_status check_closing_line(const verifier *v, const jwk_set *trust, checkpoint *head) {
    const merkle_tree *tree = &v->chain.tree;
    TRY(bookend_read_closing(v->closing, trust, head));
    if (tree->size < head->size)
        return FAIL(KVS_TAMPERED,
                    "record %" PRIu64 " is missing: the checkpoint signs %" PRIu64 " records",
                    tree->size, head->size);
    if (tree->size > head->size)
        return FAIL(KVS_TAMPERED, "record %" PRIu64 " was added: the checkpoint does not sign it",
                    head->size);
    digest root = merkle_root(tree);
    if (!digest_equal(&root, &head->root))
        return FAIL(KVS_TAMPERED, "the records were rewritten: they are not the ones that the "
                                  "checkpoint signs");
    return KVS_OK;
}

static kvs_status check_line(verifier *v, slice line) {
    if (record_check(&v->chain, line, NULL) == KVS_OK)
        return prune_note(&v->pruning, line);
    outcome bad;
    outcome_save(&bad, KVS_TAMPERED);
    if ((v->closing = bookend_parse(line, "checkpoint")))
        return KVS_OK;
    json_auto_t *opening = v->chain.tree.size ? NULL : bookend_parse(line, "pruned");
    if (!opening)
        return FAIL(KVS_TAMPERED, "%s (" FILTERED_HINT ")", bad.message);
    TRY(bookend_read_opening(opening, &v->chain));
    v->pruning.first = v->chain.tree.size;
    return KVS_OK;
}

/* Reads up to and including the closing line. */
static kvs_status check_records(lines *in, verifier *v) {
    while (!v->closing) {
        if (v->kept && v->chain.tree.size == v->kept->size)
            v->root_at_kept = merkle_root(&v->chain.tree);
        slice line;
        kvs_status status = lines_next(in, &line);
        if (status == KVS_NOT_FOUND)
            return FAIL(KVS_TAMPERED,
                        "it ends after %" PRIu64
                        " records, without a checkpoint: it was cut short, or filtered",
                        v->chain.tree.size);
        TRY(status);
        TRY_IN(check_line(v, line), "line %" PRIu64, in->number);
    }
    return KVS_OK;
}

static kvs_status check_kept(const verifier *v, const checkpoint *head) {
    TRY(continuity_check_size(v->kept, head));
    if (v->kept->size && v->kept->size < v->pruning.first)
        return FAIL(KVS_NOT_FOUND,
                    "the kept checkpoint ends among the first %" PRIu64
                    " records, which were pruned before this export; use a later one, or check "
                    "it against the node itself, which keeps their hashes",
                    v->pruning.first);
    return continuity_check_root(v->kept, head, &v->root_at_kept);
}

kvs_status export_verify_since(lines *in, const jwk_set *trust, const checkpoint *kept,
                               checkpoint *head, uint64_t *first) {
    SCOPED(verifier) v = {.kept = kept};
    TRY(check_records(in, &v));
    TRY_IN(check_closing_line(&v, trust, head), "line %" PRIu64, in->number);
    slice extra;
    kvs_status status = lines_next(in, &extra);
    if (status == KVS_OK)
        return FAIL(KVS_TAMPERED, "line %" PRIu64 " follows the checkpoint, which does not sign it",
                    in->number);
    if (status != KVS_NOT_FOUND)
        return status;
    TRY(prune_check(&v.pruning));
    *first = v.pruning.first;
    return kept ? check_kept(&v, head) : KVS_OK;
}

kvs_status export_verify(lines *in, const jwk_set *trust, checkpoint *head) {
    uint64_t first;
    return export_verify_since(in, trust, NULL, head, &first);
}
