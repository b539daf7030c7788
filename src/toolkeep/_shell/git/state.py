"""The files in which git notes an unfinished merge, rebase or bisection."""

import re

from ..._fs.folder import Folder

STATE_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")

_FILE = re.compile(
    r"""(ORIG|FETCH|MERGE|CHERRY_PICK|REVERT|REBASE|BISECT)_HEAD | AUTO_MERGE | SQUASH_MSG
    | MERGE_(MSG|MODE|AUTOSTASH) | BISECT_(START|LOG|NAMES|TERMS|EXPECTED_REV|ANCESTORS_OK)
    | BISECT_FIRST_PARENT | (rebase-merge|rebase-apply|sequencer)/[\w.-]+
    """,
    re.VERBOSE | re.ASCII,
)
_STRATEGY = rb"(ort|recursive|resolve|octopus|ours|subtree)"
_STEP = (
    rb"[ \t]*(#.*|noop|b|break|(pick|revert|reword|edit|squash|fixup|drop|label|reset|merge"
    rb"|update-ref|[presfdltmu])[ \t].*)?"
)
_PICK_OPTION = (
    rb"\[options\]|\t(strategy = %b|(no-commit|edit|signoff|record-origin|allow-[a-z-]+|mainline"
    rb"|(keep|drop)-redundant-commits|default-msg-cleanup|strategy-option) = [\w=%%-]+)" % _STRATEGY
)
_APPLY_OPTIONS = rb"( *'(-[Cp]\d+|--whitespace=[a-z-]+|--ignore-[a-z-]+|--reject|-q)')* *"
# What each line must look like in the files through which `--continue` could start a program,
# or delete a branch.
_LINES = {
    "rebase-merge/git-rebase-todo": _STEP,
    "rebase-merge/refs-to-delete": rb"refs/rewritten/(?!.*\.\.).+",
    "rebase-merge/strategy": _STRATEGY,
    "rebase-apply/apply-opt": _APPLY_OPTIONS,
    "sequencer/todo": _STEP,
    "sequencer/opts": _PICK_OPTION,
    "BISECT_NAMES": rb"( *'[\w ./*-]*')* *",
    "BISECT_START": rb"[^-].*",
}


def read_state(common: Folder, prefix: str) -> dict[str, bytes]:
    """By name, without the worktree's prefix."""
    names = [*common.entries(prefix)]
    for folder in set(names).intersection(STATE_FOLDERS):
        names += (f"{folder}/{name}" for name in common.entries(prefix + folder))
    contents = common.read_all(prefix + name for name in names if _FILE.fullmatch(name))
    return {path.removeprefix(prefix): content for path, content in contents.items()}


def without_programs(name: str, content: bytes, trusted: bytes = b"") -> bytes:
    """The content without lines that could start a program, but for those in `trusted`."""
    if name not in _LINES:
        return content
    known = {b"", *trusted.split(b"\n")}
    lines = content.split(b"\n")
    return b"\n".join(line for line in lines if line in known or re.fullmatch(_LINES[name], line))
