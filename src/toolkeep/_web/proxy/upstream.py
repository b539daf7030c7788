"""Judges the host that a command asks for, and connects to it."""

import asyncio
import copy
import os
import resource
import ssl
import threading
import urllib.request
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from typing import Literal

import h11

from ..._config.settings import ToolSettings, WebSettings
from ..._core.errors import ConfigError
from ..._policy.addresses import NotPublic, as_address, host_of, is_listed, parse_host
from ..credentials import basic, secrets_in
from ..route import HostNotFound, checked_addresses, dial, proxy_of, resolve, trust
from .stream import Stream

CONNECT_TIMEOUT = 30.0


def _connections_that_fit() -> int:
    """Each takes two descriptors, and half of all descriptors are left to the application."""
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 4096 if descriptors == resource.RLIM_INFINITY else min(descriptors // 4, 4096)


_free_connections = threading.Semaphore(_connections_that_fit())  # of the whole process


@dataclass(frozen=True)
class Connection:
    """What became of one request for a host."""

    host: str
    port: int
    outcome: Literal["connected", "refused", "failed"]
    address: str | None = None  # the one dialled; a company proxy chooses its own
    setting: Literal["allow_hosts", "allow_private"] | None = None  # the one that refused
    reason: str = ""


class NotConnected(Exception):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection


class Upstream:
    """The way out for one command: straight to a checked address, or through a company proxy."""

    def __init__(self, settings: ToolSettings, hosts: Sequence[str]) -> None:
        shell = settings.shell
        self._allow_hosts = shell.allow_hosts
        self._approved = frozenset(map(parse_host, hosts))
        self._ca_bundle = settings.web.ca_bundle
        self._use(WebSettings(allow_private=shell.allow_private, proxy=shell.proxy))

    def for_host(self, host: str) -> "Upstream":
        """Without the setting, a company proxy is the one that the user's own tools would take."""
        proxies = urllib.request.getproxies_environment()
        named = proxies.get("https") or proxies.get("http") or proxies.get("all") or ""
        is_direct = host == "localhost" or ((address := as_address(host)) and address.is_loopback)
        if self.proxy or is_direct or not named.startswith(("http://", "https://")):
            return self
        if urllib.request.proxy_bypass(host):
            return self
        other = copy.copy(self)
        other._use(self._rules.model_copy(update={"proxy": named}))
        return other

    def _use(self, rules: WebSettings) -> None:
        self._rules, self.proxy = rules, proxy_of(rules)
        self.secrets = secrets_in(self.proxy) if self.proxy else []

    @property
    def proxy_headers(self) -> list[tuple[bytes, bytes]]:
        if not (self.proxy and self.proxy.userinfo):
            return []
        return [(b"Proxy-Authorization", f"Basic {basic(self.proxy)}".encode())]

    @asynccontextmanager
    async def opened(
        self, host: str, port: int, *, tunnel: bool
    ) -> AsyncIterator[tuple[Stream, Connection]]:
        """Raises `NotConnected`. A name that is not allowed is not even looked up."""
        if host not in self._approved and not is_listed(host, as_address(host), self._allow_hosts):
            reason = f"{host} is not an allowed host"
            raise NotConnected(Connection(host, port, "refused", None, "allow_hosts", reason))
        if not _free_connections.acquire(blocking=False):
            reason = f"{host} was not dialled, since too many connections are open"
            raise NotConnected(Connection(host, port, "failed", reason=reason))
        try:
            stream, connection = await self._open(host, port, tunnel)
            with closing(stream):
                yield stream, connection
        finally:
            _free_connections.release()

    async def _open(self, host: str, port: int, tunnel: bool) -> tuple[Stream, Connection]:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                stream, address = await self._connect(host, port, tunnel)
        except NotPublic as error:
            refused = Connection(host, port, "refused", None, "allow_private", error.reason)
            raise NotConnected(refused) from None
        except (HostNotFound, ConfigError, OSError, h11.ProtocolError) as error:
            way = " through the company proxy" if self.proxy else ""
            reason = f"{host} can't be reached on port {port}{way}: {cause_of(error)}"
            raise NotConnected(Connection(host, port, "failed", reason=reason)) from None
        return stream, Connection(host, port, "connected", address)

    async def _connect(self, host: str, port: int, tunnel: bool) -> tuple[Stream, str | None]:
        addresses = await checked_addresses(host, self._rules)
        if not self.proxy:
            connection = await dial(addresses, port)
            stream = await Stream.of(connection, h11.CLIENT)
            return stream, stream.peer_address
        name, is_secure = host_of(self.proxy), self.proxy.scheme == "https"
        tls = (trust(self._ca_bundle), name) if is_secure else None
        connection = await dial(await resolve(name), self.proxy.port or (443 if is_secure else 80))
        stream = await Stream.of(connection, h11.CLIENT, tls)
        try:
            if tunnel:
                await self._ask_for_tunnel(stream, host, port)
        except BaseException:
            stream.close()
            raise
        return stream, None

    async def _ask_for_tunnel(self, proxy: Stream, host: str, port: int) -> None:
        target = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode()
        headers = [(b"Host", target), *self.proxy_headers]
        request = h11.Request(method="CONNECT", target=target, headers=headers)
        await proxy.send(request, h11.EndOfMessage())
        answer = await proxy.receive()
        if not isinstance(answer, h11.Response):
            raise ConnectionError("it gave no answer")
        if not 200 <= answer.status_code < 300:
            raise ConnectionError(f"it answered {answer.status_code}")


def cause_of(error: Exception) -> str:
    """Nothing that a company proxy has said, which may repeat its password."""
    match error:
        case HostNotFound():
            return "its name was not found"
        case TimeoutError():
            return "it timed out"
        case h11.ProtocolError():
            return "no valid answer came"
        case ssl.SSLError():
            return f"TLS failed ({getattr(error, 'verify_message', error.reason)})"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
    return str(error)
