"""What a policy answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .errors import ConfigError

_VERDICTS = ("allow", "ask", "deny")


@dataclass(frozen=True)
class Decision:
    """A verdict on one call. The model reads why it is denied, an approver why it is asked."""

    verdict: Literal["allow", "ask", "deny"]
    reason: str = ""

    def __post_init__(self) -> None:
        if self.verdict not in _VERDICTS:
            raise ConfigError(f"a verdict is 'allow', 'ask' or 'deny', not {self.verdict!r}")

    def __bool__(self) -> bool:
        raise TypeError("a Decision is neither true nor false; compare its verdict with 'allow'")


ALLOW = Decision("allow")


def strictest(decisions: Iterable[Decision]) -> Decision:
    """The first denial, or else one question that carries every reason to ask."""
    reasons: dict[str, None] = {}
    for decision in decisions:
        if decision.verdict == "deny":
            return decision
        if decision.verdict == "ask":
            reasons[decision.reason] = None
    return Decision("ask", "; ".join(reasons)) if reasons else ALLOW
