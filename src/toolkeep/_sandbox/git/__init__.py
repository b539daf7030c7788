"""Settings that keep git working behind the walls."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ..._policy.globs import escaped, is_anchored
from ..hooks import CommandSetup


def prepare(setup: CommandSetup, hide: Sequence[str]) -> None:
    """A hook, given the patterns of what is hidden."""
    folder, seen_as = f"{setup.scratch}/settings", setup.view.settings
    setup.environment.setdefault("GIT_CONFIG_SYSTEM", f"{seen_as}/gitconfig")
    if not os.path.exists(f"{folder}/attributes"):
        hide = hide if setup.backend.hides else ()
        write_settings(folder, seen_as, hide, setup.root, (*setup.writable, *setup.readable))


def write_settings(
    folder: str, seen_as: str, hide: Sequence[str], root: str, visible: Sequence[str]
) -> None:
    """Write what GIT_CONFIG_SYSTEM names, which any repository's own settings override.

    A hidden file is covered by a stand-in. Git must neither add the stand-in nor take it for a
    change, so hidden files are ignored, and tracked ones read as what the index has.
    """
    # The repository may lie above the workspace, or be a worktree's, in another visible folder.
    top = next(
        (up for up in (Path(root), *Path(root).parents) if os.path.exists(up / ".git")), root
    )
    inside = escaped(str(Path(root).relative_to(top))) if str(top) != root else ""
    hide = [
        re.sub(r"^(!?)/?", lambda m: f"{m[1]}{inside}/", p) if is_anchored(p) else p for p in hide
    ]
    hide = [re.sub(r"\\.|\[[^\]]*\]|[A-Za-z]", _either_case, pattern) for pattern in hide]
    patterns = (f"gitdir:{escaped(path[1:])}{end}" for path in visible for end in ("", "/"))
    attributes = (
        f"{_quoted(p[1:])} !filter" if p.startswith("!") else f"{_quoted(p)} filter=toolkeep"
        for p in hide
    )
    files = {
        "gitconfig": [
            "[include]\npath = /etc/gitconfig",
            f"[safe]\ndirectory = {_quoted(str(top))}",
            *(f"[user]\n{key} = {_quoted(value)}" for key, value in _identity().items()),
            *(f"[includeIf {_quoted(pattern)}]\npath = workspace" for pattern in patterns),
        ],
        "workspace": [
            f"[core]\nexcludesFile = {_quoted(f'{seen_as}/ignore')}",
            f"attributesFile = {_quoted(f'{seen_as}/attributes')}",
            '[filter "toolkeep"]\nclean = "git cat-file blob :%f 2>/dev/null || cat"',
        ],
        "ignore": hide,
        "attributes": attributes,
    }
    for name, lines in files.items():
        Path(folder, name).write_text("\n".join(lines) + "\n", "utf-8", "surrogateescape")


def _either_case(found: re.Match[str]) -> str:
    return f"[{found[0].lower()}{found[0].upper()}]" if found[0].isalpha() else found[0]


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


@cache
def _identity() -> dict[str, str]:
    """The user's name and address, and none of the rest of their settings."""
    git = shutil.which("git", path="/usr/bin:/bin:/usr/local/bin")
    if not git:
        return {}
    query = [git, "config", "--global", "--includes", "--get-regexp", r"^user\.(name|email)$"]
    found = subprocess.run(query, capture_output=True, cwd="/", stdin=subprocess.DEVNULL)
    pairs = (line.partition(" ") for line in found.stdout.decode(errors="replace").splitlines())
    return {key.removeprefix("user."): value for key, _, value in pairs}
