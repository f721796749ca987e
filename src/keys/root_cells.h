/* The root as the settings place it. A cell is read and destroyed wherever it lies, and written
 * where `root` says, so the next change of root is also what moves it. */
#pragma once

#include "config/settings.h"
#include "keys/root.h"
#include "keys/root_keeper.h"

typedef struct root_cells root_cells;

/* Reaches no keeper and writes nothing. KVS_CONFLICT, with the remedy, if a cell lies where neither
 * `root` nor `previous_root` leads; KVS_NEWER. */
KVS_MUST_USE kvs_status root_cells_open(const settings *s, root_cells **out);
/* For a fleet, whose database names the cells. It takes the keeper, whatever the result. */
KVS_MUST_USE kvs_status root_cells_share(root_keeper *keeper, const char *location,
                                         root_cells **out);
void root_cells_free(root_cells *r);
DEFINE_OWNED(root_cells, root_cells_free)

/* It lasts as long as `r`. */
root_provider *root_cells_provider(root_cells *r);
