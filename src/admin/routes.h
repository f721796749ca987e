/* Every route of the admin API. Each is defined in a file route_*.c. */
#pragma once

#include "admin/route.h"

extern const admin_route route_status, route_whoami, route_openapi;
extern const admin_route route_key_create, route_key_list, route_key_revoke, route_key_reset;
extern const admin_route route_trust_rotate;
extern const admin_route route_policy_show, route_policy_set, route_policy_unset;
extern const admin_route route_preamble_add, route_preamble_list, route_preamble_remove;
extern const admin_route route_usage, route_metrics, route_report;
extern const admin_route route_advice, route_audit_plan;
extern const admin_route route_alerts, route_alerts_lift;
extern const admin_route route_history, route_tenant_list;

/* Ends with NULL. */
extern const admin_route *const routes_all[];
