"""The list of paths in a repository that commands may change, and what each is."""

import os
import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from .._fs.folder import Folder
from .repository import is_git_dir


class Role(Enum):
    FREE = auto()  # nothing in it can start a program or lose a commit
    FRAME = auto()  # a folder without which it is no repository, or the repository's own
    NESTED = auto()  # on the way to a submodule's or a worktree's, or in one that is unfinished
    CONFIG = auto()
    INDEX = auto()
    STATE = auto()  # of an unfinished rebase or the like, with lines that could name a program
    COMMONDIR = auto()
    ALTERNATES = auto()
    HOOK = auto()
    OBJECT = auto()
    CACHE = auto()  # git does without it, and would believe it about what is reachable
    REF = auto()
    PACKED_REFS = auto()
    REFLOG = auto()
    KEPT = auto()
    SHALLOW = auto()
    TABLE = auto()
    TABLE_LIST = auto()
    UNLISTED = auto()


# The first that matches holds. Case is ignored, as some file systems do.
_ROLES = {
    Role.FRAME: r"|objects|refs|hooks|reftable",
    Role.NESTED: r"(modules|worktrees)(/.*)?",
    Role.KEPT: r"(logs/)?KEPT_HEAD",
    Role.CONFIG: r"config(\.worktree)?",
    Role.INDEX: r"index|sharedindex\.[0-9a-f]+",
    Role.STATE: r"""rebase-merge/(git-rebase-todo|refs-to-delete|strategy) | rebase-apply/apply-opt
        | sequencer/(todo|opts) | BISECT_(NAMES|START)""",
    Role.COMMONDIR: r"commondir",
    Role.ALTERNATES: r"objects/info/(http-)?alternates",
    Role.OBJECT: r"""objects/[0-9a-f]{2}/[0-9a-f]{38,62} | objects/pack/[^/]*\.(pack|idx)
        | lfs/objects/../../[0-9a-f]{64}""",
    Role.CACHE: r"""objects/pack/([^/]*\.(bitmap|rev)|multi-pack-index(\.d/.*(?<!\.lock))?)
        | objects/info/commit-graph(s/(.*\.graph|commit-graph-chain))?""",
    Role.TABLE: r"reftable/[^/]*\.(ref|log)",
    Role.TABLE_LIST: r"reftable/tables\.list",
    Role.FREE: r""".*\.lock | hooks/[^/]*\.sample | (objects|reftable|lfs|rr-cache|filter-repo)/.*
        | (rebase-merge|rebase-apply|sequencer|NOTES_MERGE_WORKTREE)(/.*)?
        | info(/(?!grafts$)[^/]*)? | logs | lfs | rr-cache | filter-repo | branches | remotes
        | [a-z_]+_(HEAD|MSG|EDITMSG|MODE|RR|AUTOSTASH) | AUTO_MERGE | (BISECT|NOTES)_\w+
        | (EDIT|BRANCH)_DESCRIPTION | (ADD_EDIT|[a-z]+-staged\w*)\.patch | addp-hunk-edit\.diff
        | description | gitdir | locked | gc\.(pid|log) | packed-refs\.new | git-daemon-export-ok
        | (shared)?index[._]\w+(\.\d+)? | (shallow|_git2|tmp)[_.]?\w{6,} | t\w{6}
        | \.probe-[\w-]+""",
    Role.HOOK: r"hooks/.*",
    Role.REF: r"HEAD|refs/(?!replace/).*",
    Role.PACKED_REFS: r"packed-refs",
    Role.REFLOG: r"logs/.*",
    Role.SHALLOW: r"shallow",
}
_ROLE = re.compile(
    "|".join(f"(?P<{role.name}>{paths})" for role, paths in _ROLES.items()),
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
# One of these is in each path that matters, whatever the repository's folder is called.
NAMES = (
    *(".git", "HEAD", "KEPT_HEAD", "config", "config.worktree", "commondir", "hooks", "index"),
    *("objects", "refs", "packed-refs", "reftable", "shallow", "grafts", "branches", "remotes"),
    *(
        "logs",
        "lfs",
        "exclude",
        "rr-cache",
        "modules",
        "worktrees",
        "rebase-*",
        "sequencer",
        "BISECT_*",
        "sharedindex.*",
    ),
)
_ANY_NAME = "|".join(map(re.escape, NAMES)).replace(r"\*", "[^/]*")
_NAME = re.compile(f"/({_ANY_NAME})/", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    git_dir: str
    path: str  # in that folder, and empty for the folder itself

    @cached_property
    def role(self) -> Role:
        found = _ROLE.fullmatch(self.path)
        return Role[str(found.lastgroup)] if found else Role.UNLISTED

    @property
    def is_temporary(self) -> bool:
        is_named_so = os.path.basename(self.path).startswith((".tmp-", "tmp"))
        is_pack_or_log = self.role is Role.OBJECT or self.path == "logs/refs/.tmp-renamed-log"
        return (is_named_so and is_pack_or_log) or self.role in (Role.FREE, Role.CACHE)


def is_named_git(path: str) -> bool:
    return os.path.basename(path).lower() == ".git"


def may_matter(path: str, top: str = "") -> bool:
    """By the names from `top` down."""
    return bool(_NAME.search(f"/{path[top.rfind('/') + 1 :]}/"))


def locate(path: str, top: str) -> Place | None:
    """In the innermost repository. A `.git` counts by its name, since `git init` would keep what
    is in it. In a bare one that lies in no other, what git has no use for is an ordinary file."""
    found, folder, rest = None, Folder.at(top), path[len(top) + 1 :]
    try:
        while True:
            is_of_use = found or not rest or _NAME.match(f"/{rest.lower().removeprefix('info/')}/")
            if is_named_git(folder.path) or (is_of_use and is_git_dir(folder)):
                found = Place(folder.path, rest)
            if not rest:
                return found
            name, _, rest = rest.partition("/")
            above, folder = folder, folder.folder(name)
            above.close()
    except (FileNotFoundError, NotADirectoryError):
        return found
    finally:
        folder.close()
