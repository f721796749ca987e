#include "admin/routes.h"

#include "admin/route_audit.h"
#include "admin/route_erase.h"

const admin_route *const routes_all[] = {
    &route_status,          &route_key_create,       &route_key_list,
    &route_key_revoke,      &route_key_reset,        &route_erase,
    &route_no_key,          &route_certificate_list, &route_certificate_get,
    &route_hold_set,        &route_hold_list,        &route_hold_release,
    &route_audit_sync,      &route_audit_export,     &route_audit_verify,
    &route_audit_proof,     &route_audit_pseudonym,  &route_audit_prune,
    &route_trust,           &route_trust_rotate,     &route_whoami,
    &route_openapi,         &route_policy_show,      &route_policy_set,
    &route_policy_unset,    &route_preamble_add,     &route_preamble_list,
    &route_preamble_remove, &route_advice,           &route_audit_plan,
    &route_alerts,          &route_alerts_lift,      &route_usage,
    &route_metrics,         &route_report,           &route_history,
    &route_tenant_list,     &route_audit_search,     NULL,
};
