"""The values that a preset gives to the settings that the user leaves out.

People rely on what `read-only`, `strict` and `coding` allow and refuse, so those have the plain
defaults. Whatever gives the agent more reach is on in `developer` alone.
"""

import os
from collections.abc import Mapping
from typing import Any

_TIMEOUT = 120
_MAX_TIMEOUT = 1800


def with_preset(table: Mapping[str, Any]) -> Mapping[str, Any]:
    if table.get("preset") != "developer":
        return table
    defaults = _developer()
    defaults["tools"]["shell"] |= _timeouts(table)
    return _merged(defaults, table)


def _developer() -> dict[str, Any]:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "tools": {
            "max_output_bytes": 32 << 10,
            "save_output": True,
            "files": {"check_stale": True, "hide_defaults": "private"},
            "shell": {
                "sandbox": "guarded",
                "background": True,
                "project_env": True,
                "git_write": "safe",
                "max_memory_bytes": memory * 3 // 4,
                "max_processes": 2048,
            },
            "undo": {},
        }
    }


def _timeouts(table: Mapping[str, Any]) -> dict[str, float]:
    """The preset's two timeouts, moved so that they agree with one that the user has set."""
    match table:
        case {"tools": {"shell": {"max_timeout": int() | float() as most}}} if most > 0:
            return {"timeout": min(_TIMEOUT, most)}
        case {"tools": {"shell": {"timeout": int() | float() as usual}}}:
            return {"max_timeout": max(_MAX_TIMEOUT, usual)}
    return {"timeout": _TIMEOUT, "max_timeout": _MAX_TIMEOUT}


def _merged(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**defaults, **given}
    for key, default in defaults.items():
        if isinstance(default, Mapping) and isinstance(given.get(key), Mapping):
            merged[key] = _merged(default, given[key])
    return merged
