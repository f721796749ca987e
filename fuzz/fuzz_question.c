/* The response cache's readers. The input is tried as an entry, and as two questions with a NUL
 * between them. A question that can be compared at all is like itself. */
#include "answers/question.h"
#include "answers/stored.h"
#include "fuzz.h"

static question_likeness compare(slice first, slice second) {
    buf own[2] = {{0}};
    question_likeness likeness = question_compare(first, second, own);
    buf_cleanup(&own[0]);
    buf_cleanup(&own[1]);
    return likeness;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    slice second = {data, size}, payload;
    card c;
    if (stored_read(second, 0, &payload) && card_read(payload, &c))
        FUZZ_CHECK(vector_similarity(c.vector, c.vector) < 1.001);
    slice first = slice_split(&second, '\0');
    bool comparable = question_is_comparable(first);
    FUZZ_CHECK(compare(first, first) == (comparable ? QUESTION_SAME_WORDS : QUESTION_DIFFERS));
    FUZZ_CHECK(compare(first, second) == QUESTION_DIFFERS || comparable);
    return 0;
}
