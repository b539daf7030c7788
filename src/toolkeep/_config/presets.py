"""The presets. Each says what the agent may do, and none whether it is done safely."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    writes: bool = False  # files and memories, by commands, and by requests other than GET
    moves_and_deletes: bool = False
    any_program: bool = False  # any bash, and no allow list
    shares_tmp: bool = False  # the file tools reach the commands' $TMPDIR
    asks_for_hosts: bool = False  # even where no host is listed
    max_document_bytes: int = 0  # from the web, where that is more than a page may have
    timeouts: tuple[float, float] | None = None  # a command's usual one, and its longest
    tools: Mapping[str, Any] = field(default_factory=dict)  # other values under [tools]


PRESETS = {
    "read-only": Preset(),
    "strict": Preset(writes=True),
    "coding": Preset(writes=True, moves_and_deletes=True, any_program=True),
    "developer": Preset(
        writes=True,
        moves_and_deletes=True,
        any_program=True,
        shares_tmp=True,
        asks_for_hosts=True,
        max_document_bytes=32 << 20,
        timeouts=(120, 1800),
        tools={
            "max_output_bytes": 32 << 10,
            "shell": {"background": True, "git_write": "safe"},
            "undo": {},
        },
    ),
}
DEFAULT_PRESET = "developer"


def with_preset(table: Mapping[str, Any]) -> Mapping[str, Any]:
    """The user's settings, with the preset's values for those that they leave out."""
    preset = PRESETS.get(str(table.get("preset", DEFAULT_PRESET)))
    if preset is None:
        return table  # validation names the mistake
    tools = preset.tools
    if preset.timeouts:
        tools = _merged(tools, {"shell": _timeouts(table, *preset.timeouts)})
    return _merged({"tools": tools}, table)


def _timeouts(table: Mapping[str, Any], usual: float, longest: float) -> dict[str, float]:
    """The preset's two timeouts, moved so that they agree with one that the user has set."""
    match table:
        case {"tools": {"shell": {"max_timeout": int() | float() as given}}} if given > 0:
            return {"timeout": min(usual, given)}
        case {"tools": {"shell": {"timeout": int() | float() as given}}}:
            return {"max_timeout": max(longest, given)}
    return {"timeout": usual, "max_timeout": longest}


def _merged(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**defaults, **given}
    for key, default in defaults.items():
        if isinstance(default, Mapping) and isinstance(given.get(key), Mapping):
            merged[key] = _merged(default, given[key])
    return merged
