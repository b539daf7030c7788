"""A secret that the proxy sends for commands."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SentSecret:
    name: str
    placeholder: str  # what commands have; ASCII, and at least as long as the value's UTF-8
    value: str = field(repr=False)
    hosts: tuple[str, ...]
