#include "preamble/preamble.h"

#include <stdlib.h>

#include "crypto/xaes.h"
#include "preamble/sealing.h"

/* It names the key and is the associated data, so it is the version of the sealed form. */
#define PURPOSE SLICE("kvseal preamble text 1")

kvs_status preamble_new(const preamble_row *row, pin *p, preamble **out) {
    preamble_row copy = *row;
    slice *parts[] = {&copy.owner.names[SCOPE_ORG], &copy.owner.names[SCOPE_PROJECT], &copy.name,
                      &copy.model, &copy.sealed};
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        size += parts[i]->len;
    preamble *made = *out = malloc(sizeof *made + size);
    if (!made)
        return FAIL_NO_MEMORY();
    uint8_t *at = made->storage;
    for (size_t i = 0; i < COUNT_OF(parts); at += parts[i++]->len)
        if (parts[i]->len)
            parts[i]->ptr = memcpy(at, parts[i]->ptr, parts[i]->len);
    atomic_init(&made->references, 1);
    made->row = copy;
    made->pin = p ? pin_retain(p) : NULL;
    return KVS_OK;
}

preamble *preamble_retain(preamble *of) {
    atomic_fetch_add(&of->references, 1);
    return of;
}

void preamble_release(preamble *of) {
    if (!of || atomic_fetch_sub(&of->references, 1) != 1)
        return;
    pin_release(of->pin);
    free(of);
}

bool preamble_is_for(const preamble *of, const scope_path *who) {
    return scope_covers(&of->row.owner, who->names[SCOPE_ORG], who->names[SCOPE_PROJECT]);
}

void preamble_text_cleanup(preamble_text *text) {
    if (text->bytes.ptr)
        explicit_bzero(text->bytes.ptr, text->bytes.len);
    free(text->bytes.ptr);
}

kvs_status preamble_seal(const pin *p, slice text, buf *out) {
    span room = {buf_reserve(out, text.len + XAES_OVERHEAD), text.len + XAES_OVERHEAD};
    TRY(buf_status(out));
    TRY(sealing_run(xaes_seal, p, PURPOSE, text, room));
    out->len += room.len;
    return KVS_OK;
}

kvs_status preamble_open(const preamble *of, preamble_text *out) {
    if (!of->pin)
        return FAIL(KVS_NOT_FOUND, "the key tree lacks the key of its text; unless `kvseal status` "
                                   "names a remedy, remove the preamble and add it again");
    slice sealed = of->row.sealed;
    size_t size = sealed.len > XAES_OVERHEAD ? sealed.len - XAES_OVERHEAD : 1;
    if (!(out->bytes.ptr = malloc(size)))
        return FAIL_NO_MEMORY();
    out->bytes.len = size;
    kvs_status status = sealing_run(xaes_open, of->pin, PURPOSE, sealed, out->bytes);
    if (status == KVS_TAMPERED)
        status_set("its text is damaged in " DB_FILE "; remove the preamble and add it again");
    return status;
}
