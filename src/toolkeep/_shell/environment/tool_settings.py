"""The user's settings for their tools, as commands get them: without credentials or proxies."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..._policy.secrets import formats, kinds
from ..._policy.secrets.formats import Format, Value
from ..._policy.secrets.settings_file import MAX_BYTES
from ..hidden.secrets import WorkspaceSecrets

_FORMATS = (
    (r"(condarc|mambarc|gemrc)$", formats.YAML),
    (r"cargo[^/]*/config$", formats.TOML),
    (r"(npmrc|/rc|userconfig)$", formats.INI),
    (r"go/env$", formats.DOTENV),
)
# Commands reach nothing but our proxy, which passes their requests on.
_PROXY = re.compile(
    rb"""(?imx) ^[ \t]*(systemProp\.)?(https?[-._]?)?proxy(Host|Port)?[ \t]*[=:\ ].*\n?
    | ^proxy_servers:.*\n([ \t].*\n?)* | <proxies>(?s:.*?)</proxies>"""
)


@dataclass(frozen=True)
class ToolSettings:
    content: bytes
    values: tuple[tuple[str, str], ...]  # each with its name


def read(path: str, secrets: WorkspaceSecrets, *, keeps_proxy: bool) -> ToolSettings | None:
    """None if there is no such file, or if it can't be understood."""
    with suppress(OSError, ValueError), open(path, "rb") as file:
        named = (kind for pattern, kind in _FORMATS if re.search(pattern, path))
        kind = next(named, None) or kinds.format_by_name(path) or formats.WORDS
        content = secrets.without_credentials(file.read(MAX_BYTES + 1), kind, path)
        content = content if keeps_proxy else _PROXY.sub(b"", content)
        return ToolSettings(content, tuple(_values(os.fsdecode(content), kind)))
    return None


def _values(text: str, kind: Format) -> Iterator[tuple[str, str]]:
    for piece in kind.pieces(text.removeprefix("\ufeff")) if "\0" not in text else ():
        if isinstance(piece, Value):
            yield piece.name, text.removeprefix("\ufeff")[piece.start : piece.end]
