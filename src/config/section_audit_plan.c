/* The `audit_plan` section. */
#include "config/quantity.h"
#include "config/sections.h"

static const setting rows[] = {
    {"budget", &type_number, offsetof(audit_plan_settings, budget),
     "Projects that each node audits in a period, at most. With 0 it audits none.", .fallback = "1",
     .max = 1000},
    {"period", &type_duration, offsetof(audit_plan_settings, period_ms),
     "How long one draw of projects lasts.", .fallback = "1h", .min = SECONDS(1), .max = DAYS(1)},
    {"catch_rate", &type_percent, offsetof(audit_plan_settings, catch_rate),
     "The share of an attack's payoff that an audit is assumed to take away.", .fallback = "100%",
     .min = 1, .max = QUANTITY_WHOLE},
    {0},
};

const section section_audit_plan = {sizeof(audit_plan_settings), rows};
