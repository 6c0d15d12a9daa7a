"""A queue's effective policy, for when the broker does not report it. Pure.

It is part of the statistics, so it is missing for a few seconds after a declaration or a restart, and always where
statistics are disabled. Yet it may hold a dead-letter route, or a limit that makes reading or sending harmful.
"""

import re
from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]
_APPLY_TO = {"classic": "classic_queues", "quorum": "quorum_queues", "stream": "streams"}


def effective_policy(queue: Json, policies: Sequence[Json], operator_policies: Sequence[Json]) -> Json | None:
    """None where it cannot be told for certain."""
    own, imposed = _winner(queue, policies), _winner(queue, operator_policies)
    if own is None or imposed is None:
        return None
    limits = [
        name for name in own.keys() & imposed.keys() if isinstance(own[name], int) and isinstance(imposed[name], int)
    ]
    return own | imposed | {name: min(own[name], imposed[name]) for name in limits}


def _winner(queue: Json, policies: Sequence[Json]) -> Json | None:
    kinds = ("all", "queues", _APPLY_TO.get(queue.get("type", "classic")))
    try:
        matching = [
            policy
            for policy in policies
            if policy["vhost"] == queue["vhost"]
            and policy["apply-to"] in kinds
            and re.search(policy["pattern"], queue["name"])
        ]
    except re.error:  # Erlang's dialect has more than Python's
        return None
    highest = max((policy["priority"] for policy in matching), default=None)
    winners = [policy["definition"] for policy in matching if policy["priority"] == highest] or [{}]
    return winners[0] if len(winners) == 1 else None
