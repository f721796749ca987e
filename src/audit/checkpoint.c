#include "audit/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/encode.h"
#include "base/text.h"
#include "crypto/random.h"

#define SIGNATURE_MARK "\xe2\x80\x94 "

enum { KEY_ID = 4 };

void checkpoint_new_origin(char out[CHECKPOINT_ORIGIN_MAX]) {
    uint64_t mark;
    random_fill(SPAN_OF(mark));
    (void)snprintf(out, CHECKPOINT_ORIGIN_MAX, "kvseal/%016" PRIx64, mark);
}

/* Its first KEY_ID bytes identify the key in a note. */
static digest key_id(const char *name, const sign_key *key) {
    hasher h;
    hash_start(&h);
    hash_add(&h, slice_text(name));
    hash_add(&h, SLICE("\n\x01"));
    hash_add(&h, sign_key_public(key));
    return hash_finish(&h);
}

kvs_status checkpoint_sign(const checkpoint *head, const jwk_set *keys, buf *out) {
    const jwk *signer = jwk_set_newest(keys, SIGN_ED25519);
    if (!signer)
        return FAIL(KVS_NOT_FOUND, "there is no key to sign checkpoints with");
    size_t start = out->len;
    buf_printf(out, "%s\n%" PRIu64 "\n", head->origin, head->size);
    encode_base64(out, SLICE_OF(head->root));
    buf_u8(out, '\n');
    TRY(buf_status(out));

    signature made;
    TRY(sign_make(signer->key, slice_after(buf_slice(out), start), &made));
    uint8_t tagged[KEY_ID + SIGN_SIZE];
    digest id = key_id(head->origin, signer->key);
    memcpy(tagged, &id, KEY_ID);
    memcpy(tagged + KEY_ID, &made, SIGN_SIZE);
    buf_printf(out, "\n" SIGNATURE_MARK "%s ", head->origin);
    encode_base64(out, SLICE_OF(tagged));
    buf_u8(out, '\n');
    return buf_status(out);
}

bool checkpoint_decode_hash(slice text, digest *out) {
    uint8_t storage[2 * sizeof *out];
    SCOPED(buf) bytes = BUF_ON(storage);
    if (!decode_base64(&bytes, text) || bytes.len != sizeof *out)
        return false;
    memcpy(out, bytes.ptr, sizeof *out);
    return true;
}

/* The text ends at the note's last empty line. */
static bool split_note(slice note, slice *text, slice *signatures) {
    if (!note.len || note.ptr[note.len - 1] != '\n' || !text_utf8_valid(note))
        return false;
    size_t blank = 0;
    for (size_t i = 0; i < note.len; i++) {
        if (note.ptr[i] < ' ' && note.ptr[i] != '\n')
            return false;
        if (i && note.ptr[i] == '\n' && note.ptr[i - 1] == '\n')
            blank = i;
    }
    *text = slice_first(note, blank);
    *signatures = slice_after(note, blank + 1);
    return blank > 0;
}

static bool read_text(slice text, checkpoint *out) {
    slice origin = slice_split(&text, '\n');
    slice size = slice_split(&text, '\n');
    if (!origin.len || origin.len >= sizeof out->origin || (size.len > 1 && size.ptr[0] == '0'))
        return false;
    *out = (checkpoint){0};
    memcpy(out->origin, origin.ptr, origin.len);
    return slice_to_u64(size, &out->size) &&
           checkpoint_decode_hash(slice_split(&text, '\n'), &out->root);
}

/* Sets *trusted if the line is a good signature by a trusted key. */
static kvs_status check_signature(slice line, slice text, const char *origin, const jwk_set *trust,
                                  bool *trusted) {
    slice encoded = slice_after(line, strlen(SIGNATURE_MARK));
    slice name = slice_split(&encoded, ' ');
    SCOPED(buf) tagged = {0};
    bool decoded = slice_starts(line, SIGNATURE_MARK) && decode_base64(&tagged, encoded);
    TRY(buf_status(&tagged));
    if (!decoded || tagged.len <= KEY_ID)
        return FAIL(KVS_INVALID, "the checkpoint has a malformed signature line");
    for (size_t i = 0; i < trust->count && slice_is(name, origin); i++) {
        const sign_key *key = trust->keys[i].key;
        digest id = key_id(origin, key);
        if (sign_key_algorithm(key) != SIGN_ED25519 || memcmp(&id, tagged.ptr, KEY_ID) != 0)
            continue;
        if (tagged.len != KEY_ID + SIGN_SIZE ||
            !sign_verify(key, text, (const signature *)(tagged.ptr + KEY_ID)))
            return FAIL(KVS_TAMPERED, "the checkpoint's signature does not match: it was changed");
        *trusted = true;
    }
    return KVS_OK;
}

kvs_status checkpoint_verify(slice note, const jwk_set *trust, checkpoint *out) {
    slice text;
    slice signatures;
    checkpoint claimed;
    if (note.len > CHECKPOINT_MAX_BYTES || !split_note(note, &text, &signatures) ||
        !read_text(text, &claimed))
        return FAIL(KVS_INVALID, "the checkpoint is malformed");
    bool trusted = false;
    while (signatures.len)
        TRY(check_signature(slice_split(&signatures, '\n'), text, claimed.origin, trust, &trusted));
    if (!trusted)
        return FAIL(KVS_UNKNOWN_KEY, "the checkpoint is not signed by a trusted key; use what "
                                     "`kvseal trust` prints on the node that wrote it");
    *out = claimed;
    return KVS_OK;
}
