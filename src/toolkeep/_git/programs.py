"""Checks that what a command writes for git can't make the user's git run a program."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from .._core.xdg import state_folder
from .._fs.folder import Folder
from .._fs.paths import within, within_any
from .._sandbox.scratch import scratch_around
from . import config, index, layout
from .host import GitError
from .layout import Place, Role
from .repository import pointed_to, read_small, work_tree

TODO = "git-rebase-todo"
# Makes a comment of a step that runs a program. Only commands are served the list without it.
_INERT = b"#sandbox: "
_STRATEGY = rb"(ort|recursive|resolve|octopus|ours|subtree)"
_STEP = (
    rb"[ \t]*(#.*|noop|b|break|(pick|revert|reword|edit|squash|fixup|drop|label|reset|merge"
    rb"|update-ref|[presfdltmu])[ \t].*)?"
)
_PICK_OPTION = (
    rb"\[options\]|\t(strategy = %b|(no-commit|edit|signoff|record-origin|allow-[a-z-]+|mainline"
    rb"|(keep|drop)-redundant-commits|default-msg-cleanup|strategy-option) = [\w=%%-]+)" % _STRATEGY
)
# What each line must look like in the files through which `--continue` could start a program,
# or delete a branch.
_LINES = {
    TODO: _STEP,
    "refs-to-delete": rb"refs/rewritten/(?!.*\.\.).+",
    "strategy": _STRATEGY,
    "apply-opt": rb"( *'(-[Cp]\d+|--whitespace=[a-z-]+|--ignore-[a-z-]+|--reject|-q)')* *",
    "todo": _STEP,
    "opts": _PICK_OPTION,
    "bisect_names": rb"( *'(--|[\w.][\w ./*-]*)')* *",
    "bisect_start": rb"[^-].*",
}
_REF = re.compile(rb"([0-9a-f]{40,64}|ref: refs/(?!.*\.\.)\S+)\s*")
CHECKED = (Role.CONFIG, Role.INDEX, Role.STATE, Role.COMMONDIR, Role.ALTERNATES)


@dataclass(frozen=True)
class Checks:
    """Each method raises `GitError` for what could."""

    tops: Sequence[str]  # the folders in which each change is checked
    readable: Sequence[str]
    named: set[str]  # to which it adds the folders that files have been allowed to name

    def content(self, place: Place, content: bytes, before: bytes, *, is_own: bool) -> bytes:
        """Returns what to write."""
        match place.role:
            case Role.CONFIG:
                self._config(place.git_dir, content, before, is_own)
            case Role.INDEX if content or not is_own:
                index.check_paths(place.git_dir, content)
            case Role.STATE:
                return self._state(os.path.basename(place.path).lower(), content, before)
            case Role.COMMONDIR:
                is_worktree = os.path.dirname(place.git_dir).endswith("/worktrees")
                if not is_worktree or content.rstrip(b"\n") != b"../..":
                    raise GitError("the user's git would take its config from another folder")
            case Role.ALTERNATES if content != before:
                self._alternates(place.git_dir, content, is_own)
            case Role.REF if place.path != "refs/heads":  # which a reftable has as a file
                _check_ref(place.path, content)
        return content

    def pointer(self, path: str, content: bytes) -> bytes:
        """Of a `.git` that is a file."""
        if (named := pointed_to(content)) is not None:
            self._name(os.path.dirname(path), named, self.tops)
        return content

    def repository(self, git_dir: str) -> None:
        """Of a folder that is about to become one. The command may still have its files open."""
        with Folder.at(git_dir) as folder:
            for path, kind in _entries(folder):
                place = Place(git_dir, path)
                is_remote = path.lower().startswith(("branches/", "remotes/"))
                is_nested = place.role is Role.NESTED and "/" in path
                if not kind or is_remote or is_nested or place.role is Role.HOOK:
                    raise GitError(f"the user's git could run a program by way of its {path}")
                if kind == stat.S_IFREG and place.role in CHECKED:
                    folder.replace_with_copy(path)
                    content = folder.read(path) or b""
                    if self.content(place, content, b"", is_own=True) != content:
                        raise GitError(f"the user's git could run a program from its {path}")

    def users_git(self, program: str) -> str | None:
        """The program of a process, if it is a git that no command can have written."""
        is_fixed = within_any(program, self.readable)
        is_fixed = is_fixed and not within_any(program, self.tops)
        is_git = os.path.basename(program) == "git" and os.path.isfile(program)
        return program if is_fixed and is_git else None

    def moved(self, source: str, path: str) -> None:
        """Of a `.git` or a repository in a folder that moves: relative paths now lead elsewhere."""
        for folder in folders_named(source, path):
            if is_unwatched(folder):
                raise GitError("the user's git would find another repository through it")
            self.named.add(folder)

    def _config(self, git_dir: str, content: bytes, before: bytes, is_own: bool) -> None:
        old, new = (config.parse(text) if text else () for text in (before, content))
        # `git mv` of a submodule changes its `core.worktree`.
        is_module = bool(re.search(r"\.git/(.+/)?modules/", git_dir))

        def dangerous(settings: Sequence[config.Setting]) -> list[config.Setting]:
            others = (each for each in settings if not (is_module and each[0] == "core.worktree"))
            return [each for each in others if not config.is_harmless(*each, is_own=is_own)]

        if (was := dangerous(old)) != (now := dangerous(new)):
            keys = sorted({key for key, _ in {*was} ^ {*now} or now})
            raise GitError(
                f"only the user can change {', '.join(keys[:5])}, since their git obeys it outside "
                "the sandbox. `git -c NAME=VALUE` sets it for one run"
            )
        for key, value in {*new} - {*old}:
            if key == "core.worktree":
                tree = self._name(git_dir, value, self.tops)
                if any(within(tree, top) and layout.locate(tree, top) for top in self.tops):
                    raise GitError("a checkout would write among git's own files")
            elif folder := config.folder_named(key, value):
                self._name(work_tree(git_dir) or git_dir, folder, ["/"])

    def _alternates(self, git_dir: str, content: bytes, is_own: bool) -> None:
        """Commands may read what a repository borrows, so it must be in their reach already."""
        if not is_own:
            raise GitError("only the user can make their repository depend on another")
        for line in os.fsdecode(content).splitlines():
            if line and not line.startswith("#"):
                self._name(f"{git_dir}/objects", line, [*self.tops, *self.readable])

    def _state(self, name: str, content: bytes, before: bytes) -> bytes:
        known, lines = {b"", *before.split(b"\n")}, []
        for line in content.split(b"\n"):
            if line in known or re.fullmatch(_LINES[name], line):
                lines.append(line)
            elif name == TODO:
                lines.append(_INERT + line)
            else:
                raise GitError("with it, the user's `--continue` could run a program")
        return b"\n".join(lines)

    def _name(self, base: str, written: str, allowed: Sequence[str]) -> str:
        folder = os.path.normpath(os.path.join(base, written))
        goes_back = re.search(r"[^./]/+\.\.(/|$)", written)  # perhaps out of a link
        is_allowed = within_any(folder, allowed)
        if goes_back or not is_allowed or is_unwatched(folder):
            raise GitError(
                "it would lead the user's git through a link, or to a folder outside the workspace"
            )
        self.named.add(folder)
        return folder


def _check_ref(path: str, content: bytes) -> None:
    if not _REF.fullmatch(content):
        raise GitError("it names no object and no ref")
    # The user's git deletes or overwrites some refs, and would do so to what they lead to.
    kind = os.fsencode("/".join(path.split("/")[:2]))
    if "/" in path and content.startswith(b"ref: ") and not content.startswith(b"ref: %b/" % kind):
        raise GitError("a symbolic ref must lead to a ref of its own kind")


def with_programs(todo: bytes) -> bytes:
    return re.sub(b"(?m)^" + _INERT, b"", todo)


def folders_named(entry: str, place: str) -> Iterator[str]:
    """Those that a `.git` file, or a repository's config, would name if it lay at `place`."""
    if named := pointed_to(read_small(entry)):
        yield os.path.normpath(os.path.join(os.path.dirname(place), named))
    with suppress(OSError, GitError), Folder.at(entry) as folder:
        for key, value in config.read(folder):
            base = os.path.dirname(place) if layout.is_named_git(place) else place
            if key == "core.worktree":
                yield os.path.normpath(os.path.join(place, value))
            elif named := config.folder_named(key, value):
                yield os.path.normpath(os.path.join(base, named))


def is_unwatched(folder: str) -> bool:
    """Whether commands could put a repository there that nobody checks."""
    tops = (scratch_around(folder), os.path.realpath(state_folder()), "/proc")
    return within_any(folder, tops) or os.path.realpath(folder) != folder


def _entries(git_dir: Folder, folder: str = "") -> Iterator[tuple[str, int]]:
    """All that git has a use for."""
    for name, kind in git_dir.entries(folder).items():
        path = f"{folder}/{name}" if folder else name
        if folder or Place(git_dir.path, path).role is not Role.UNLISTED:
            yield path, kind
            if kind == stat.S_IFDIR:
                yield from _entries(git_dir, path)
