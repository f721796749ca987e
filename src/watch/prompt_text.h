/* Finds the text of a request's prompt in its JSON. No I/O. */
#pragma once

#include "engine/engine.h"
#include "watch/excerpt.h"
#include "json/scan.h"

/* `route` is the one that the client spoke. The text stays escaped. With `canonical`, which copies
 * strings that hold \u or \/, equal prompts give equal text however they are spelled. */
void prompt_text_read(excerpt *e, engine_route route, const jnode *body, bool canonical);
