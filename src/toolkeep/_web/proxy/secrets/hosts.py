"""Which hosts an entry under `send` means. Unlike in `allow_hosts`, a name means itself alone."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from ...._config.settings import ToolSettings
from ...._core.errors import ConfigError, ToolError
from ...._policy.addresses import as_address, is_listed, parse_host

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True)
class HostPattern:
    target: str | Network
    subdomains: bool = False  # those of the name, and not the name itself

    @classmethod
    def parse(cls, entry: str) -> Self:
        with suppress(ValueError):
            return cls(ipaddress.ip_network(entry))
        name = entry.removeprefix("*").removeprefix(".")
        return cls(parse_host(name), subdomains=name != entry)

    def covers(self, host: str) -> bool:
        if not isinstance(self.target, str):
            address = as_address(host)
            return address is not None and address in self.target
        return host.endswith(f".{self.target}") if self.subdomains else host == self.target

    def is_within(self, entry: str) -> bool:
        """Whether an entry of `allow_hosts` allows all that this covers."""
        if isinstance(self.target, str):
            return is_listed(self.target, None, [entry])
        ends = (self.target[0], self.target[-1])
        return all(is_listed(str(address), address, [entry]) for address in ends)


def check_hosts(settings: ToolSettings) -> None:
    for name, entries in settings.secrets.send.items():
        for entry in entries:
            try:
                pattern = HostPattern.parse(entry)
            except ToolError as error:
                raise ConfigError(f"tools.secrets.send.{name}: {error}") from None
            if not any(map(pattern.is_within, settings.shell.allow_hosts)):
                raise ConfigError(
                    f"tools.secrets.send.{name} lists {entry}, which commands can't reach; "
                    "add it to tools.shell.allow_hosts"
                )
