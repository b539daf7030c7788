"""What a command's proxy needs to send secrets."""

import ssl
from collections.abc import Sequence

from ...._policy.secrets.sent import SentSecret
from .authority import authority_for
from .hosts import HostPattern
from .trust import client_context


class Sender:
    def __init__(self, secrets: Sequence[SentSecret], ca_bundle: str | None) -> None:
        self._hosts = {secret: list(map(HostPattern.parse, secret.hosts)) for secret in secrets}
        self._ca_bundle = ca_bundle
        patterns = frozenset(host for hosts in self._hosts.values() for host in hosts)
        self.authority = authority_for(patterns)

    def bound_to(self, host: str) -> list[SentSecret]:
        return [
            secret
            for secret, patterns in self._hosts.items()
            if secret.value and any(pattern.covers(host) for pattern in patterns)
        ]

    def client_context(self) -> ssl.SSLContext:
        return client_context(self._ca_bundle)
