/* The part of `kvseal verify` that checks a report. */
#pragma once

#include "cli/command.h"
#include "crypto/jwk.h"

/* Appends the file, and says whether it is meant to be a report. */
bool verify_report_read(const char *path, buf *file);

KVS_MUST_USE kvs_status verify_report_run(invocation *in, slice file, const jwk_set *trust);
