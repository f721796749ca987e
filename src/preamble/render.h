/* Which tokens of a prompt are a preamble's, by the engine's own chat template and tokenizer. */
#pragma once

#include "engine/engine.h"

#define RENDER_ENDING " a"
#define RENDER_OTHER_ENDING "\n0"

/* The tokens before the ending, of a chat that is given once with each of the two. KVS_INVALID if
 * they fill no block. Blocks. `out` starts zeroed. */
KVS_MUST_USE kvs_status render_common(engine *e, slice chat, slice other_chat,
                                      engine_rendering *out);

/* The tokens of `text` as a system prompt, cut to the blocks that end inside the text. What
 * the template puts before the text is among them. Blocks. `out` starts zeroed. */
KVS_MUST_USE kvs_status render_preamble(engine *e, slice text, engine_rendering *out);
