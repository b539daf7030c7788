"""Git's config files, and which of their settings can't make git run a program."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

from .._fs.folder import Folder
from .host import MAX_CONFIG_BYTES, GitError, run_git

Setting = tuple[str, str]

# None of these names a program or a file, or has git throw anything away.
_HARMLESS = re.compile(
    r"""(user|author|committer)\.(name|email) | user\.useconfigonly | init\.defaultbranch
    | core\.(autocrlf|eol|safecrlf|quotepath|whitespace|abbrev|commentchar|precomposeunicode)
    | core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|longpaths)
    | core\.(sparsecheckout(cone)?|sharedrepository|untrackedcache|splitindex|compression)
    | extensions\.(worktreeconfig|relativeworktrees) | index\.(sparse|version)
    | pull\.(rebase|ff) | push\.(default|autosetupremote|followtags) | fetch\.prune
    | merge\.(ff|conflictstyle|log|renames|renamelimit|renormalize|autostash|directoryrenames)
    | rebase\.(autostash|autosquash|updaterefs|rebasemerges|forkpoint|abbreviatecommands)
    | diff\.(algorithm|renames|renamelimit|noprefix|mnemonicprefix|context|indentheuristic)
    | status\.(short|branch|showuntrackedfiles|relativepaths|renames|showstash)
    | log\.(date|decorate|follow|abbrevcommit|mailmap) | format\.pretty | pretty\.[\w-]+
    | branch\.(autosetupmerge|autosetuprebase|sort) | tag\.sort | (commit|tag)\.gpgsign
    | branch\..+\.(merge|rebase|description|[a-z]+-merge-base) | checkout\.defaultremote
    | commit\.(cleanup|verbose) | stash\.show\w+ | apply\.(whitespace|ignorewhitespace)
    | grep\.(linenumber|patterntype|extendedregexp) | advice\.\w+ | i18n\.\w+encoding
    | color\.[\w.]+ | rerere\.(enabled|autoupdate) | (gc|maintenance)\.auto | receive\.deny\w+
    | remote\..+\.(tagopt|promisor|partialclonefilter) | uploadpack\.allow\w+
    | submodule\.(.+\.)?(active|branch|ignore|shallow|recurse)
    | lfs\.(repositoryformatversion|.+\.(access|locksverify))
    """,
    re.VERBOSE,
)
_HARMLESS_VALUE = re.compile(
    r"""submodule\..+\.update\n(checkout|rebase|merge|none) | core\.fsmonitor\nfalse
    | remote\..+\.fetch\n(\^[^:]*|[^:]*:(refs/(remotes|notes|pull|changes)/.*)?|[^:]*)
    """,
    re.VERBOSE,
)
# With these, the user's git would lose sight of their history, or overwrite their branches.
_FOR_NEW_REPOSITORIES = re.compile(
    r"extensions\.(objectformat|refstorage)|remote\..+\.(fetch|mirror)"
)
_ADDRESS = re.compile(r"(remote|submodule)\..+\.(push)?url|branch\..+\.(push)?remote")
# Other schemes, and `name::address`, start a helper program.
_NETWORK_ADDRESS = re.compile(r"(https?|ssh|git)://[^-].*|(?!.*(::|://))\w[^/]*:.*")
_LOCAL_ADDRESS = re.compile(r"(?:file://(?=/))?((?!.*(::|://))[\w./][^%]*)")


@lru_cache(maxsize=64)
def parse(content: bytes) -> tuple[Setting, ...]:
    """The file's own settings, in order. What it includes is not read."""
    if b"\0" in content or len(content) > MAX_CONFIG_BYTES:  # git would cut a key short at a NUL
        raise GitError("it is no config file")
    listed = run_git(["config", "--file", "-", "--no-includes", "--list", "-z"], content)
    return tuple(setting(entry) for entry in os.fsdecode(listed).split("\0")[:-1])


def read(folder: Folder, name: str = "config") -> tuple[Setting, ...]:
    content = folder.read(name, MAX_CONFIG_BYTES)
    return parse(content) if content else ()


def setting(entry: str) -> Setting:
    key, has_value, value = entry.partition("\n")
    return key, value if has_value else "true"


def render(settings: Iterable[Setting]) -> bytes:
    lines, current = [], None
    for key, value in settings:
        group, _, name = key.rpartition(".")
        if group != current:
            section, has_subsection, subsection = group.partition(".")
            lines.append(f"[{section} {quoted(subsection)}]" if has_subsection else f"[{section}]")
            current = group
        lines.append(f"\t{name} = {quoted(value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def is_include(key: str) -> bool:
    return key == "include.path" or (key.startswith("includeif.") and key.endswith(".path"))


def is_harmless(key: str, value: str, *, is_own: bool) -> bool:
    """Whether a command may set it, as long as its `folder_named` is harmless too."""
    if _ADDRESS.fullmatch(key):
        return bool(_NETWORK_ADDRESS.fullmatch(value) or _LOCAL_ADDRESS.fullmatch(value))
    if is_own and (key == "core.worktree" or _FOR_NEW_REPOSITORIES.fullmatch(key)):
        return True
    return bool(_HARMLESS.fullmatch(key) or _HARMLESS_VALUE.fullmatch(f"{key}\n{value}"))


def folder_named(key: str, value: str) -> str | None:
    """The repository whose hooks a push would run. A branch's remote can be a path too."""
    if not _ADDRESS.fullmatch(key) or _NETWORK_ADDRESS.fullmatch(value):
        return None
    found = _LOCAL_ADDRESS.fullmatch(value)
    return found[1] if found else None
