"""Git's config files, and which of their settings can't make git run a program."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

from .._fs.folder import Folder
from .host import MAX_CONFIG_BYTES, GitError, run_git

Setting = tuple[str, str]

# How git behaves. None of these names a program, a file or a credential.
_PREFERENCE = re.compile(
    r"""(user|author|committer)\.(name|email) | init\.defaultbranch
    | core\.(autocrlf|eol|safecrlf|quotepath|whitespace|abbrev|commentchar|precomposeunicode)
    | pull\.(rebase|ff) | push\.(default|autosetupremote|followtags) | fetch\.(prune|prunetags)
    | merge\.(ff|conflictstyle|log|renames|renamelimit|renormalize|autostash|directoryrenames)
    | rebase\.(autostash|autosquash|updaterefs|rebasemerges|forkpoint|abbreviatecommands)
    | diff\.(algorithm|renames|renamelimit|noprefix|mnemonicprefix|context|indentheuristic)
    | status\.(short|branch|showuntrackedfiles|relativepaths|renames|showstash)
    | log\.(date|decorate|follow|abbrevcommit|mailmap) | format\.pretty | pretty\.[\w-]+
    | branch\.(autosetupmerge|autosetuprebase|sort) | tag\.sort | checkout\.defaultremote
    | commit\.(cleanup|verbose) | stash\.show\w+ | apply\.(whitespace|ignorewhitespace)
    | grep\.(linenumber|patterntype|extendedregexp) | advice\.\w+ | i18n\.\w+encoding
    """,
    re.VERBOSE,
)
# What `git init` and `git clone` write.
_LAYOUT = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks)
    | core\.sparsecheckout(cone)? | index\.sparse | lfs\.repositoryformatversion
    | extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees) | gc\.auto
    | remote\..+\.(fetch|tagopt|mirror|promisor|partialclonefilter) | submodule\.(.+\.)?active
    | (commit|tag)\.gpgsign
    """,
    re.VERBOSE,
)
_TRACKING = re.compile(r"branch\..+\.(remote|pushremote|merge|rebase|description)")
_ADDRESS = re.compile(r"(remote|submodule)\..+\.(url|pushurl)")
# Other schemes, and `name::address`, start a helper program.
_PLAIN_ADDRESS = re.compile(r"(https?|ssh|git|file)://[^-].*|(?!.*(::|://))[\w./].*")
_REMOTE_NAME = re.compile(r"\.|\w[\w.-]*")


@lru_cache(maxsize=64)
def parse(content: bytes) -> tuple[Setting, ...]:
    """The file's own settings, in order. What it includes is not read."""
    if b"\0" in content:  # git would cut a key short there
        raise GitError("a git config file holds a NUL byte; remove it")
    listed = run_git(["config", "--file", "-", "--no-includes", "--list", "-z"], content)
    return tuple(setting(entry) for entry in os.fsdecode(listed).split("\0")[:-1])


def read(folder: Folder, name: str = "config") -> tuple[Setting, ...]:
    return parse(folder.read(name, MAX_CONFIG_BYTES) or b"")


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


def change(common: Folder, key: str, value: str | None) -> None:
    """Set or unset one key. Git takes the lock, and keeps the rest of the file as it is."""
    content = common.read("config", MAX_CONFIG_BYTES)  # None for a link, which git would follow
    if content is None or (value is None and key not in dict(parse(content))):
        return
    action = ["--unset-all", "--", key] if value is None else ["--replace-all", "--", key, value]
    run_git(["config", "--file", f"{common.stable_path}/config", *action], folders=[common])


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def is_include(key: str) -> bool:
    return key == "include.path" or (key.startswith("includeif.") and key.endswith(".path"))


def is_preference(key: str) -> bool:
    return bool(_PREFERENCE.fullmatch(key))


def is_tracking(key: str, value: str) -> bool:
    """Whether this says what a branch follows, which `git branch` and `git checkout` record."""
    if not _TRACKING.fullmatch(key):
        return False
    return not key.endswith("remote") or bool(_REMOTE_NAME.fullmatch(value))


def registers_submodule(key: str, value: str) -> bool:
    return key.startswith("submodule.") and is_harmless(key, value)


def is_harmless(key: str, value: str) -> bool:
    if _ADDRESS.fullmatch(key):
        return bool(_PLAIN_ADDRESS.fullmatch(value))
    return is_preference(key) or is_tracking(key, value) or bool(_LAYOUT.fullmatch(key))
