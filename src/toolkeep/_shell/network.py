"""One command's way out through the proxy, and what the model is told of it."""

import hashlib
import os
import socket
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from .._config.settings import ToolSettings
from .._core.errors import ConfigError
from .._core.versions import install_command
from .._fs.folder import Folder
from .._policy.secrets.placeholders import SentSecret
from .._sandbox.backends.base import Feature
from .._sandbox.launcher.init import PROXY_PORT
from .._sandbox.spec import SandboxSpec
from .request import CommandRequest

if TYPE_CHECKING:
    from .._web.proxy import CommandProxy, Connection
    from .._web.proxy.secrets.sender import Sender

MAX_NOTES = 5


def check_sending(settings: ToolSettings) -> None:
    """Show at set-up what would keep the secrets under `send` from being sent."""
    if not settings.secrets.send:
        return
    from .._web.proxy.secrets.hosts import check_hosts

    if settings.shell.network:
        raise ConfigError(
            "tools.secrets.send needs the commands' proxy, and with tools.shell.network = true "
            "there is none; list the hosts in tools.shell.allow_hosts instead"
        )
    check_hosts(settings)
    if not find_spec("cryptography"):
        raise ConfigError(
            f"tools.secrets.send needs the extra `secrets`; run: {install_command('secrets')}"
        )


def uses_proxy(settings: ToolSettings, request: CommandRequest) -> bool:
    shell, is_confined = settings.shell, request.confinement.has(Feature.CONFINEMENT)
    if shell.network:
        return False
    # With no host listed, the proxy's refusals tell the model which to ask for.
    return bool(shell.allow_hosts or (request.can_ask_for_hosts and is_confined))


class CommandNetwork:
    def __init__(self, settings: ToolSettings, request: CommandRequest) -> None:
        self._settings = settings
        self._request = request
        self._sender: Sender | None = None
        self._proxy: CommandProxy | None = None
        self._lock = threading.Lock()
        self._problems: dict[str, str] = {}  # a note for each host

    def prepare(self, spec: SandboxSpec, sent: Sequence[SentSecret]) -> None:
        """Point the command at the proxy. Its own variables must be in `spec` by now."""
        self._add_variables(spec.environment)
        if sent:
            self._add_authority(spec, sent)

    def serve(self, listener: socket.socket) -> None:
        from .._web.proxy import CommandProxy

        hosts = self._request.hosts
        self._proxy = CommandProxy(listener, self._settings, hosts, self._record, self._sender)

    def take_notes(self) -> list[str]:
        with self._lock:
            notes, self._problems = list(self._problems.values()), {}
        if len(notes) > MAX_NOTES:
            notes[MAX_NOTES:] = ["network: more hosts could not be reached"]
        return notes

    def close(self) -> None:
        if self._proxy:
            self._proxy.close()
            self._proxy = None

    def _add_authority(self, spec: SandboxSpec, sent: Sequence[SentSecret]) -> None:
        from .._web.proxy.secrets.sender import Sender
        from .._web.proxy.secrets.trust import BUNDLE_VARIABLES, bundle

        self._sender = Sender(sent, self._settings.web.ca_bundle)
        content = bundle(self._sender.authority.certificate, spec)
        # Named for its content, since a job may still be using an earlier one.
        name = f"authorities-{hashlib.sha256(content).hexdigest()[:12]}.crt"
        if not os.path.exists(f"{spec.scratch}/settings/{name}"):
            with Folder.at(f"{spec.scratch}/settings") as folder:
                folder.write(name, content)
        spec.environment |= dict.fromkeys(BUNDLE_VARIABLES, f"{spec.view.settings}/{name}")

    def _add_variables(self, environment: dict[str, str]) -> None:
        from .._web.proxy import proxy_environment

        variables = proxy_environment(PROXY_PORT, self._settings, self._request.hosts)
        environment |= variables
        # Yarn 2 and later ignore those.
        environment |= dict.fromkeys(
            ["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"], variables["http_proxy"]
        )
        # The JVM ignores those variables. JAVA_TOOL_OPTIONS would make every `java` print a line.
        direct = variables["no_proxy"].replace(",", "|")
        options = [
            f"-Dhttp.nonProxyHosts={direct}",
            "-Daether.connector.http.useSystemProperties=true",
        ]
        for scheme in ("http", "https"):
            options += [f"-D{scheme}.proxyHost=127.0.0.1", f"-D{scheme}.proxyPort={PROXY_PORT}"]
        for name in ("MAVEN_OPTS", "GRADLE_OPTS"):
            environment[name] = " ".join([environment.get(name, ""), *options]).strip()

    def _record(self, connection: "Connection") -> None:
        self._request.report_connection(connection)
        with self._lock:
            if connection.outcome != "connected" and len(self._problems) <= MAX_NOTES:
                note = f"network: {connection.reason:.300}{self._advice(connection)}"
                self._problems[connection.host] = note

    def _advice(self, connection: "Connection") -> str:
        if connection.setting is None:
            return ""
        can_ask = connection.setting == "allow_hosts" and self._request.can_ask_for_hosts
        remedy = "to ask for it, send it in hosts" if can_ask else "do without it, or ask the user"
        return f" (setting: {connection.setting}); {remedy}"
