#include "watch/prints.h"

#include <sys/param.h>

enum { CREDIT = 8, MARKS_EACH = 3 };

bool prints_repeats(prints *r, const sketch *s) {
    uint32_t *cell = &r->identities[s->identity % PRINTS_IDENTITIES];
    bool found = *cell == s->identity;
    *cell = s->identity;
    return found;
}

/* Two cells may hold a stem, so that a sender's few live stems seldom shut each other out. */
static bool has_stem(prints *r, const sketch *s) {
    uint16_t value = s->starts[0] | 0x8000;
    size_t cells[] = {value % PRINTS_STEMS, value / PRINTS_STEMS % PRINTS_STEMS};
    for (size_t i = 0; i < COUNT_OF(cells); i++) {
        if (r->stems[cells[i]].value == value) {
            r->stems[cells[i]].credit = CREDIT;
            return true;
        }
    }
    size_t weaker = cells[r->stems[cells[1]].credit < r->stems[cells[0]].credit];
    if (r->stems[weaker].credit)
        r->stems[weaker].credit--;
    else
        r->stems[weaker].value = value;
    return false;
}

sketch_kin prints_kin(prints *r, const sketch *s, bool brief) {
    sketch_kin kin = KIN_NONE;
    size_t cell = s->identity / PRINTS_IDENTITIES % PRINTS_SKETCHES;
    for (size_t i = 0; i < PRINTS_SKETCHES && kin <= KIN_CONTINUED; i++) {
        if (!r->sketches[i].identity)
            continue;
        sketch_kin found = sketch_compare(&r->sketches[i], s);
        if (found > KIN_CONTINUED) {
            kin = found;
            cell = i;
        }
    }
    if (kin || !r->sketch_credits[cell]) {
        r->sketches[cell] = *s;
        r->sketch_credits[cell] = kin ? CREDIT : 0;
    } else {
        r->sketch_credits[cell]--;
    }
    bool continues = brief && has_stem(r, s);
    return kin || !continues ? kin : KIN_CONTINUED;
}

static bool mark(prints *r, uint16_t value) {
    uint16_t *cell = &r->marks[value % PRINTS_MARKS];
    bool found = *cell == value;
    *cell = value;
    return found;
}

bool prints_has_sent(prints *r, const sketch *s, size_t length) {
    /* Tokens are uneven, so the place is taken well inside. */
    size_t within = sketch_starts_within(s, length - length / 4);
    bool found = !within || mark(r, s->starts[within - 1]);
    for (size_t i = 1; i <= MIN(MARKS_EACH, s->start_count); i++)
        mark(r, s->starts[s->start_count - i]);
    return found;
}
