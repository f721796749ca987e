/* The admin routes of the audit log. */
#pragma once

#include "admin/route.h"

extern const admin_route route_audit_sync, route_audit_verify, route_audit_proof, route_trust;
extern const admin_route route_audit_export, route_audit_search, route_audit_pseudonym;
extern const admin_route route_audit_prune;
