"""Keeps every commit findable that a command takes off a branch, a tag or the stash.

They go in the reflog of a ref outside `refs/`. So `git gc` spares them as it does the user's own
amended commits, while no list of branches shows them and no push sends them.
"""

import os
import re
import time
from collections.abc import Mapping

from ..._fs.folder import Folder
from ..._git.host import Plumbing
from ..._git.refs import OBJECT_NAME

KEPT = "KEPT_HEAD"

LOG_LINE = re.compile(
    rf"^({OBJECT_NAME}) ({OBJECT_NAME}) [^\n\0]*> \d+ [+-]\d{{4}}(?:\t[^\n\0]*)?\n".encode(),
    re.MULTILINE,
)


def logged(log: bytes) -> list[str]:
    """The values that a ref has had, oldest first."""
    return [new.decode() for _, new in LOG_LINE.findall(log)]


def unreachable(git: Plumbing, names: set[str], tips: set[str]) -> set[str]:
    """Those of `names` that exist, and to which none of `tips` leads."""
    kinds = git.kinds(list(names - tips)) if names - tips else {}
    commits = {name for name, kind in kinds.items() if kind == "commit"}
    lines = [*commits, *(f"^{tip}" for tip in tips)]
    lost = git.ask("rev-list", "--ignore-missing", "--stdin", lines=lines) if commits else []
    return (kinds.keys() - commits) | commits.intersection(lost)


def keep(common: Folder, git: Plumbing, reasons: Mapping[str, str]) -> None:
    """Log each of these objects that exists, with its reason."""
    if not reasons:
        return
    previous = (common.read(KEPT) or b"").decode().strip() or git.null_name
    stamp = f"toolkeep <toolkeep@localhost> {int(time.time())} +0000"
    kinds = git.kinds(list(reasons))
    lines = []
    for name in filter(kinds.__contains__, reasons):
        # `git reflog` lists only commits, so an annotated tag is followed by its commit.
        peeled = git.kinds([f"{name}^{{commit}}"]) if kinds[name] == "tag" else {}
        for kept in (name, *peeled):
            lines.append(f"{previous} {kept} {stamp}\t{reasons[name]}\n")
            previous = kept
    if lines:
        common.append(f"logs/{KEPT}", os.fsencode("".join(lines)))
        common.write(KEPT, f"{previous}\n".encode())
