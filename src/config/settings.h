/* The contents of kvseal.yaml, checked, with defaults filled in and paths made absolute. A snapshot
 * is immutable and counted; any thread may hold one. */
#pragma once

#include "base/scope.h"
#include "config/fleet_settings.h"
#include "config/root_settings.h"
#include "config/rule.h"
#include "config/secret_setting.h"
#include "config/sharing_settings.h"
#include "config/tier_settings.h"
#include "config/watch_settings.h"
#include "crypto/hash.h"

typedef enum { ENGINE_LLAMA_SERVER, ENGINE_VLLM, ENGINE_SGLANG, ENGINE_TENSORRT_LLM } engine_kind;

typedef struct {
    const char *ca, *certificate, *key; /* each may be NULL */
} client_tls_settings;

typedef struct {
    const char *certificate, *key; /* NULL for plain HTTP */
    const char *client_ca;         /* may be NULL */
} server_tls_settings;

typedef struct {
    const char *org;
    text_list urls;
} reserved_settings;

typedef enum { PROOFS_ON, PROOFS_SAMPLED, PROOFS_OFF } proof_setting;

typedef struct {
    const char *name;
    engine_kind engine;
    digest written;         /* of the entry, so that a reload can tell whether it changed */
    const char *revision;   /* enters the salt and block names; "" by default */
    text_list allow_fields; /* further top-level request fields that are passed on as they are */
    /* llama-server */
    const char *file;
    const char *binary; /* NULL: llama-server on PATH */
    uint64_t slots;
    uint64_t context; /* tokens per slot */
    uint64_t queue;   /* requests that may wait for a slot */
    uint64_t min_batch;
    text_list args;
    /* vllm, sglang and tensorrt-llm */
    text_list urls;
    reserved_settings *reserved;
    size_t reserved_count;
    secret_setting api_key;
    client_tls_settings tls;
    const char *engine_model; /* NULL: discovered */
    const char *adapter;      /* NULL: the base model */
    const char *offload;      /* the socket for the engine's plug-ins, or NULL */
    const char *offload_user; /* who may open it; NULL: kvseal's own user */
    proof_setting proof;
    uint64_t proof_interval_ms; /* 0 for llama-server, whose every reply is checked */
} model_settings;

typedef struct {
    scope_level reuse;
    uint64_t retention_ms;           /* a generation idle for this long is destroyed */
    uint64_t max_scopes;             /* per project; past it, requests run uncached */
    uint64_t max_orgs, max_projects; /* likewise, in all and per org */
    uint64_t max_age_ms;             /* no generation gets older, however busy */
    uint64_t preamble_memory;
    response_reuse responses;
    uint64_t response_ttl_ms;
    const char *embeddings_model; /* one of `models`, or NULL */
    uint64_t similarity;          /* in percent */
} cache_settings;

typedef struct {
    uint64_t client_ms; /* for a client to send a head, or make progress on a body or reply */
    uint64_t idle_ms;   /* between requests on one connection */
    uint64_t engine_ms; /* for an engine to send the next byte */
    uint64_t drain_ms;  /* for running requests after SIGTERM */
} timeout_settings;

typedef struct {
    uint64_t budget, period_ms;
    uint64_t catch_rate; /* of QUANTITY_WHOLE */
} audit_plan_settings;

enum { ISSUERS_MAX = 16 };

/* In gateway_headers.user, stands for the body's fields that name a user. */
#define GATEWAY_USER_FROM_BODY "body"

/* Names of headers, in lower case. The first that is present counts. */
typedef struct {
    text_list org, project, user;
} gateway_header_settings;

typedef struct {
    const char *from, *to;
} claim_rule;

/* Where a name comes from. With neither `claim` nor `value`, tokens have no such name. */
typedef struct {
    const char *claim;
    claim_rule *map;
    size_t map_count;
    const char *value;
} claim_settings;

typedef struct {
    const char *name, *issuer;
    text_list audience;
    unsigned algorithms;              /* bit N stands for the jwa N */
    const char *jwks_url, *jwks_file; /* with neither, OIDC discovery */
    const char *ca;                   /* may be NULL */
    uint64_t refresh_ms, max_stale_ms;
    claim_settings org, project, role;
    const char *user_claim;
} issuer_settings;

typedef struct {
    gateway_header_settings gateway_headers;
    issuer_settings *issuers;
    size_t issuer_count;
} identity_settings;

typedef struct {
    const char *listen; /* NULL: only the socket in the state folder */
    server_tls_settings tls;
} admin_settings;

typedef struct {
    const char *path; /* of the file itself */
    const char *listen;
    server_tls_settings tls;
    admin_settings admin;
    identity_settings identity;
    const char *state; /* always a folder: in a fleet, this node's own */
    fleet_settings fleet;
    root_settings root, previous_root;
    uint64_t threads; /* gateway loops; by default one per core, at most 8 */
    uint64_t max_connections;
    timeout_settings timeouts;
    audit_plan_settings audit_plan;
    model_settings *models;
    size_t model_count;
    cache_settings cache;
    rule_value policy[RULE_COUNT]; /* the defaults, but for those in `cache` */
    watch_settings watch;
    sharing_settings sharing;
    cidr_list trusted_proxies;
    tier_settings *tiers;
    size_t tier_count;
} settings;

static inline bool settings_in_fleet(const settings *s) {
    return s->fleet.url != NULL;
}

/* A refusal names the file, the line, the setting and the remedy. */
KVS_MUST_USE kvs_status settings_load(const char *path, const settings **out);
/* A fleet's settings as they would be with its folder as `state`, for `kvseal migrate`. */
KVS_MUST_USE kvs_status settings_load_alone(const char *path, const settings **out);
const settings *settings_retain(const settings *s);
void settings_release(const settings *s);

/* For SCOPED(held_settings); start it at NULL. */
typedef const settings *held_settings;
static inline void held_settings_cleanup(held_settings *s) {
    settings_release(*s);
}

/* settings_load without I/O. Messages call the file `name`; `folder`, which is absolute, holds it.
 */
KVS_MUST_USE kvs_status settings_parse(const char *name, const char *folder, slice text,
                                       const settings **out);
