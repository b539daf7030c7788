"""Stand-ins for langchain-community's `FileManagementToolkit` and `ShellTool`."""

import os
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool, BaseToolkit
from pydantic import ConfigDict, field_validator

from .._runtime.adapter import (
    ALLOW,
    ApprovalRequest,
    Call,
    CallContext,
    ConfigError,
    Decision,
    Executor,
    Registry,
    Tool,
    WorkspacePolicy,
    executor_of,
    spec_of,
    unapproved,
)
from .._tools.community import FILE_TOOLS, terminal
from ._tools import RegistryTool

Folder = str | os.PathLike[str]
_by_folder: weakref.WeakValueDictionary[Path, Executor] = weakref.WeakValueDictionary()


def _source(root_dir: Folder | None, registry: Registry | None) -> Executor:
    """Stand-ins for one folder share an executor, even when they are built apart."""
    root = Path("." if root_dir is None else root_dir).expanduser().resolve()
    if registry is not None:
        executor = executor_of(registry)
        fixed = executor.workspaces and executor.workspaces.fixed
        if root_dir is not None and not (fixed and fixed.root == root):
            raise ConfigError("root_dir is not the registry's workspace; give one or the other")
        return executor
    if (shared := _by_folder.get(root)) is None:
        shared = executor_of(Registry(policy=WorkspacePolicy(root, preset="coding")))
        _by_folder[root] = shared
    return shared


@dataclass(frozen=True)
class _Withheld:
    """A stand-in doesn't bring back a tool that was taken from the registry."""

    source: Executor

    def check(self, tool: Tool, call: Call, context: CallContext) -> Decision:
        if spec_of(tool).counterparts & self.source.withheld:
            return Decision("deny", f"{tool.name} is not among this agent's rights; ask the user")
        return ALLOW


def _view(source: Executor, tool: Tool) -> Executor:
    view = source.with_tools([]).with_policy(_Withheld(source))
    view.add(tool)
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
        tool = terminal(name, description, source.settings.shell.timeout)
        view = _view(source, tool)
        human = _HumanInput(self, view)
        super().__init__(view.with_policy(human).with_approver(human.approve), tool, **fields)


@dataclass(frozen=True)
class _HumanInput:
    """Asks at the terminal, when `ask_human_input` is set, ahead of the registry's approver."""

    tool: ShellTool
    executor: Executor  # as it is without this policy and approver

    def check(self, tool: Tool, call: Call, context: CallContext) -> Decision:
        return Decision("ask", "ask_human_input is set") if self.tool.ask_human_input else ALLOW

    def approve(self, request: ApprovalRequest) -> Any:
        approver, call = self.executor.approver, request.call
        if self.tool.ask_human_input:
            print(f"{request.preview}\n({request.reason})")
            if input("Proceed with command execution? (y/n): ").strip().lower() != "y":
                return False
            wanted = self.executor.check(call, request.context)
            if approver is None or wanted.verdict == "allow":
                return True
        if approver is None:
            raise unapproved(request.reason)
        return approver(request)
