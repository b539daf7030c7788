"""Safety tiers."""

from enum import StrEnum


class Tier(StrEnum):
    """How much a tool can change. Only read-only calls run beside one another."""

    READ_ONLY = "read_only"
    SIDE_EFFECTING = "side_effecting"
    PRIVILEGED = "privileged"
