"""Which hosts and addresses a `Url`, or a command through the proxy, may reach."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from .._config.settings import WebSettings
from .._core.errors import ToolError

if TYPE_CHECKING:
    import httpx

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

# IPv6 ranges whose last 32 bits are the IPv4 address that the packet really goes to.
_CARRY_IPV4 = [ipaddress.ip_network(n) for n in ("::ffff:0:0/96", "64:ff9b::/96")]
_GLOBAL_IPV6 = ipaddress.ip_network("2000::/3")
# What some Python versions take for global: reserved ranges, tunnels, and Azure's host agent.
_ALSO_PRIVATE = [
    ipaddress.ip_network(n)
    for n in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2002::/16", "3fff::/20")
]
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*(?!(\d+|0x[0-9a-f]*)\.?$)[a-z0-9_-]{1,63}\.?")
_INSIDE_NAME = re.compile(r"[^.]*|.*\.(internal|local|localdomain|home|home\.arpa|lan|corp)")


class NotPublic(ToolError):
    """A host that the setting `allow_private` would have to list."""

    def __init__(self, reason: str) -> None:
        advice = "Use a public URL, or ask the user to add it to the setting allow_private"
        super().__init__(f"{reason}. {advice}")
        self.reason = reason


def parse_url(text: str) -> "httpx.URL":
    """An http(s) URL, with an address in its usual spelling. Errors don't repeat the text."""
    import httpx  # slow to import, and most agents have no Url

    try:
        url = httpx.URL(text.strip())
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("only http and https can be fetched")
        if url.port is not None and not 0 < url.port < 65536:
            raise ValueError("a port is from 1 to 65535")
        host = host_of(url)
        if (":" in host and "%" not in host) or _NAME.fullmatch(url.raw_host.decode()):
            return url
        with suppress(OSError):  # resolvers read 2130706433 and 0x7f.1 as addresses
            return url.copy_with(host=socket.inet_ntoa(socket.inet_aton(host)))
        raise ValueError("its host is neither a name nor an address")
    except (httpx.InvalidURL, ValueError) as error:
        why = str(error).partition(":")[0][:100]
        raise ToolError(f"not a valid URL ({why}); send a full http:// or https:// URL") from None


def parse_host(text: str) -> str:
    """The one host that a name, an address, `host:port` or a URL names."""
    url = text = text.strip()
    if "://" not in text:
        url = f"http://[{text}]" if ":" in text and as_address(text) else f"http://{text}"
    is_network = "/" in text and _network(text)
    with suppress(ToolError):
        if not is_network and "@" not in text:  # `a.test@b.test` would mislead an approver
            return host_of(parse_url(url))
    raise ToolError(f"{text[:100]!r} is not one host; give a name such as index.example.com")


def host_of(url: "httpx.URL") -> str:
    return url.raw_host.decode().lower().removesuffix(".")


def as_address(host: str) -> Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def check_url(text: str, settings: WebSettings) -> "httpx.URL":
    """All that can be judged without a resolver."""
    url = parse_url(text)
    host = host_of(url)
    literal = as_address(host)
    if is_listed(host, literal, settings.deny_hosts):
        raise ToolError(f"{host} is denied (setting: deny_hosts); use another source")
    if settings.allow_hosts and not is_listed(host, literal, settings.allow_hosts):
        allowed = ", ".join(settings.allow_hosts)
        raise ToolError(f"{host} is not allowed (setting: allow_hosts); use one of: {allowed}")
    if literal:
        check_address(host, literal, settings)
    elif f".{host}".endswith(".localhost"):  # loopback by definition, whatever a resolver says
        check_address(host, ipaddress.ip_address("127.0.0.1"), settings)
    return url


def check_address(host: str, address: Address, settings: WebSettings) -> None:
    """Refuse an address that `host` resolved to."""
    real = _unwrapped(address)
    subject = host if host == str(real) else f"{host}, at {real},"
    if is_listed(host, address, settings.deny_hosts):
        raise ToolError(f"{subject} is denied (setting: deny_hosts); use another source")
    public = (
        real.is_global
        and not real.is_multicast
        and (real.version == 4 or real in _GLOBAL_IPV6)
        and not any(real in network for network in _ALSO_PRIVATE)
    )
    if not public and not is_listed(host, address, settings.allow_private):
        raise NotPublic(f"{subject} is not a public address")


def check_unresolved(host: str, settings: WebSettings) -> None:
    """Refuse a name that only a proxy could resolve, if its form says that it is not public."""
    if _INSIDE_NAME.fullmatch(host) and not is_listed(host, None, settings.allow_private):
        raise NotPublic(f"{host} is a name on a private network")


def _unwrapped(address: Address) -> Address:
    if any(address in network for network in _CARRY_IPV4):
        return ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    return address


def is_listed(host: str, address: Address | None, entries: Iterable[str]) -> bool:
    """A name covers its subdomains; an address or a network covers addresses."""
    addresses = (address, _unwrapped(address)) if address else ()
    for entry in entries:
        if network := _network(entry):
            if any(each in network for each in addresses):
                return True
        elif f".{host}".endswith(f".{_name(entry)}"):
            return True
    return False


def _network(entry: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    with suppress(ValueError):
        return ipaddress.ip_network(entry, strict=False)
    return None


def _name(entry: str) -> str:
    import httpx  # which must spell an international name here as it does in a URL

    name = entry.removeprefix("*.").strip(".")
    with suppress(httpx.InvalidURL, ValueError):
        return host_of(httpx.URL(host=name))
    return name
