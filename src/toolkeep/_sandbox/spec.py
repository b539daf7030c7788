"""What a command is, and what it may touch. Every back end is given the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._fs.paths import is_below, parents, within


@dataclass
class Guards:
    """Absolute paths in the writable folders, by what must be done with them."""

    hidden: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)
    pinned: set[str] = field(default_factory=set)  # folders that must keep their names
    # What a command finds in place of a hidden path: a file or folder in the scratch folder's
    # `stand-ins`. A hidden path without one can't be opened.
    stand_ins: dict[str, str] = field(default_factory=dict)
    # Folders above the workspace whose names git must be able to list.
    listable: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class View:
    """The parts of a scratch folder, by the paths at which commands find them."""

    home: str
    tmp: str
    settings: str
    output: str


@dataclass(frozen=True)
class SandboxSpec:
    argv: Sequence[str]
    environment: Mapping[str, str]
    folder: str  # in which the command starts
    scratch: str
    readable: tuple[str, ...]
    writable: tuple[str, ...]  # the workspace first
    network: bool = False  # the host's whole network
    guards: Guards = field(default_factory=Guards)
    links: Mapping[str, str] = field(default_factory=dict)  # by which the user spells those folders
    wrapper: Sequence[str] = ()
    merge_output: bool = False
    # What the command leaves running goes on, and later commands can reach its servers.
    background: bool = False
    is_job: bool = False  # from its start
    proxy: bool = False  # the command gets a port on its loopback, which the host serves
    expendable: bool = False  # the kernel should end it first when memory runs out
    max_allocation: int | None = None  # bytes of disk that one system call may reserve
    caches: tuple[str, ...] = ()  # folders that seem writable, but whose changes go to `scratch`

    @property
    def workspace(self) -> str:
        return self.writable[0]

    def pinned_folders(self) -> set[str]:
        """Were one of these renamed, the next command would find something in it unguarded."""
        guarded = (*self.guards.protected, *self.guards.hidden)
        outside = [path for path in guarded if not within(path, self.workspace)]
        above = {up for path in (f"{self.workspace}/.git", *outside) for up in parents(path)}
        return self.guards.pinned | {folder for folder in above if is_below(folder, self.writable)}
