"""What kvseal says of the only replica of its only model."""

from typing import Any

from harness import Kvseal, wait_for
from harness.server import PATIENCE_S


def replica(kvseal: Kvseal) -> Any:
    """Empty until kvseal has resolved its address."""
    (model,) = kvseal.json("status", status=None)["models"]
    return model["replicas"][0] if model["replicas"] else {}


def proofs(kvseal: Kvseal, timeout: float = PATIENCE_S) -> dict[str, Any]:
    """By route, once the replica is up and none is pending."""

    def finished() -> dict[str, Any] | None:
        state = replica(kvseal)
        routes = {entry["route"]: entry for entry in state.get("routes", [])}
        pending = any(entry["proof"] == "pending" for entry in routes.values())
        return routes if state.get("up") and not pending else None

    return wait_for(finished, "the proofs", timeout)


def verdicts(kvseal: Kvseal) -> dict[str, str]:
    return {route: entry["proof"] for route, entry in proofs(kvseal).items()}


def alerts(kvseal: Kvseal) -> list[Any]:
    """As the audit log has them."""
    return kvseal.records("alert")
