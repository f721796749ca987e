/* The rotation of signing keys, as other nodes of a fleet follow it. */
#pragma once

#include "admin/node.h"

/* Rotates this node's keys and logs that. Takes the node's lock. */
KVS_MUST_USE kvs_status route_rotate_follow(node *n);
