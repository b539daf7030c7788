"""Presets and settings."""

import codecs
import difflib
import ipaddress
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Strict,
    ValidationError,
    ValidationInfo,
)

from .._core.errors import ConfigError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None
_MAX_BYTES = 1 << 20


def _absolute(path: str, info: ValidationInfo) -> str:
    return os.path.abspath(os.path.join(str(info.context), os.path.expanduser(path)))


def _host_or_network(entry: str) -> str:
    try:
        network = ipaddress.ip_network(entry, strict=False)
    except ValueError:
        is_name = re.fullmatch(r"(\*?\.)?([\w-]+\.)*[\w-]*[^\W\d][\w-]*\.?", entry)
        if not is_name or re.fullmatch(r"(\d+\.){1,3}[xX.]+", entry):
            raise ValueError(
                f"{entry!r} is not a name, an address or a network; leave out scheme, port and path"
            ) from None
        return entry
    if int(ipaddress.ip_interface(entry)) != int(network.network_address):
        raise ValueError(f"{entry!r} would cover all of {network}; if you mean that, write it so")
    return entry


def _refusing(pattern: str, advice: str) -> AfterValidator:
    """An entry that could never match would quietly loosen its rule."""

    def check(entry: str) -> str:
        if re.search(pattern, entry):
            raise ValueError(f"{entry!r}: {advice}")
        return entry

    return AfterValidator(check)


Word = Annotated[str, _refusing(r"\A\s*\Z", "it can't be empty")]
Name = Annotated[Word, _refusing(r"[^\w-]", "give one plain name in each entry")]
Pattern = Annotated[
    Word,
    _refusing(
        r"\\\w|\w\\\*(?!\w)|^\s|(?<!\\)\s$", "write / between folders, and no space at the ends"
    ),
    _refusing(r"(?<!\\)\{.*,.*\}", "give each choice an entry of its own"),
]
Command = Annotated[
    Word,
    _refusing(
        r"\*|,(\s|$)|^[^'\"\\]*[|;&()]|^\S*,",
        "give one program or prefix in each entry, without wildcards or operators",
    ),
]
Host = Annotated[Word, AfterValidator(_host_or_network)]
FullPath = Annotated[
    Word,
    BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path),
    AfterValidator(_absolute),
]
Switch = Annotated[bool, Strict()]
Bytes = Annotated[int, Field(gt=0, strict=True)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class FileSettings(_Table):
    hide: tuple[Pattern, ...] = ()
    protect: tuple[Pattern, ...] = ()
    max_edit_bytes: Bytes = 10 << 20


class ShellSettings(_Table):
    allow: tuple[Command, ...] = ()
    ask: tuple[Command, ...] = ()
    deny: tuple[Command, ...] = ()
    replace_defaults: Switch = False
    allow_operators: Switch | None = None  # the preset decides
    timeout: Seconds = 60
    sandbox: Literal["full", "basic", "off"] = "full"
    network: Switch = False
    git_write: Switch = False
    readable: tuple[FullPath, ...] = ()
    writable: tuple[FullPath, ...] = ()
    env: tuple[Name, ...] = ()
    wrapper: tuple[str, ...] = ()


class WebSettings(_Table):
    allow_hosts: tuple[Host, ...] = ()
    deny_hosts: tuple[Host, ...] = ()
    allow_private: tuple[Host, ...] = ()
    max_redirects: int = Field(default=10, ge=0, strict=True)
    max_request_bytes: Bytes = 1 << 20
    max_response_bytes: Bytes = 1 << 20
    timeout: Seconds = 30
    proxy: str | None = Field(default=None, pattern=r"^https?://\S+$", repr=False)
    ca_bundle: FullPath | None = None


class MemorySettings(_Table):
    path: FullPath
    embedder: Word | None = None  # a model's name, or its folder


class ToolSettings(_Table):
    max_output_bytes: Bytes = 128 << 10
    mask_output: Switch = False
    ask: tuple[Name, ...] = ()
    files: FileSettings = Field(default_factory=FileSettings)
    shell: ShellSettings = Field(default_factory=ShellSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    memory: MemorySettings | None = None


class AgentSettings(_Table):
    tools: tuple[Name, ...]


class Settings(_Table):
    preset: Literal["read-only", "strict", "coding"] = "strict"
    tools: ToolSettings = Field(default_factory=ToolSettings)
    agents: dict[str, AgentSettings] = {}


def load_settings(config: ConfigSource, preset: str | None) -> tuple[Settings, Path | None]:
    """The settings, and the file they came from."""
    file = None
    if config is None or isinstance(config, Mapping):
        table = dict(config or {})
    else:
        try:
            file = Path(config).expanduser().absolute()
            with file.open("rb") as stream:
                data = stream.read(_MAX_BYTES + 1)
            if len(data) > _MAX_BYTES:
                raise ValueError(f"it is over {_MAX_BYTES} bytes")
            is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # PowerShell's
            table = tomllib.loads(data.decode("utf-16" if is_wide else "utf-8-sig"))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ConfigError(f"can't read the config file {config}: {error}") from error
    if preset is not None:
        table["preset"] = preset
    try:
        return Settings.model_validate(table, context=file.parent if file else ""), file
    except ValidationError as error:
        raise invalid(file, *map(_describe, error.errors())) from None


def invalid(file: Path | None, *problems: str) -> ConfigError:
    return ConfigError(f"invalid settings in {file or 'config'}: {'; '.join(problems)}")


def nearest(word: object, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A hint to end a message with, or nothing."""
    spellings = {name.lower().replace("-", "_"): name for name in known}
    close = difflib.get_close_matches(
        f"{word!s:.200}".lower().replace("-", "_"), spellings, 1, cutoff
    )
    return f" (did you mean {spellings[close[0]]}?)" if close else ""


def _keys(table: type[_Table], above: str = "") -> Iterator[str]:
    for name, field in table.model_fields.items():
        yield above + name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, _Table):
                yield from _keys(kind, f"{above}{name}{'.NAME' * (kind is AgentSettings)}.")


def _describe(error: Mapping[str, Any]) -> str:
    *above, last = map(str, error["loc"])
    place, kind = ".".join([*above, last]), error["type"]
    if kind == "extra_forbidden":
        table = "agents.NAME" if above[:1] == ["agents"] else ".".join(above)
        keys = [key.rpartition(".") for key in _keys(Settings)]
        here = [name for parent, _, name in keys if parent == table]
        elsewhere = [f"{parent}.{name}".lstrip(".") for parent, _, name in keys if name == last]
        hint = nearest(last, here, 0.8) or nearest(place, elsewhere, 0) or nearest(last, here, 0.5)
        return f"unknown key {place}{hint}; known here: {', '.join(here)}"
    message = error["msg"].removeprefix("Value error, ").replace("tuple", "list")
    if kind in ("model_type", "dict_type"):
        message = "Input should be a table"
    elif kind == "string_pattern_mismatch":  # the proxy's, whose value may hold a password
        message = "Input should be an http:// or https:// URL"
    elif kind == "literal_error":
        message += nearest(error["input"], re.findall("'(.*?)'", message))
    return f"{place}: {message}"
