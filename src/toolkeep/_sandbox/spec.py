"""What a command is, and what it may touch. Every back end is given the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._fs.paths import is_below, parents


@dataclass
class Guards:
    """What a command is kept from. The paths are absolute, and are those known when it starts."""

    hidden: list[str] = field(default_factory=list)
    # What a command finds in place of a hidden file: one in the scratch folder's `stand-ins`. A
    # hidden path without one can't be opened.
    stand_ins: dict[str, str] = field(default_factory=dict)
    # Where there is a supervisor, its watcher is asked about each path that has one of these
    # names in it. A name may start or end with `*`.
    read_names: frozenset[str] = frozenset()
    change_names: frozenset[str] = frozenset()
    # Whether `hidden` is kept up to date, and that will do, so that reads need no asking.
    hidden_suffices: bool = False
    # Where there is none, these are read-only, and these folders keep their names.
    protected: list[str] = field(default_factory=list)
    pinned: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class View:
    """The parts of a scratch folder, by the paths at which commands find them."""

    home: str
    tmp: str
    settings: str
    output: str


@dataclass
class SandboxSpec:
    argv: Sequence[str]
    environment: dict[str, str]
    folder: str  # in which the command starts
    scratch: str
    view: View
    readable: list[str]
    writable: list[str]  # the workspace first
    call: str = ""  # the id of the tool call, for the watcher
    tells_results: bool = False  # the watcher also hears what each change has left
    network: bool = False  # the host's whole network
    guards: Guards = field(default_factory=Guards)
    links: Mapping[str, str] = field(default_factory=dict)  # by which the user spells those folders
    wrapper: Sequence[str] = ()
    merge_output: bool = False
    # What the command leaves running goes on, and later commands can reach its servers.
    background: bool = False
    proxy: bool = False  # the command gets a port on its loopback, which the host serves
    expendable: bool = False  # the kernel should end it first when memory runs out
    max_allocation: int | None = None  # bytes of disk that one system call may reserve
    # Folders that can't be changed. With its own root, they seem to be, in `scratch`.
    caches: list[str] = field(default_factory=list)

    @property
    def workspace(self) -> str:
        return self.writable[0]

    def pinned_folders(self) -> set[str]:
        """Without a supervisor: were one of these renamed, something in it would lose its guard."""
        guarded = (f"{self.workspace}/.git", *self.guards.protected, *self.guards.hidden)
        above = {up for path in guarded for up in parents(path)}
        return self.guards.pinned | {folder for folder in above if is_below(folder, self.writable)}
