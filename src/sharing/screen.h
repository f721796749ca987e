/* The `sharing` section made ready for use: what text must pass before it is promoted. Immutable
 * and counted; any thread may call. */
#pragma once

#include "config/settings.h"

typedef struct screen screen;

/* Compiles the patterns, and reads the deny-lists and the classifier's key. Retains `s`. Blocks. */
KVS_MUST_USE kvs_status screen_load(const settings *s, screen **out);
screen *screen_retain(screen *s);
void screen_release(screen *s);
DEFINE_OWNED(screen, screen_release)

const sharing_settings *screen_settings(const screen *s);

/* Whether both would promote the same texts. */
bool screen_same(const screen *a, const screen *b);

/* How many leading bytes of the UTF-8 `text`, up to `reach`, come before the line of the first
 * finding. What could not be searched counts as one. Takes at most a few seconds. */
size_t screen_clean(const screen *s, slice text, size_t reach);
