/* The sections of a report, and what they share. Private to src/report. */
#pragma once

#include "audit/checkpoint.h"
#include "db/usage_rows.h"
#include "report/inquiry.h"

static inline bool about_concerns(const inquiry *q, slice org) {
    return !q->org.len || slice_equal(q->org, org);
}

/* "" unless it is a string. */
static inline const char *about_member(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline uint64_t about_number(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

/* The last INQUIRY_DAYS, today included. */
day_range about_days(const inquiry *q);

const char *about_scope(dossier *d, slice org, slice project);
const char *about_time(dossier *d, uint64_t wall_ms);
const char *about_written_time(dossier *d, slice time);

/* NULL if the settings in force have no such model. */
const model_settings *about_model_named(const inquiry *q, slice name);

/* The org's name as the settings have it, if it has replicas of its own; else NULL. */
const char *about_reservation(const model_settings *model, slice org);

/* Whether any request of the report's org could reach the model. */
bool about_shows_model(const inquiry *q, const model_settings *model);

/* Whether the replica, as `status` describes it, would get that org's requests. */
bool about_serves(const model_settings *model, const json_t *replica, slice org);

/* Adds the rule for the report's subject, and then for each scope that departs from the one around
 * it. Gives whether any of those values needs attention. */
typedef void about_value(dossier *d, const policy *of, const char *subject);
bool about_rule(const inquiry *q, dossier *d, rule_id id, about_value *add);

/* Each adds sections of its own. */
void about_isolation(const inquiry *q, dossier *d);
void about_retention(const inquiry *q, dossier *d);
KVS_MUST_USE kvs_status about_engines(const inquiry *q, dossier *d);
void about_encryption(const inquiry *q, dossier *d);
KVS_MUST_USE kvs_status about_erasure(const inquiry *q, dossier *d);
void about_audits(const inquiry *q, dossier *d);
KVS_MUST_USE kvs_status about_log(const inquiry *q, const checkpoint *head, dossier *d);

/* Adds selective sharing to the open section. */
void about_promotion(const inquiry *q, dossier *d);

/* Who has used each model lately: {MODEL: {ORG: true}}. */
KVS_MUST_USE kvs_status about_read_users(const inquiry *q, json_t *users);

/* Adds who shares the engines of `described` to the open section. */
void about_sharing(const inquiry *q, const json_t *described, const json_t *users, dossier *d);
