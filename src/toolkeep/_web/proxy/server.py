"""Accepts a command's connections on a thread of its own, and tells it where to connect."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import h11

from ..._config.settings import ToolSettings
from ..._policy.addresses import as_address, is_listed
from ..loop import Loop
from .relay import serve
from .stream import Stream
from .upstream import Connection, Upstream

if TYPE_CHECKING:
    from .secrets.sender import Sender  # which needs an extra

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")

log = logging.getLogger("toolkeep")

MAX_CONNECTIONS = 128  # of one command; more wait in the listener's backlog
ACCEPT_RETRY_DELAY = 0.1


def proxy_environment(
    port: int | str, settings: ToolSettings, hosts: Sequence[str] = ()
) -> dict[str, str]:
    """Loopback means the commands' own servers, unless the user has listed the machine's.

    `port` may be a placeholder, for a listener that the sandbox has yet to make.
    """
    url = f"http://127.0.0.1:{port}"
    shell = settings.shell

    def is_allowed(host: str) -> bool:
        return is_listed(host, as_address(host), (*shell.allow_hosts, *hosts))

    direct = ",".join(host for host in _LOOPBACK if not (shell.allow_private and is_allowed(host)))
    variables = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": direct}
    upper_case = {name.upper(): value for name, value in variables.items()}
    return {**variables, **upper_case, "NODE_USE_ENV_PROXY": "1"}


class CommandProxy:
    """Serves one command or job on `listener`, which it takes over, until `close`.

    `hosts` were approved for this command, beyond `allow_hosts`. `on_connection` is called on the
    proxy's thread, before the command gets an answer; if it raises, the connection is dropped.
    """

    def __init__(
        self,
        listener: socket.socket,
        settings: ToolSettings,
        hosts: Sequence[str] = (),
        on_connection: Callable[[Connection], None] = lambda connection: None,
        sender: "Sender | None" = None,
    ) -> None:
        self._listener = listener
        self._report = on_connection
        self._sender = sender
        self._closing = asyncio.Event()
        try:
            self._upstream = Upstream(settings, hosts)
            self._loop = Loop()
        except BaseException:
            listener.close()
            raise
        listener.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="toolkeep-proxy", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Cut all connections. No descriptor or report outlasts this call."""
        try:
            self._loop.call_soon_threadsafe(self._closing.set)
        except RuntimeError:  # it is closed already
            return
        self._thread.join()

    def _run(self) -> None:
        with self._listener, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._accept_until_closed())  # the runner cancels the tasks that are left

    async def _accept_until_closed(self) -> None:
        accepting = asyncio.create_task(self._accept())
        await self._closing.wait()
        accepting.cancel()

    async def _accept(self) -> None:
        serving: set[asyncio.Task[None]] = set()
        while True:
            if len(serving) >= MAX_CONNECTIONS:
                await asyncio.wait(serving, return_when=asyncio.FIRST_COMPLETED)
            try:
                connection, _ = await self._loop.sock_accept(self._listener)
            except OSError:  # out of descriptors, or the client has gone
                await asyncio.sleep(ACCEPT_RETRY_DELAY)
                continue
            task = asyncio.create_task(self._serve(connection))
            serving.add(task)
            task.add_done_callback(serving.discard)

    async def _serve(self, connection: socket.socket) -> None:
        client = await Stream.of(connection, h11.SERVER)
        try:
            await serve(client, self._upstream, self._report, self._sender)
        except (OSError, h11.ProtocolError):  # one side has broken off
            client.reset()
        except Exception:
            log.exception("the proxy dropped a connection")
            client.reset()
        finally:
            client.close()
