"""Presets and settings."""

import ipaddress
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo

from .errors import ConfigError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None


def _absolute(path: str, info: ValidationInfo) -> str:
    return os.path.abspath(os.path.join(str(info.context), os.path.expanduser(path)))


def _host_or_network(entry: str) -> str:
    if "/" in entry:
        ipaddress.ip_network(entry, strict=False)
    return entry


Words = tuple[Annotated[str, Field(pattern=r"\S")], ...]
FullPath = Annotated[str, Field(min_length=1), AfterValidator(_absolute)]
Folders = tuple[FullPath, ...]
Hosts = tuple[Annotated[str, Field(min_length=1), AfterValidator(_host_or_network)], ...]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class FileSettings(_Table):
    hide: Words = ()
    protect: Words = ()
    max_edit_bytes: int = Field(default=10 * 1024 * 1024, gt=0)


class ShellSettings(_Table):
    allow: Words = ()
    ask: Words = ()
    deny: Words = ()
    replace_defaults: bool = False
    allow_operators: bool | None = None  # the preset decides
    timeout: float = Field(default=60, gt=0, allow_inf_nan=False)
    sandbox: Literal["full", "basic", "off"] = "full"
    network: bool = False
    git_write: bool = False
    readable: Folders = ()
    writable: Folders = ()
    env: Words = ()
    wrapper: tuple[str, ...] = ()


class WebSettings(_Table):
    allow_hosts: Hosts = ()
    deny_hosts: Hosts = ()
    allow_private: Hosts = ()
    max_redirects: int = Field(default=10, ge=0)
    max_request_bytes: int = Field(default=1 << 20, gt=0)
    max_response_bytes: int = Field(default=1 << 20, gt=0)
    timeout: float = Field(default=30, gt=0, allow_inf_nan=False)
    proxy: str | None = Field(default=None, pattern=r"^https?://\S+$", repr=False)
    ca_bundle: FullPath | None = None


class MemorySettings(_Table):
    path: FullPath
    embedder: str | None = Field(default=None, min_length=1)  # a model's name, or its folder


class ToolSettings(_Table):
    max_output_bytes: int = Field(default=128 * 1024, gt=0)
    ask: Words = ()
    files: FileSettings = FileSettings()
    shell: ShellSettings = ShellSettings()
    web: WebSettings = WebSettings()
    memory: MemorySettings | None = None


class AgentSettings(_Table):
    tools: Words


class Settings(_Table):
    preset: Literal["read-only", "strict", "coding"] = "strict"
    tools: ToolSettings = ToolSettings()
    agents: dict[str, AgentSettings] = {}


def load_settings(config: ConfigSource, preset: str | None) -> tuple[Settings, Path | None]:
    """The settings, and the file they came from."""
    file = None
    if config is None or isinstance(config, Mapping):
        table = dict(config or {})
    else:
        try:
            file = Path(config).expanduser().absolute()
            table = tomllib.loads(file.read_text("utf-8-sig"))
        except (OSError, ValueError, TypeError) as error:
            raise ConfigError(f"can't read the config file {config}: {error}") from error
    if preset is not None:
        table["preset"] = preset
    try:
        return Settings.model_validate(table, context=file.parent if file else ""), file
    except ValidationError as error:
        problems = "; ".join(map(_describe, error.errors()))
        raise ConfigError(f"invalid settings in {file or 'config'}: {problems}") from None


def _describe(error: Mapping[str, Any]) -> str:
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        table: Any = Settings
        for key in error["loc"][:-1]:
            known = table.model_fields.get(key) if table is not AgentSettings else None
            table = known.annotation if known and key != "agents" else AgentSettings
        return f"unknown key {place} (known here: {', '.join(table.model_fields)})"
    return f"{place}: {error['msg'].replace('tuple', 'list')}"
