"""The variables that send a command's requests to the proxy."""

from collections.abc import Sequence

from ..._config.settings import ToolSettings
from ..._policy.addresses import as_address, is_listed

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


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
