"""Stand-ins for langchain-community's `FileManagementToolkit` and `ShellTool`."""

import os
import weakref
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool, BaseToolkit
from pydantic import ConfigDict, field_validator

from .._core.call import ApprovalRequest, Call, CallContext
from .._core.decision import ALLOW, Decision
from .._core.errors import ConfigError
from .._core.tool import Tool
from .._runtime.approval import unapproved
from .._runtime.policy import WorkspacePolicy
from .._runtime.registry import Registry
from .._tools.community import FILE_TOOLS, terminal
from ._tools import RegistryTool

Folder = str | os.PathLike[str]
_by_folder: weakref.WeakValueDictionary[Path, Registry] = weakref.WeakValueDictionary()


def _source(root_dir: Folder | None, registry: Registry | None) -> Registry:
    """Stand-ins for one folder share a registry, even when they are built apart."""
    root = Path("." if root_dir is None else root_dir).expanduser().resolve()
    if registry is not None:
        home = registry._setup.home
        if root_dir is not None and (home and home._root) != root:
            raise ConfigError("root_dir is not the registry's workspace; give one or the other")
        return registry
    if (shared := _by_folder.get(root)) is None:
        shared = _by_folder[root] = Registry(policy=WorkspacePolicy(root, preset="coding"))
    return shared


@dataclass(frozen=True)
class _Withheld:
    """A stand-in doesn't bring back a tool that was taken from the registry."""

    source: Registry

    def check(self, tool: Tool, call: Call, context: CallContext) -> Decision:
        if tool._counterpart in self.source._withheld:
            return Decision("deny", f"{tool.name} is not among this agent's rights; ask the user")
        return ALLOW


def _view(source: Registry, tool: Tool) -> Registry:
    view = source._with_tools([])
    view.register(tool)
    view._add_policy(_Withheld(source))
    return view


class FileManagementToolkit(BaseToolkit):
    """The seven file tools of langchain-community, confined to `root_dir` or the current folder."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    root_dir: Folder | None = None
    selected_tools: list[str] | None = None
    registry: Registry | None = None

    @field_validator("selected_tools")
    @classmethod
    def _known(cls, names: list[str] | None) -> list[str] | None:
        if unknown := [name for name in names or () if name not in FILE_TOOLS]:
            raise ConfigError(f"no file tool is named {unknown[0]}; there are: {list(FILE_TOOLS)}")
        return names

    def get_tools(self) -> list[BaseTool]:
        if self.root_dir is not None and self.registry is None:
            # The original makes it on the first write.
            Path(self.root_dir).expanduser().mkdir(parents=True, exist_ok=True)
        source = _source(self.root_dir, self.registry)
        chosen = (FILE_TOOLS[name] for name in self.selected_tools or FILE_TOOLS)
        return [RegistryTool(_view(source, tool), tool) for tool in chosen]


class ShellTool(RegistryTool):
    """langchain-community's `terminal`, in the sandbox of `root_dir` or the current folder."""

    ask_human_input: bool = False

    def __init__(
        self,
        *,
        root_dir: Folder | None = None,
        registry: Registry | None = None,
        name: str = "terminal",
        description: str = "Run shell commands in the workspace, and get their output.",
        **fields: Any,
    ) -> None:
        if "process" in fields:
            raise ConfigError("ShellTool runs commands itself; leave `process` out")
        source = _source(root_dir, registry)
        home = source._setup.home
        tool = terminal(name, description, home._settings.tools.shell.timeout if home else 60)
        view = _view(source, tool)
        human = _Human(self, view._with_tools([tool]))
        view._add_policy(human)
        view._setup = replace(view._setup, approve=human.approve)
        super().__init__(view, tool, **fields)


@dataclass(frozen=True)
class _Human:
    """Asks at the terminal, when `ask_human_input` is set, ahead of the registry's approver."""

    tool: ShellTool
    without: Registry

    def check(self, tool: Tool, call: Call, context: CallContext) -> Decision:
        return Decision("ask", "ask_human_input is set") if self.tool.ask_human_input else ALLOW

    def approve(self, request: ApprovalRequest) -> Any:
        approver, call = self.without._setup.approve, request.call
        if self.tool.ask_human_input:
            print(f"{request.preview}\n({request.reason})")
            if input("Proceed with command execution? (y/n): ").strip().lower() != "y":
                return False
            wanted = self.without.check(call.name, call.args, context=request.context)
            if approver is None or wanted.verdict == "allow":
                return True
        if approver is None:
            raise unapproved(request.reason)
        return approver(request)
