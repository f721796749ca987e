/* How an alert reads: a finding in words and numbers, and a row as JSON. No I/O. */
#pragma once

#include "db/alert_rows.h"
#include "watch/detect.h"

const char *alert_kind(found_kind kind);
const char *alert_action_name(watch_action action);

/* Sets the row's kind, message and evidence. */
void alert_explain(const detect_finding *found, alert_row *row);

/* Appends the members that say what was seen and done, for the log too. */
void alert_write_facts(buf *out, const alert_row *row, uint64_t now_ms);

/* Appends all members, without braces. */
void alert_write(buf *out, const alert_row *row, uint64_t now_ms);
