"""Who may call each admin route. Written out here, so that it is a check on the server's table."""

from dataclasses import dataclass, field
from typing import Any

ADMIN, AUDITOR, ORG_AUDITOR = "org-admin", "auditor-of-every-org", "auditor-of-one-org"
READERS = (ADMIN, AUDITOR, ORG_AUDITOR)
ANYONE = (*READERS, "member")


@dataclass
class Row:
    """In `body`, ORG stands for an org that has ORG/app/spare in it, and SPARE for the id of that
    user's key. CERTIFICATE and HOLD stand for ids in that org. `done` is what an allowed call gets,
    and `foreign` what one for another org gets."""

    roles: tuple[str, ...]  # besides the operator
    body: dict[str, Any] = field(default_factory=dict)
    done: int = 200
    foreign: int = 403


ROWS = {
    "GET /metrics": Row((AUDITOR,)),
    "GET /v1/openapi.json": Row(ANYONE),
    "GET /v1/status": Row(ANYONE),
    "GET /v1/trust": Row(ANYONE),
    "GET /v1/whoami": Row(ANYONE),
    "POST /v1/advice": Row(READERS, {"scope": "ORG"}),
    "POST /v1/alerts": Row(READERS, {"scope": "ORG"}),
    "POST /v1/alerts/lift": Row((ADMIN,), {"id": "00" * 16}, done=404),
    "POST /v1/audit/export": Row(READERS, {"scope": "ORG"}),
    "POST /v1/audit/plan": Row(READERS, {"scope": "ORG"}),
    "POST /v1/audit/proof": Row((AUDITOR,), {"from": 1, "to": 2}),
    "POST /v1/audit/prune": Row((), {"before_ms": 0}),
    "POST /v1/audit/pseudonym": Row(READERS, {"scope": "ORG/app/spare"}),
    "POST /v1/audit/search": Row(READERS, {"scope": "ORG"}),
    "POST /v1/audit/sync": Row((AUDITOR,)),
    "POST /v1/audit/verify": Row((AUDITOR,)),
    "POST /v1/certificates/get": Row(READERS, {"id": "CERTIFICATE"}, foreign=404),
    "POST /v1/certificates/list": Row(READERS, {"scope": "ORG"}),
    "POST /v1/erase": Row((ADMIN,), {"scope": "ORG/app/spare"}),
    "POST /v1/erase/no-key": Row((ADMIN,), {"scope": "ORG/app/nobody"}),
    "POST /v1/history": Row((AUDITOR,)),
    "POST /v1/holds/list": Row(READERS, {"scope": "ORG"}),
    "POST /v1/holds/release": Row((ADMIN,), {"id": "HOLD"}, foreign=404),
    "POST /v1/holds/set": Row((ADMIN,), {"scope": "ORG/held"}),
    "POST /v1/keys/create": Row((ADMIN,), {"scope": "ORG/app"}),
    "POST /v1/keys/list": Row(READERS, {"scope": "ORG"}),
    "POST /v1/keys/reset": Row((), done=409),
    "POST /v1/keys/revoke": Row(ANYONE, {"key": "SPARE"}, foreign=404),
    "POST /v1/policy/set": Row((ADMIN,), {"scope": "ORG/app", "concurrency": "9"}),
    "POST /v1/policy/show": Row(READERS, {"scope": "ORG"}),
    "POST /v1/policy/unset": Row((ADMIN,), {"scope": "ORG/app", "rules": "concurrency"}),
    "POST /v1/preambles/add": Row((ADMIN,), {"scope": "ORG/app", "text": "Be brief."}),
    "POST /v1/preambles/list": Row(READERS, {"scope": "ORG"}),
    "POST /v1/preambles/remove": Row((ADMIN,), {"id": "00"}, done=404),
    "POST /v1/tenants/list": Row(READERS, {"scope": "ORG"}),
    "POST /v1/trust/rotate": Row(()),
    "POST /v1/report": Row(READERS, {"scope": "ORG"}),
    "POST /v1/usage": Row(READERS, {"scope": "ORG"}),
}
