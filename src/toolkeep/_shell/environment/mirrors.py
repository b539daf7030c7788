"""Tells a command's package managers which indexes the user's own are set to use.

A cache files each package under the address that it came from, so it serves only a tool that asks
for the same address. Nothing else of the user's settings is copied, and no user name or password.
"""

import configparser
import json
import os
import re
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..._core.xdg import config_home
from ..._fs.folder import Folder
from ..._fs.paths import within

# A password may hold a slash that nobody escaped. Digits before the slash are a port.
_USER_INFO = re.compile(r"://(?:[^/\s]*|[^/\s:\[]*:(?!\d+/)\S*)@")
_QUERY = re.compile(r"[?#]\S*")
_NPM_REGISTRY = re.compile(r"^\s*((?:@[\w.-]+:)?registry)\s*=\s*(\S+)", re.MULTILINE)

Lines = Iterator[str]


def copy_to(home: str, cargo_homes: list[str], visible: Sequence[str]) -> None:
    """Write them as the tools' user settings, which a project's own override.

    Commands can read the `visible` folders.
    """
    files: dict[str, Callable[[], Lines]] = {
        ".npmrc": _npm,
        ".pip/pip.conf": partial(_pip, visible),
        ".config/uv/uv.toml": _uv,
        **{f"{folder}/config.toml": _cargo for folder in cargo_homes},
    }
    with Folder.at(home) as folder:
        for name, lines in files.items():
            # Settings that can't be understood are for the user's own tool to report.
            with suppress(OSError, ValueError, AttributeError, configparser.Error):
                if text := "".join(f"{line}\n" for line in lines()):
                    with folder.create(name) as file:
                        file.write(text.encode())


def _npm() -> Lines:
    path = _variable("npm_config_userconfig") or "~/.npmrc"
    registries = dict(_NPM_REGISTRY.findall(_read(path)))
    if default := _variable("npm_config_registry"):
        registries["registry"] = default
    return (f"{key}={_address(url)}" for key, url in registries.items())


def _pip(visible: Sequence[str]) -> Lines:
    config = configparser.RawConfigParser(strict=False)
    mac = ["~/Library/Application Support/pip/pip.conf"] if sys.platform == "darwin" else []
    paths = ["~/.pip/pip.conf", f"{config_home()}/pip/pip.conf", *mac]
    for path in (*paths, *filter(None, [_variable("PIP_CONFIG_FILE")])):
        config.read_string(_read(path))
    found = {}
    for key in ("index-url", "extra-index-url", "trusted-host"):
        named = _variable(f"PIP_{key.replace('-', '_')}")
        urls = _address(named or config.get("global", key, fallback="")).split()
        if key == "extra-index-url":  # one that can't be read would fail every install
            urls = [url for url in urls if not _is_out_of_reach(url, visible)]
        if urls:
            found[key] = " ".join(urls)
    if found:
        yield "[global]"
        yield from (f"{key} = {urls}" for key, urls in found.items())


def _is_out_of_reach(url: str, visible: Sequence[str]) -> bool:
    if not url.startswith(("file:", "/")):
        return False
    path = os.path.realpath(unquote(urlsplit(url).path))
    return not any(within(path, folder) for folder in visible)


def _uv() -> Lines:
    config = tomllib.loads(_read(f"{config_home()}/uv/uv.toml"))
    indexes = config.get("index", [])
    if url := _variable("UV_DEFAULT_INDEX") or _variable("UV_INDEX_URL") or config.get("index-url"):
        others = [index for index in indexes if not index.get("default")]
        indexes = [*others, {"url": url, "default": True}]
    for index in indexes:
        yield "[[index]]"
        yield from _toml(index, ("name", "url", "default", "explicit"))


def _cargo() -> Lines:
    config = tomllib.loads(_read(f"{_variable('CARGO_HOME') or '~/.cargo'}/config.toml"))
    for table in ("source", "registries"):
        for name, entry in config.get(table, {}).items():
            yield f"[{table}.{json.dumps(name, ensure_ascii=False)}]"
            yield from _toml(entry, ("replace-with", "registry", "index"))


def _toml(table: dict[str, object], keys: tuple[str, ...]) -> Lines:
    for key in keys:
        if (value := table.get(key)) is not None:
            plain = value if isinstance(value, bool) else _address(str(value))
            yield f"{key} = {json.dumps(plain, ensure_ascii=False)}"


def _address(url: str) -> str:
    return _QUERY.sub("", _USER_INFO.sub("://", url))


def _variable(name: str) -> str | None:
    return os.environ.get(name) or os.environ.get(name.upper())


def _read(path: str) -> str:
    try:
        return Path(os.path.expanduser(path)).read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
