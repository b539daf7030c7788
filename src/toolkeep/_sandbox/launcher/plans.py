"""What the host sends to the launcher. These hold only what `marshal` can write."""

from typing import NotRequired, TypedDict

Grant = tuple[str, int]  # a path, and Landlock's rights beneath it
Ruleset = tuple[int, int, list[Grant]]  # the rights that are handled, the scopes, the grants
Mount = tuple[str, str, str | None]  # kind, where, from what
Notice = tuple[str, bytes, bytes | None, int, int]  # action, path, source, kind of file, its links


class Namespaces(TypedDict):
    network: str  # whose it is: "host", "conversation" or "command"
    owner: tuple[int, int] | None  # a user and group that root acts for
    overlays: dict[str, tuple[str, bool]]  # by path: its layer, and whether it holds programs


class Setup(TypedDict, total=False):
    """What a launcher is given once."""

    namespaces: Namespaces
    host: int
    numbers: dict[str, int]  # of the system calls; empty on other systems
    confiner: str  # the module that defines `Confiner`


class Attention(TypedDict):
    """Which paths the host wants to be asked about: those with one of these names in them."""

    read: list[str]
    change: list[str]
    plain: list[str]  # trees in which there is nothing to judge


class Private(TypedDict):
    """The folders that the supervisor gives a command in place of the user's."""

    roots: dict[str, tuple[str, bool]]  # by path: the upper folder, and whether the lower shows
    real: list[str]  # within those, what is left as it is
    ways: list[str]  # the folders and links that lead to either
    hidden: list[str]  # which must not be copied
    layer: str  # which lasts longest
    uppers: list[str]  # each stands for /, and has some of the upper folders
    listings: str


class Sockets(TypedDict):
    network: bool
    unix_datagrams: bool
    host_ports: list[int]


class Supervision(TypedDict):
    announced: list[str]  # writable folders whose changes the host is told of
    scratch: list[str]  # the other writable folders, $TMPDIR first
    readable: list[str]
    configuration: list[str]  # where only what anyone may read is readable
    devices: list[str]
    private: Private | None
    attention: Attention
    marked: tuple[list[str], list[str], int]  # asked about by content: names, marks, greatest size
    tells_results: bool
    errno_outside: int
    capabilities: int
    landlock: Ruleset | None  # for the supervisor itself
    waits_killably: bool
    verifies_paths: bool
    sockets: Sockets | None  # None where a namespace confines the network


class Lockdown(TypedDict):
    capabilities: int
    landlock: Ruleset | None
    seccomp: list[int]


class RootPlan(TypedDict):
    stage: str
    mounts: list[Mount]
    guards: list[Mount]


class Plan(TypedDict):
    argv: list[str]
    environment: dict[str, str]
    folder: str
    background: bool
    proxy: bool
    expendable: bool
    input: str  # "none", "pipe" or "terminal"
    host_ports: list[int]  # to listen on for the host, in a network of the command's own
    proxy_port: NotRequired[int]  # which the init fills in
    lockdown: NotRequired[Lockdown]
    supervision: NotRequired[Supervision]
    root: NotRequired[RootPlan]
