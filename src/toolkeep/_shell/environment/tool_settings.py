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
    (r"gemrc$", formats.YAML),
    (r"cargo[^/]*/config$", formats.TOML),
    (r"(/rc|userconfig)$", formats.INI),
    (r"go/env$", formats.DOTENV),
)
_COMMENT = re.compile(rb"(?m)^[ \t]*[#;].*\n?|<!--(?s:.*?)(-->|\Z)")
# What the rules for a project's settings would let pass. A tool loses nothing that it could use.
_USER_IN_URL = re.compile(rb"""(?<=://)(?!git@)[^/\s"'<>,|]{1,4096}@""")
_CREDENTIAL = re.compile(
    rb"""(?imx) ^[^=:\n]{0,200}(auth_?ident|username)["']?[ \t]*[=:\ ].*\n?
    | ^[^\n<]{0,2000}?[-|,?&](token|password)=.*\n?
    | ^BUNDLE_(?!MIRROR__|BUILD__|LOCAL__)\w+__\w+:.*\n?
    | <httpHeaders>(?s:.*?)(</httpHeaders>|\Z)"""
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
        content = _without_the_rest(_COMMENT.sub(b"", content), secrets)
        content = content if keeps_proxy else _PROXY.sub(b"", content)
        return ToolSettings(content, tuple(_values(os.fsdecode(content), kind)))
    return None


def variable(name: str, value: str, secrets: WorkspaceSecrets) -> str | None:
    """None if it is nothing but a credential."""
    with suppress(ValueError):
        kept = secrets.without_credentials(os.fsencode(value), formats.single(name), name)
        line = _without_the_rest(b"%b=%b" % (os.fsencode(name), kept), secrets)
        return os.fsdecode(line).partition("=")[2] or None
    return None


def _without_the_rest(content: bytes, secrets: WorkspaceSecrets) -> bytes:
    def unless_sent(found: re.Match[bytes]) -> bytes:
        return found[0] if secrets.known.placeholders_in(found[0]) else b""

    return _CREDENTIAL.sub(unless_sent, _USER_IN_URL.sub(unless_sent, content))


def _values(text: str, kind: Format) -> Iterator[tuple[str, str]]:
    for piece in kind.pieces(text.removeprefix("\ufeff")) if "\0" not in text else ():
        if isinstance(piece, Value):
            yield piece.name, text.removeprefix("\ufeff")[piece.start : piece.end]
