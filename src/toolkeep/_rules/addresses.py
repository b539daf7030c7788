"""Which hosts and addresses a `Url` may reach."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from .._values.config import WebSettings
from .._values.errors import ToolError

if TYPE_CHECKING:
    import httpx

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

# IPv6 ranges whose last 32 bits are the IPv4 address that the packet really goes to.
_CARRY_IPV4 = [ipaddress.ip_network(n) for n in ("::ffff:0:0/96", "64:ff9b::/96")]
_GLOBAL_IPV6 = ipaddress.ip_network("2000::/3")
_ALSO_PRIVATE = [ipaddress.ip_network(n) for n in ("192.0.0.0/24", "2002::/16")]


def check_url(text: str, settings: WebSettings) -> "httpx.URL":
    """All that can be judged without a resolver."""
    import httpx  # slow to import, and most agents have no Url

    try:
        url = httpx.URL(text.strip())
        host = url.raw_host.decode().rstrip(".")
    except (httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"{text!r} is not a valid URL: {error}") from error
    if url.scheme not in ("http", "https") or not host:
        raise ToolError(f"can't fetch {text!r}; send a full http:// or https:// URL")
    literal = None
    with suppress(ValueError):
        literal = ipaddress.ip_address(host)
    if _listed(host, literal, settings.deny_hosts):
        raise ToolError(f"{host} is denied (setting: deny_hosts); use another source")
    if settings.allow_hosts and not _listed(host, literal, settings.allow_hosts):
        allowed = ", ".join(settings.allow_hosts)
        raise ToolError(f"{host} is not allowed (setting: allow_hosts); use one of: {allowed}")
    if literal:
        check_address(host, literal, settings)
    return url


def check_address(host: str, address: Address, settings: WebSettings) -> None:
    """Refuse an address that `host` resolved to."""
    if any(address in network for network in _CARRY_IPV4):
        address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    if _listed(host, address, settings.deny_hosts):
        raise ToolError(f"{host} is at {address}, which is denied (setting: deny_hosts)")
    public = (
        address.is_global
        and not address.is_multicast
        and (address.version == 4 or address in _GLOBAL_IPV6)
        and not any(address in network for network in _ALSO_PRIVATE)
    )
    if not public and not _listed(host, address, settings.allow_private):
        raise ToolError(
            f"{host} is at {address}, which is not a public address. "
            "Use a public URL, or ask the user to add it to the setting allow_private"
        )


def _listed(host: str, address: Address | None, entries: Iterable[str]) -> bool:
    """A name covers its subdomains; an address or a network covers addresses."""
    for entry in entries:
        try:
            if address is not None and address in ipaddress.ip_network(entry, strict=False):
                return True
        except ValueError:
            pass
        name = entry.removeprefix("*.").strip(".").lower()
        with suppress(UnicodeError):
            name = name.encode("idna").decode()
        if f".{host.rstrip('.')}".endswith(f".{name}"):
            return True
    return False
