#include "watch/reach_sketch.h"

#include <stddef.h>

bool reach_sketch_touch(reach_sketch *s, reach_cell cell, uint32_t now_s) {
    reach_cell *set = s->sets[cell.hash % REACH_SKETCH_SETS], *place = set;
    for (reach_cell *it = set; it < set + REACH_SKETCH_WAYS; it++) {
        if (it->hash == cell.hash) {
            place = it;
            break;
        }
        if (it->expires_s < place->expires_s)
            place = it;
    }
    bool found = place->hash == cell.hash && place->expires_s > now_s;
    *place = cell;
    return found;
}

void reach_sketch_wipe(reach_sketch *s, const uint32_t *org, uint32_t now_s) {
    for (size_t i = 0; i < REACH_SKETCH_SETS; i++)
        for (reach_cell *it = s->sets[i]; it < s->sets[i] + REACH_SKETCH_WAYS; it++)
            if (it->expires_s && (it->expires_s <= now_s || (org && it->org == *org)))
                *it = (reach_cell){0};
}
