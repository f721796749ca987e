#include "sharing/verdicts.h"

#include "sharing/classifier.h"

/* What is private may begin just before the cut at `index`, unless a message begins there. */
static size_t step_back(const outline *o, size_t index) {
    for (size_t back = 0; back < CLASSIFIER_OVERLAP / OUTLINE_STEP; back++)
        index -= index && !outline_at(o, index - 1)->ends_message;
    return index;
}

/* One question takes the cuts from `first` to before the result. */
static size_t question_end(const outline *o, prefix *const *entries, size_t first, size_t count) {
    size_t from = outline_end(o, step_back(o, first)), end = first + 1;
    while (end < count && entries[end]->verdict == PREFIX_UNJUDGED &&
           !outline_at(o, end - 1)->ends_message &&
           outline_end(o, end + 1) - from <= CLASSIFIER_PIECE)
        end++;
    return end;
}

kvs_status verdicts_obtain(const classifier_settings *s, const outline *o, prefix *const *entries,
                           size_t count, const atomic_bool *stop, size_t *cleared) {
    *cleared = 0;
    size_t at = 0;
    while (at < count && entries[at]->verdict != PREFIX_REFUSED) {
        if (entries[at]->verdict == PREFIX_CLEARED) {
            at++;
            continue;
        }
        size_t end = question_end(o, entries, at, count);
        slice text = slice_first(buf_slice(&o->text), outline_end(o, end));
        kvs_status status =
            classifier_judge(s, slice_after(text, outline_end(o, step_back(o, at))), stop);
        if (status == KVS_DENIED)
            entries[at]->verdict = PREFIX_REFUSED;
        else
            TRY(status);
        for (; status == KVS_OK && at < end; at++)
            entries[at]->verdict = PREFIX_CLEARED;
    }
    *cleared = at < count ? step_back(o, at) : count;
    return KVS_OK;
}
