/* Wires a node to its fleet. */
#pragma once

#include "admin/node.h"

/* Follows node_open, and in a server the start of its engines. Does nothing on a single node. */
KVS_MUST_USE kvs_status node_join_fleet(node *n);
