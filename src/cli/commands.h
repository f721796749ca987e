/* Every command of the program. Each is defined in a file cmd_*.c. */
#pragma once

#include "cli/command.h"

/* In the order that help lists them. Ends with NULL. */
extern const command *const commands_all[];

extern const command cmd_init, cmd_serve, cmd_status;
extern const command cmd_key_create, cmd_key_list, cmd_key_revoke, cmd_key_reset;
extern const command cmd_erase, cmd_cert_list, cmd_cert_get;
extern const command cmd_hold_set, cmd_hold_list, cmd_hold_release;
extern const command cmd_alerts, cmd_lift;
extern const command cmd_check;
extern const command cmd_report, cmd_advise, cmd_audit_plan;
extern const command cmd_trust, cmd_verify, cmd_audit_export, cmd_audit_verify;
extern const command cmd_audit_checkpoint, cmd_audit_prune;
extern const command cmd_policy_show, cmd_policy_set, cmd_policy_unset, cmd_usage;
extern const command cmd_preamble_add, cmd_preamble_list, cmd_preamble_remove;
extern const command cmd_rotate, cmd_backup, cmd_restore, cmd_migrate;
