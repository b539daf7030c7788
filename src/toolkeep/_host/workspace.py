"""One folder with its rules, and one call's time in it."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .._rules.commands import CommandRules
from .._rules.globs import escaped
from .._rules.paths import DEFAULT_HIDDEN, DEFAULT_PROTECTED, PathRules
from .._values.call import CallContext
from .._values.config import Settings
from .._values.errors import ToolError
from .files import Files
from .sandbox.toolchains import within
from .shell import Confinement, Shell
from .tree import Tree


class Workspace:
    def __init__(
        self, root: str, settings: Settings, commands: CommandRules, config_file: Path | None
    ) -> None:
        def anchored(paths: list[str]) -> list[str]:
            return [escaped(path[len(root) + 1 :]) for path in paths if path.startswith(f"{root}/")]

        def patterns(*own: str) -> list[str]:
            """Also the real place of a pattern that is a path in full, or goes through a link."""
            found = []
            for pattern in own:
                pattern = pattern.removeprefix(".") if pattern.startswith("./") else pattern
                found.append(pattern)
                here = f"{root}/{pattern.strip('/')}"
                places = [here, pattern] if os.path.isabs(pattern) else [here]
                found += anchored([p for p in map(os.path.realpath, places) if p != here])
            return found

        files, host_code = settings.tools.files, _host_code(root)
        own_files = [str(config_file), os.path.realpath(config_file)] if config_file else []
        rules = PathRules(
            [*patterns(*DEFAULT_HIDDEN, *files.hide), *anchored(own_files)],
            [*patterns(*DEFAULT_PROTECTED, *files.protect), *anchored(host_code)],
        )
        self.root = Path(root)
        self.settings = settings
        self.commands = commands
        self.tree = Tree(root, rules)
        self.shell = Shell(self.tree, settings.tools.shell, [*host_code, *own_files[1:]])

    @property
    def confinement(self) -> Confinement:
        return Confinement.available(self.settings.tools.shell)


def _host_code(root: str) -> list[str]:
    """The code that confines the agent, which the agent must not rewrite."""
    paths = [str(Path(__file__).resolve().parent.parent)]
    for prefix in {os.path.realpath(sys.prefix), os.path.realpath(sys.base_prefix)}:
        parts = ("bin", "lib", "pyvenv.cfg") if within(root, prefix) else ("",)
        paths += (os.path.join(prefix, part).rstrip("/") for part in parts)
    return [path for path in paths if os.path.exists(path)]


@dataclass
class Scope:
    """What the handles of one call share. Once the call is over, they refuse to work."""

    workspace: Workspace | None
    context: CallContext
    deadline: float
    stopped: Callable[[], bool]  # by the caller
    most_bytes: int
    approved: bool = False
    wind_down: float = 0.0  # how long past the deadline a last result is worth waiting for

    def checkpoint(self) -> None:
        if self.stopped() or self.context.cancellation.is_set() or time.monotonic() > self.deadline:
            raise ToolError("the call was cancelled or timed out; try a smaller piece of work")

    @property
    def place(self) -> Workspace:
        self.checkpoint()
        assert self.workspace is not None  # a call with handles is refused without one
        return self.workspace

    @property
    def files(self) -> Files:
        return Files(self.place.tree, self.checkpoint)
