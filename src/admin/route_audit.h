/* The admin routes of the audit log. */
#pragma once

#include "admin/route.h"

extern const admin_route route_audit_sync, route_audit_verify, route_audit_proof, route_trust;
extern const admin_route route_audit_export, route_audit_search, route_audit_pseudonym;
extern const admin_route route_audit_prune;

/* The member "node" of the input, which only a fleet takes. Empty if it is absent. */
KVS_MUST_USE kvs_status route_audit_node(const admin_call *call, slice *name);
