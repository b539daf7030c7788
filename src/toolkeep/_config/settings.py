"""The settings, the values that each can have, and how two sets of them combine."""

import ipaddress
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    Strict,
    ValidationInfo,
    model_validator,
)

from .._core.errors import ConfigError
from .presets import DEFAULT_PRESET, PRESETS, Preset

MAX_PROCESSES = 2048
MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")

Switch = Annotated[bool, Strict()]
Bytes = Annotated[int, Field(gt=0, strict=True)]
Count = Annotated[int, Field(gt=0, strict=True)]
Proxy = Annotated[str | None, Field(pattern=r"^https?://[^\s\x00]+$", repr=False)]

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]

_ADDED_UP = {"files": ("hide", "protect"), "web": ("deny_hosts",)}
_MUST_AGREE = {
    "files": ("hide_defaults",),
    "shell": (
        *("sandbox", "network", "git_write", "readable", "writable", "env", "wrapper"),
        *("project_env", "allow_hosts", "allow_private", "max_memory_bytes", "max_processes"),
        "host_ports",
    ),
    "web": ("allow_hosts", "allow_private"),
    "secrets": ("reveal", "send"),
}


def default_max_memory() -> int:
    """A share of what the machine, or its cgroup, gives."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _cgroup_limits("memory", "memory.max", "memory.limit_in_bytes")
    return _share(min([machine, *limits]))


def default_max_processes() -> int:
    return min([MAX_PROCESSES, *map(_share, _cgroup_limits("pids", "pids.max"))])


def _share(total: int) -> int:
    """The rest is for the host, which must outlive a command that takes all it can."""
    return max(1, total * 3 // 4)


def _cgroup_limits(controller: str, *names: str) -> Iterator[int]:
    for folder in _cgroup_folders(controller):
        for name in names:
            with suppress(OSError, ValueError):  # the file is missing, or says "max"
                yield int((folder / name).read_text())


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it. A container may see only the top one."""
    with suppress(OSError):
        for line in os.fsdecode(MEMBERSHIP.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2, or 1
                own = PurePosixPath(path.lstrip("/"))
                yield from (CGROUPS / controllers / group for group in (own, *own.parents))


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


def _git_write(value: object) -> object:
    if not (isinstance(value, bool) or value == "safe"):
        raise ValueError('Input should be true, false or "safe"')
    return value


def _variables(value: object) -> object:
    if not isinstance(value, Mapping | list | tuple):
        raise ValueError("Input should be a list of names, or a table of values")
    for name in value:
        if not (isinstance(name, str) and re.fullmatch(r"[\w-]+", name)):
            raise ValueError(f"{name!r}: give one plain name in each entry")
    if not isinstance(value, Mapping):
        return tuple(value)
    for name, text in value.items():
        if not isinstance(text, str | int | float) or "\0" in str(text):
            raise ValueError(f"the value of {name} should be a text")
    return {
        name: json.dumps(text) if isinstance(text, bool) else str(text)
        for name, text in value.items()
    }


def _table_or_switch(value: object) -> object:
    if isinstance(value, bool):
        return {} if value else None
    return value


def _refusing(pattern: str, advice: str) -> AfterValidator:
    """An entry that could never match would quietly loosen its rule."""

    def check(entry: str) -> str:
        if re.search(pattern, entry):
            raise ValueError(f"{entry!r}: {advice}")
        return entry

    return AfterValidator(check)


Text = Annotated[str, _refusing(r"\0", "it can't have a NUL character")]
Word = Annotated[Text, _refusing(r"\A\s*\Z", "it can't be empty")]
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
GitWrite = Annotated[bool | Literal["safe"], PlainValidator(_git_write)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class FileSettings(Table):
    hide: tuple[Pattern, ...] = ()
    protect: tuple[Pattern, ...] = ()
    max_edit_bytes: Bytes = 10 << 20
    check_stale: Switch = True
    hide_defaults: Literal["all", "private"] = "private"


class ShellSettings(Table):
    allow: tuple[Command, ...] = ()
    ask: tuple[Command, ...] = ()
    deny: tuple[Command, ...] = ()
    replace_defaults: Switch = False
    allow_operators: Switch | None = None  # the preset decides
    timeout: Seconds = 60
    sandbox: Literal["full", "guarded", "off"] = "guarded"
    network: Switch = False
    git_write: GitWrite = False
    readable: tuple[FullPath, ...] = ()
    writable: tuple[FullPath, ...] = ()
    env: Annotated[tuple[str, ...] | dict[str, str], BeforeValidator(_variables)] = ()
    host_ports: tuple[Annotated[int, Field(gt=0, lt=65536, strict=True)], ...] = ()
    wrapper: tuple[Text, ...] = ()
    max_timeout: Seconds | None = None  # the same as `timeout`
    background: Switch = False
    project_env: Switch = True
    allow_hosts: tuple[Host, ...] = ()
    allow_private: tuple[Host, ...] = ()
    proxy: Proxy = None
    max_memory_bytes: Bytes | None = Field(default_factory=default_max_memory)
    max_processes: Count | None = Field(default_factory=default_max_processes)

    @property
    def longest_timeout(self) -> float:
        """The most that a model can ask for."""
        return self.max_timeout or self.timeout

    def variables(self) -> dict[str, str]:
        """Those of `env`, as they are now."""
        if isinstance(self.env, dict):
            return self.env
        return {name: os.environ[name] for name in self.env if name in os.environ}

    def passed_values(self) -> list[str]:
        """What is passed through from the host counts as a credential."""
        return [] if isinstance(self.env, dict) else list(self.variables().values())

    @model_validator(mode="after")
    def _timeouts_agree(self) -> Self:
        if self.timeout > self.longest_timeout:
            raise ValueError(f"timeout ({self.timeout:g}) can't be above max_timeout")
        return self


class WebSettings(Table):
    allow_hosts: tuple[Host, ...] = ()
    deny_hosts: tuple[Host, ...] = ()
    allow_private: tuple[Host, ...] = ()
    max_redirects: int = Field(default=10, ge=0, strict=True)
    max_request_bytes: Bytes = 1 << 20
    max_response_bytes: Bytes = 1 << 20
    timeout: Seconds = 30
    proxy: Proxy = None
    ca_bundle: FullPath | None = None


class MemorySettings(Table):
    path: FullPath
    embedder: Word | None = None  # a model's name, or its folder
    language: Word = "english"  # the keyword stemmer of a new store


class UndoSettings(Table):
    path: FullPath | None = None  # in the user's state folder
    max_bytes: Bytes = 4 << 30


class SecretSettings(Table):
    """A name is a key in a hidden file, or a variable of the host."""

    reveal: tuple[Word, ...] = ()
    send: dict[Word, Annotated[tuple[Host, ...], Field(min_length=1)]] = {}

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if both := self.send.keys() & self.reveal:
            raise ValueError(f"{min(both)} is under both reveal and send; choose one")
        return self


class ToolSettings(Table):
    style: Literal["plain", "claude", "openai"] = "plain"
    max_output_bytes: Bytes = 128 << 10
    mask_output: Switch = False
    ask: tuple[Name, ...] = ()
    files: FileSettings = Field(default_factory=FileSettings)
    shell: ShellSettings = Field(default_factory=ShellSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    secrets: SecretSettings = Field(default_factory=SecretSettings)
    memory: MemorySettings | None = None
    save_output: Switch = True
    # TOML has no null, so `undo = false` turns the recording off.
    undo: Annotated[UndoSettings | None, BeforeValidator(_table_or_switch)] = Field(
        default_factory=UndoSettings
    )


class AgentSettings(Table):
    tools: tuple[Name, ...]


class Settings(Table):
    preset: Literal[tuple(PRESETS)] = DEFAULT_PRESET  # type: ignore[valid-type]
    tools: ToolSettings = Field(default_factory=ToolSettings)
    agents: dict[str, AgentSettings] = {}

    @property
    def rights(self) -> Preset:
        return PRESETS[self.preset]

    @property
    def offers_undo(self) -> bool:
        """To the model, which takes a preset that says so, or a table of the user's."""
        return self.tools.undo is not None and "undo" in self.tools.model_fields_set


def combined(first: Settings, second: Settings) -> Settings:
    """`first`, with what `second` hides, protects and denies. What it leaves unset is open.

    Two workspace policies each give their own verdict on a call. But some settings act while the
    tool runs, on what a search shows or a command reaches, and there only one set can be in force.
    """
    for name, keys in _MUST_AGREE.items():
        ours, theirs = getattr(first.tools, name), getattr(second.tools, name)
        for key in theirs.model_fields_set.intersection(keys):
            if getattr(ours, key) != getattr(theirs, key):
                raise ConfigError(
                    f"two workspace policies differ on tools.{name}.{key}, and only one value can "
                    "be in force; set it in the first, which is workspace_tools' own config"
                )
    tables = {
        name: _added_up(getattr(first.tools, name), getattr(second.tools, name), keys)
        for name, keys in _ADDED_UP.items()
    }
    changed = {name: table for name, table in tables.items() if table is not None}
    if not changed:
        return first
    return first.model_copy(update={"tools": first.tools.model_copy(update=changed)})


def _added_up(ours: Table, theirs: Table, keys: tuple[str, ...]) -> Table | None:
    """None if `theirs` adds nothing."""
    longer = {}
    for key in keys:
        if new := [entry for entry in getattr(theirs, key) if entry not in getattr(ours, key)]:
            if any(entry.startswith("!") for entry in new):
                raise ConfigError(f"a second workspace policy can't make exceptions to {key}")
            longer[key] = (*getattr(ours, key), *new)
    return ours.model_copy(update=longer) if longer else None
