"""The settings that hold when two workspace policies judge the same call.

Each policy gives its own verdict. But some settings act while the tool runs, on what a search
shows or a command reaches, and there only one set of them can be in force.
"""

from .._core.errors import ConfigError
from .settings import Settings, Table

_ADDED_UP = {"files": ("hide", "protect"), "web": ("deny_hosts",)}
_MUST_AGREE = {
    "files": ("hide_defaults",),
    "shell": (
        *("sandbox", "network", "git_write", "readable", "writable", "env", "wrapper"),
        *("project_env", "allow_hosts", "allow_private", "max_memory_bytes", "max_processes"),
    ),
    "web": ("allow_hosts", "allow_private"),
}


def combined(first: Settings, second: Settings) -> Settings:
    """`first`, with what `second` hides, protects and denies. What it leaves unset is open."""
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
