/* One operation of the admin API: a JSON object in, a JSON object out. The same handler runs on a
 * worker thread of the server and, when no server runs, inside a command. */
#pragma once

#include <jansson.h>

#include "admin/node.h"

DEFINE_OWNED(json_t, json_decref)

enum { ADMIN_MAX_INPUT = 1 << 20, ADMIN_MAX_REPLY = 256 << 20 };

/* How many of one caller's refused calls are logged. */
enum { ADMIN_REFUSALS_PER_MINUTE = 60 };

typedef enum { ADMIN_TEXT, ADMIN_NUMBER, ADMIN_FLAG, ADMIN_LIST, ADMIN_OBJECT } admin_type;

/* A member of the input or reply. Names of scopes travel here and never in a path, which proxies
 * log. */
typedef struct {
    const char *name;
    admin_type type; /* a number is a whole one, zero or more */
    bool required;
    const char *help;
} admin_field;

/* Who calls. Through the state folder, it is an operator without an id. */
typedef struct {
    credential_role role;
    /* All that it may see or touch: no names for an operator or an auditor of every org, an org for
     * other admins, and a project for a member, with the user if its key or token fixes one. */
    scope_path reach;
    opaque_id id;        /* of its key, or what stands for its token's subject in the log */
    const char *through; /* "state-folder", "key" or "token" */
} admin_caller;

extern const admin_caller route_local_caller;

/* Who may call a route besides operators, who may call all. */
enum {
    FOR_ORG_ADMIN = 1,
    FOR_ORG_AUDITOR = 2,
    FOR_NODE_AUDITOR = 4, /* an auditor of every org */
    FOR_MEMBER = 8,
    FOR_AUDITORS = FOR_ORG_AUDITOR | FOR_NODE_AUDITOR,
    FOR_ALL = FOR_ORG_ADMIN | FOR_AUDITORS | FOR_MEMBER,
};

typedef struct {
    node *node;
    const json_t *input; /* an object, already checked against the route's fields */
    buf *reply;          /* holds "{": add members with jwrite_*; the brace is closed for you */
    const admin_caller *caller;
} admin_call;

typedef struct {
    const char *method, *path; /* GET takes no input */
    const char *summary;
    const admin_field *fields;  /* ends with {0}; may be NULL */
    const admin_field *returns; /* the same for the reply, for the OpenAPI document */
    bool needs_server;
    bool spreads;   /* in a fleet it returns once every node has applied its changes */
    unsigned roles; /* FOR_*; the handler must keep what it shows and does within caller->reach */
    /* NULL for JSON. Otherwise `reply` starts empty, and is sent as it is with this type. */
    const char *content_type;
    /* May block, and may run beside other handlers. A failure discards the reply and sends
     * status_message() to the caller; it is not logged. */
    kvs_status (*handle)(admin_call *);
} admin_route;

/* Checks the caller's role, checks `body` against the route's fields, and runs the handler. */
KVS_MUST_USE kvs_status route_run(const admin_route *route, node *n, const admin_caller *who,
                                  slice body, buf *reply);

/* Members of the input. An absent one gives the empty slice, `fallback` or false. */
slice route_text(const admin_call *call, const char *name);
uint64_t route_number(const admin_call *call, const char *name, uint64_t fallback);
bool route_flag(const admin_call *call, const char *name);

/* An id in hex. An absent member leaves `out` as it is. */
KVS_MUST_USE kvs_status route_id(const admin_call *call, const char *name, opaque_id *out);

/* ORG[/PROJECT[/USER[/SESSION]]], as scope_parse reads it, confined to the caller: an absent member
 * gives the caller's reach, and a scope outside that is KVS_DENIED whether it exists or not. */
KVS_MUST_USE kvs_status route_scope(const admin_call *call, const char *name, buf *storage,
                                    scope_path *out);

/* Appends the member "scope". */
void route_write_scope(buf *out, const scope_path *path);

/* Whether `path` lies inside the caller's reach. */
bool route_reaches(const admin_call *call, const scope_path *path);

/* Logs an admin act on the org and project of `path`, with who did it, and waits until that is
 * synced. `details` is as in audit_record, and may be NULL. */
KVS_MUST_USE kvs_status route_log(const admin_call *call, const char *kind, const scope_path *path,
                                  const buf *details);

/* A failure as {"error": {"code": ..., "message": ...}}, and back again. */
void route_write_error(buf *out, kvs_status status, const char *message);
KVS_MUST_USE kvs_status route_read_error(int http_status, slice body);
