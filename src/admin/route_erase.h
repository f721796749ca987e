/* The routes of erasure, certificates and legal holds, and what they share. */
#pragma once

#include "admin/route.h"

extern const admin_route route_erase, route_no_key;
extern const admin_route route_certificate_list, route_certificate_get;
extern const admin_route route_hold_set, route_hold_list, route_hold_release;

/* An order for the member "scope", in the caller's name. It points into `storage`. */
KVS_MUST_USE kvs_status route_erase_order(const admin_call *call, buf *storage, erase_order *out);
