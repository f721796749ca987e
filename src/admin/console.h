/* The console's files, which the build takes from src/admin/console. They are the same for everyone
 * and so need no key; all that the page shows comes from admin routes, which do. */
#pragma once

#include "http/server.h"

typedef struct {
    const char *name, *type;
    const uint8_t *bytes;
    size_t size;
} console_file;

/* Ends with {0}. Written by cmake/console.cmake. */
extern const console_file console_files[];

/* Replies and gives true if the request is for the console. Call it once the head has arrived. */
bool console_answer(http_exchange *x);
