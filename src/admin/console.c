#include "admin/console.h"

#define FOLDER "/console/"

/* With no Trusted Types policy allowed, the page cannot turn a string into markup or script. */
#define GUARDS                                                                                     \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "           \
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "                    \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'\r\n"         \
    "X-Frame-Options: DENY\r\n"                                                                    \
    "Referrer-Policy: no-referrer\r\n"                                                             \
    "Cross-Origin-Opener-Policy: same-origin\r\n"                                                  \
    "Cross-Origin-Embedder-Policy: require-corp\r\n"                                               \
    "Cross-Origin-Resource-Policy: same-origin\r\n"                                                \
    "Permissions-Policy: camera=(), microphone=(), geolocation=(), clipboard-read=()\r\n"

static const console_file *find_file(slice path) {
    if (!slice_starts(path, FOLDER))
        return NULL;
    slice name = slice_is(path, FOLDER) ? SLICE("index.html") : slice_after(path, strlen(FOLDER));
    for (const console_file *file = console_files; file->name; file++)
        if (slice_is(name, file->name))
            return file;
    return NULL;
}

bool console_answer(http_exchange *x) {
    if (!slice_is(x->method, "GET") && !slice_is(x->method, "HEAD"))
        return false;
    /* Relative, like every address in the page, so that a proxy may put a prefix before it. */
    if (slice_is(x->path, "/") || slice_is(x->path, "/console")) {
        http_reply(x, 302, "text/plain", SLICE(GUARDS "Location: console/\r\n"), (slice){0});
        return true;
    }
    const console_file *file = find_file(x->path);
    if (file)
        http_reply(x, 200, file->type, SLICE(GUARDS), slice_make(file->bytes, file->size));
    return file != NULL;
}
