"""The built-in tools' names, and the check that the settings name tools which exist."""

from pathlib import Path

from .._config.loading import invalid, nearest
from .._config.settings import Settings
from .._core.call import Tier

BUILT_IN = (
    *("read_file", "list_files", "search_files", "write_file", "edit_file", "move_file"),
    *("delete_file", "shell_exec", "web_fetch", "web_search", "memory_save", "memory_search"),
    *("memory_forget", "update_working_memory", "job_output", "job_input", "job_stop", "undo"),
    *("bash", "str_replace_based_edit_tool", "apply_patch"),
)


class NameCheck:
    """Checks the settings once, at the first use, by when the user's own tools are registered."""

    def __init__(self) -> None:
        self._registered: set[str] = set()
        self._passed = False

    def note(self, name: str) -> None:
        self._registered.add(name)

    def check(self, settings: Settings, file: Path | None) -> None:
        if self._passed:
            return
        known = [*BUILT_IN, *self._registered, *Tier]
        unknown = [name for name in settings.tools.ask if name not in known]
        if unknown:
            raise invalid(file, *(_problem("tools.ask", name, known) for name in unknown))
        self._passed = True


def check_for_typos(settings: Settings, file: Path | None) -> None:
    """While the user's own tools are unknown, only a near miss is taken for a mistake."""
    lists = [("tools.ask", settings.tools.ask, [*BUILT_IN, *Tier])]
    for agent, table in settings.agents.items():
        lists.append((f"agents.{agent}.tools", table.tools, [*BUILT_IN]))
    problems = [
        _problem(key, name, known)
        for key, names, known in lists
        for name in names
        if name not in known and nearest(name, known, cutoff=0.85)
    ]
    if problems:
        raise invalid(file, *problems)


def _problem(key: str, name: str, known: list[str]) -> str:
    return f"{key}: nothing is named {name!r}{nearest(name, known)}"
