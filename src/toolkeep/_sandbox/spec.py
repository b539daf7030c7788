"""What a command is, and what it may touch. Every back end is given the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from .._fs.paths import is_below, parents


class Input(Enum):
    NONE = "none"
    PIPE = "pipe"
    TERMINAL = "terminal"  # which takes the output too


@dataclass(frozen=True)
class Marked:
    """Small files that the watcher is asked about if they hold one of the marks."""

    names: Sequence[str] = ()  # besides those without a suffix
    marks: Sequence[str] = ()
    max_bytes: int = 0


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
    marked: Marked = Marked()
    # Where there is none, these are read-only, and these folders keep their names.
    protected: list[str] = field(default_factory=list)
    pinned: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Home:
    """Folders of the user's that a command finds at their real paths, and can't really change."""

    layer: str = ""  # keeps what it writes there
    private: Sequence[str] = ()  # nothing of these shows, but for the next two
    programs: Sequence[str] = ()
    stores: Sequence[str] = ()

    @property
    def shown(self) -> tuple[str, ...]:
        return (*self.programs, *self.stores)

    def own(self, path: str) -> str:
        """Where a path in a private folder really lies."""
        return f"{self.layer}/own{path}"


@dataclass(frozen=True)
class View:
    """The parts of a scratch folder, by the paths at which commands find them."""

    home: str
    tmp: str
    settings: str
    output: str
    private_tmp: str | None = None  # where their /tmp really lies, if they have their own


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
    input: Input = Input.NONE
    host_ports: Sequence[int] = ()  # of the host's loopback, which the command reaches
    # What the command leaves running goes on, and later commands can reach its servers.
    background: bool = False
    proxy: bool = False  # the command gets a port on its loopback, which the host serves
    expendable: bool = False  # the kernel should end it first when memory runs out
    max_allocation: int | None = None  # bytes of disk that one system call may reserve
    home: Home = Home()

    @property
    def workspace(self) -> str:
        return self.writable[0]

    def pinned_folders(self) -> set[str]:
        """Without a supervisor: were one of these renamed, something in it would lose its guard."""
        guarded = (f"{self.workspace}/.git", *self.guards.protected, *self.guards.hidden)
        above = {up for path in guarded for up in parents(path)}
        return self.guards.pinned | {folder for folder in above if is_below(folder, self.writable)}
