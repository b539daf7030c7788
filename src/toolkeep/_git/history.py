"""Keeps what a command takes off a branch, a tag or the stash where it can be found again.

That is the reflog of a ref outside `refs/`. So `git gc` spares it as it does the user's own
amended commits, while no list of branches shows it and no push sends it.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from .._core.notes import listed
from .._fs.folder import Folder
from .host import ISOLATED, GitError, plumbing, run_git
from .layout import Place, Role
from .owners import Owners, Refs
from .repository import split_git_dir

KEPT = "KEPT_HEAD"

_NAME = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_PACKED = re.compile(rf"^({_NAME})\s(.+)$", re.MULTILINE | re.IGNORECASE)
_LOGGED = re.compile(rf"^{_NAME} ({_NAME}) [^\n\0]*> \d+ [+-]\d{{4}}.*\n", re.MULTILINE)
_PASSING = re.compile(r"refs/(remotes|rewritten|bisect|prefetch)/")


class History:
    """One command's changes to the refs of the user's repositories."""

    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self.parents: dict[str, list[str]] = {}  # of the commits that the command has added
        self._shortened: dict[str, dict[str, str]] = {}  # by repository: what branches once named

    def change(self, place: Place, before: bytes, after: bytes | None) -> None:
        """Before a file of refs changes or, with `after` None, goes."""
        path = place.path
        with Folder.at(split_git_dir(place.git_dir)[0]) as common:
            match place.role:
                case Role.REF if path.upper() != "HEAD" or after is None:  # HEAD has its reflog
                    packed = _packed_value(common, path)
                    old, new = _object_in(before) or packed, _object_in(after) if after else packed
                    refs = ({path: old} if old else {}), ({path: new} if new else {})
                    keep(common, self._reasons(common, *refs))
                case Role.PACKED_REFS:
                    olds, news = _packed(before), _packed(after or b"")
                    for ref, name in news.items() - olds.items():
                        if _object_in(common.read(ref) or b"") == name:  # it is only being packed
                            olds[ref] = name
                    keep(common, self._reasons(common, olds, news))
                case Role.REFLOG:
                    _keep_dropped(common, path[len("logs/") :], before, after or b"")
                case Role.SHALLOW:
                    new_ends = {*(after or b"").split()} - {*before.split()}
                    names = filter(None, map(_object_in, new_ends))
                    parents = (f"{name}^{number}" for name in names for number in range(1, 9))
                    with plumbing(common) as git:
                        keep(common, dict.fromkeys(git.kinds(parents), "cut off by `shallow`"))

    def change_tables(self, git_dir: str, before: bytes, after: bytes, git: str) -> list[str]:
        """For a reftable. Returns what to `keep_in_table` once git has let go of its lock."""
        with Folder.at(split_git_dir(git_dir)[0]) as common:
            olds, logged = _read_tables(git_dir, common, before, git)
            news, still_logged = _read_tables(git_dir, common, after, git)
            reasons = self._reasons(common, olds, news)
        return [*(logged - still_logged - reasons.keys()), *reasons]

    def notes(self) -> Iterator[str]:
        shortened, self._shortened, lost = self._shortened, {}, list[str]()
        for common_dir, olds in shortened.items():
            with (
                suppress(OSError, GitError),
                Folder.at(common_dir) as common,
                plumbing(common) as git,
            ):
                git.borrow_refs()
                query = ["rev-list", "--ignore-missing", "--stdin", "--not", "--all"]
                only_kept = {*git.ask(*query, lines=olds.values())}
                lost += (name for name, old in olds.items() if old in only_kept)
        if lost:
            yield f"`git reflog {KEPT}` lists the commits taken off {listed(lost)}"

    def _reasons(self, common: Folder, before: Refs, after: Refs) -> dict[str, str]:
        """Each object that must be kept, with why."""
        changed = [ref for ref in {**before, **after} if before.get(ref) != after.get(ref)]
        self._owners.note_moved(before, after, changed)
        reasons = {}
        for ref in changed:
            old, new = before.get(ref), after.get(ref)
            if not old or _PASSING.match(ref) or old in self.parents.get(new or "", ()):
                continue
            if ref != KEPT and (not new or _unreachable(common, [old], new)):
                reasons[old] = f"{ref}: {'moved' if new else 'deleted'}"
                if ref.startswith(("refs/heads/", "refs/tags/")):
                    self._shortened.setdefault(common.path, {}).setdefault(
                        ref.split("/", 2)[2], old
                    )
        return reasons


def keep_in_table(git_dir: str, names: list[str], git: str) -> None:
    options = ["-c", "core.hooksPath=/dev/null", "-c", "user.name=toolkeep", "-c", "user.email="]
    update = ["update-ref", "--create-reflog", "-m", "taken off a ref", KEPT]
    for name in names:
        # Git logs only a change, and the ref may have this value already.
        for value in (f"{name}^{{tree}}", name):
            with suppress(GitError):
                environment = ISOLATED | {"GIT_DIR": git_dir}
                run_git([*options, *update, value], environment=environment, program=git)


def _packed(content: bytes) -> dict[str, str]:
    return {ref: name.lower() for name, ref in _PACKED.findall(os.fsdecode(content))}


def _packed_value(common: Folder, ref: str) -> str | None:
    content = common.read("packed-refs") or b""
    end = content.find(b" %b\n" % os.fsencode(ref))
    return _object_in(content[content.rfind(b"\n", 0, end) + 1 : end]) if end > 0 else None


def _object_in(content: bytes) -> str | None:
    found = re.match(_NAME, os.fsdecode(content).lower())
    return found[0] if found else None


def _keep_dropped(common: Folder, ref: str, before: bytes, after: bytes) -> None:
    """The stash is a list that is kept in its reflog."""
    if after.startswith(before) or _PASSING.match(ref):
        return
    remaining = set(_LOGGED.findall(os.fsdecode(after)))
    if gone := [name for name in _LOGGED.findall(os.fsdecode(before)) if name not in remaining]:
        tip = _object_in(common.read(ref) or b"") or _packed_value(common, ref)
        lost = _unreachable(common, gone, tip)
        keep(common, dict.fromkeys(lost, f"{ref}: dropped from its reflog"))


def _read_tables(git_dir: str, common: Folder, names: bytes, program: str) -> tuple[Refs, set[str]]:
    """The refs, and all that they and their logs name."""
    with plumbing(common, program) as git:
        (git.home / "reftable").mkdir()
        (git.home / "reftable/tables.list").write_bytes(names)
        for name in os.fsdecode(names).split():
            if not re.fullmatch(r"[\w-]+\.(ref|log)", name):
                raise GitError("it names a file that is no table")
            (git.home / "reftable" / name).symlink_to(f"{git_dir}/reftable/{name}")
        refs = git.run("for-each-ref", "--format=%(objectname) %(refname)")
        logged = git.ask("rev-list", "--ignore-missing", "--no-walk", "--reflog", "--all")
    return _packed(refs), set(logged)


def _unreachable(common: Folder, names: Iterable[str], tip: str | None) -> list[str]:
    """Those of `names` that exist, and to which `tip` doesn't lead."""
    with plumbing(common) as git:
        kinds = git.kinds(names)
        lines = [name for name, kind in kinds.items() if kind == "commit"]
        lines += [f"^{tip}"] if tip else []
        lost = set(git.ask("rev-list", "--ignore-missing", "--stdin", lines=lines))
    return [name for name, kind in kinds.items() if kind != "commit" or name in lost]


def keep(common: Folder, reasons: Mapping[str, str]) -> None:
    """Log each of these objects that exists, with its reason."""
    if not reasons:
        return
    stamp, lines = f"toolkeep <toolkeep@localhost> {int(time.time())} +0000", []
    previous = _object_in(common.read(KEPT) or b"")
    with plumbing(common) as git:
        for name, kind in git.kinds(reasons).items():
            # `git reflog` lists only commits, so an annotated tag is followed by its commit.
            for kept in (name, *(git.kinds([f"{name}^{{commit}}"]) if kind == "tag" else ())):
                lines.append(f"{previous or '0' * len(kept)} {kept} {stamp}\t{reasons[name]}\n")
                previous = kept
    if lines:
        common.append(f"logs/{KEPT}", os.fsencode("".join(lines)))
        common.write(KEPT, f"{previous}\n".encode())
