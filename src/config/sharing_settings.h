/* The `sharing` section: what may be promoted in an org whose policy has `sharing=selective`. */
#pragma once

#include "config/secret_setting.h"
#include "config/text_list.h"

enum { SHARING_MAX_USERS = 16 };

typedef struct {
    const char *url; /* NULL if there is no classifier */
    const char *model;
    const char *instructions, *ca; /* each may be NULL */
    secret_setting api_key;
    uint64_t timeout_ms;
} classifier_settings;

typedef struct {
    uint64_t min_users;
    text_list patterns, deny_lists;
    classifier_settings classifier;
    uint64_t memory, pause_ms;
} sharing_settings;
