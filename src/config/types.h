/* The kinds of value that a setting can take, with the member that each fills. */
#pragma once

#include "config/schema.h"

extern const setting_type type_text;        /* const char *; empty only if its default is */
extern const setting_type type_path;        /* const char *, made absolute */
extern const setting_type type_address;     /* const char *, HOST:PORT */
extern const setting_type type_number;      /* uint64_t */
extern const setting_type type_size;        /* uint64_t, in bytes */
extern const setting_type type_duration;    /* uint64_t, in milliseconds */
extern const setting_type type_percent;     /* uint64_t, of QUANTITY_WHOLE */
extern const setting_type type_choice;      /* an enum */
extern const setting_type type_texts;       /* text_list */
extern const setting_type type_one_or_more; /* text_list, never empty */
extern const setting_type type_secret;      /* secret_setting */
extern const setting_type type_section;     /* a struct */
extern const setting_type type_sections;    /* a pointer to structs, and a size_t at count_offset */

/* `path` as seen from `folder`, without "." and empty components, so that equal paths compare
 * equal. ".." stays, since only the file system knows where it leads. */
KVS_MUST_USE kvs_status types_resolve_path(const place *at, const char *folder, const char *path,
                                           const char **out);
