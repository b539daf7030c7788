"""A writable copy of a repository's metadata for one run of git, and the checks on its way back."""

import os
import re
from dataclasses import dataclass, field, replace

from ..._core.notes import listed
from ..._fs.folder import Folder
from ..._git import config, index, refs
from ..._git.host import MAX_CONFIG_BYTES, GitError, Plumbing, plumbing
from . import history, objects
from .metadata import Metadata, shallow_file
from .state import without_programs
from .update import Conflict, Update, changed

# Git reads these too, but no change to them is imported.
_CONTEXT = re.compile(
    r"(worktrees/[^/]+/)?(HEAD|gitdir|commondir|locked|config\.worktree|info/(?!refs$)[\w-]+)"
)
_READ_IN_PLACE = ("hooks", "modules")


@dataclass
class Withheld:
    """What a command has changed in one repository, and only its own git sees while it runs."""

    settings: tuple[config.Setting, ...] | None = None
    gitlinks: index.Entries = field(default_factory=dict)


class PrivateCopy:
    """`real` and `private` are common folders, and `prefix` is the worktree's part of each.

    With `subfolder`, commands reach only that part of the working tree.
    """

    def __init__(
        self, real: Folder, private: Folder, prefix: str, withheld: Withheld, subfolder: str = ""
    ) -> None:
        self._real, self._private, self._prefix = real, private, prefix
        self._withheld = withheld
        self._subfolder = os.fsencode(subfolder)
        self._settings = self._real_settings() if withheld.settings is None else withheld.settings
        self._before = Metadata.read_at_rest(real, prefix)
        self._context = _read_context(real)
        self._skipped: set[bytes] = set()
        self._shown_index = self._index_to_show()
        self.notes: list[str] = []
        self._fill()

    def _real_settings(self) -> tuple[config.Setting, ...]:
        settings = config.read(self._real)
        if dict(settings).get("extensions.refstorage", "files") != "files":
            raise GitError(
                'git_write = "safe" can\'t change a repository whose refs are in a reftable; '
                "ask the user to run this"
            )
        return tuple(
            (key, os.path.join(self._real.path, value))
            if config.is_include(key) and not value.startswith("~")
            else (key, value)
            for key, value in settings
        )

    def _index_to_show(self) -> index.Index:
        shown = self._before.index
        if self._withheld.gitlinks or (self._subfolder and shown.content):
            with plumbing(self._real) as git:
                shown = shown.with_entries(git, self._withheld.gitlinks)
                if self._subfolder:  # or git would take the files out of reach for deleted
                    self._skipped = self._outside(shown.entries(git)) - shown.skipped(git)
                    shown = shown.skipping(git, self._skipped, True)
        return shown

    def _outside(self, entries: index.Entries) -> set[bytes]:
        return {
            path
            for path, stages in entries.items()
            if not path.startswith(self._subfolder) and stages and stages[0].endswith(b" 0")
        }

    def _fill(self) -> None:
        private, real = self._private, self._real
        private.folder("refs", create=True).close()
        private.write("objects/info/alternates", os.fsencode(f"{real.path}/objects\n"))
        private.write("config", config.render(self._settings))
        for path, content in self._context.items():
            private.write(path, content)
        for name in _READ_IN_PLACE:
            private.link(name, f"{real.path}/{name}")
        for path in (history.KEPT, f"logs/{history.KEPT}"):
            if kept := real.read(path):
                private.append(path, kept)
        replace(self._before, index=self._shown_index).write(private, self._prefix)

    def import_changes(self) -> None:
        """Raises GitError, having changed no ref, if they are unsafe or the user was quicker."""
        after = Metadata.read(self._private, self._prefix)
        self._note_dropped_files()
        with plumbing(self._real) as git:
            shallow = self._checked_shallow(git, after.shallow)
            objects.import_objects(self._private, self._real, git)
            new_refs = self._checked_refs(git, after.refs, shallow)
            new_index, index_changes = self._checked_index(git, after.index)
            after = Metadata(new_refs, after.logs, new_index, self._checked_state(after), shallow)
            update = Update(self._real, self._prefix, git, self._before, after, index_changes)
            try:
                lost = update.apply()
            except Conflict:
                made = refs.tips(new_refs) - refs.tips(self._before.refs)
                history.keep(self._real, git, dict.fromkeys(made, "made while its ref moved"))
                raise
        self._import_settings()
        if lost:
            kept = f"main-worktree/{history.KEPT}" if self._prefix else history.KEPT
            self.notes.append(f"`git reflog {kept}` lists the commits taken off {listed(lost)}")

    def _checked_shallow(self, git: Plumbing, shallow: frozenset[str]) -> frozenset[str]:
        """The user's `git gc` would drop all that lies behind a commit that became shallow."""
        if added := shallow - self._before.shallow:
            shallow -= git.kinds(list(added)).keys()
        if shallow:
            (git.home / "shallow").write_bytes(shallow_file(shallow))
        return shallow

    def _checked_refs(self, git: Plumbing, new: refs.Refs, shallow: frozenset[str]) -> refs.Refs:
        old = self._before.refs
        moved = changed(old, new)
        if dropped := [ref for ref in moved if ref.startswith("refs/replace/")]:
            self.notes.append(f"dropped {listed(dropped)}, which would disguise the user's commits")
            new = {ref: value for ref, value in new.items() if ref not in dropped}
            new |= {ref: old[ref] for ref in dropped if ref in old}
        for ref, value in moved.items():
            if not self._may_hold(ref, value):
                raise GitError(f"{ref!r} is not a valid ref")
        if clash := refs.clash(new, moved):
            raise GitError(f"{clash} can't be both a ref and a folder of refs")
        is_partial = any(key.endswith((".promisor", ".partialclone")) for key, _ in self._settings)
        if deepened := self._before.shallow - shallow:
            git.ask("rev-list", "--quiet", "--stdin", lines=list(git.kinds(list(deepened))))
        objects.require_complete(git, refs.tips(new), refs.tips(old), partial=is_partial)
        return new

    def _may_hold(self, ref: str, value: str | None) -> bool:
        """A value of None removes the ref."""
        head = f"{self._prefix}HEAD"
        is_named_well = ref == head or refs.is_ref_name(ref.removeprefix(self._prefix))
        is_valid = ref != head if value is None else refs.is_value(value)
        # A rebase ends by deleting its labels, and what they point to if they are symbolic.
        is_alias = "refs/rewritten/" in ref and (value or "").startswith("ref: ")
        return is_named_well and is_valid and not is_alias

    def _checked_index(self, git: Plumbing, new: index.Index) -> tuple[index.Index, index.Entries]:
        if new == self._shown_index:
            return self._before.index, {}
        old_entries, entries = self._before.index.entries(git), new.entries(git)
        changes = index.changes(old_entries, entries)
        for path in changes:
            if changes[path] and index.escapes(path):
                raise GitError(f"the index can't hold the path {os.fsdecode(path)!r}")
        # The user's `git status` obeys the config of each nested repository in the index.
        gitlinks = {
            path: stages
            for path, stages in changes.items()
            if index.is_gitlink(stages) and not index.is_gitlink(old_entries.get(path, ()))
        }
        self._withheld.gitlinks = gitlinks
        new = new.with_entries(git, {path: old_entries.get(path, ()) for path in gitlinks})
        new = new.skipping(git, self._skipped & self._outside(entries), False)
        if outside := [path for path in changes if not path.startswith(self._subfolder)]:
            self.notes.append(
                f"the index changed for {listed(map(os.fsdecode, outside))}, but files outside the "
                "workspace stay as they were. Tell the user, who can `git restore` them"
            )
        return new, {path: stages for path, stages in changes.items() if path not in gitlinks}

    def _checked_state(self, after: Metadata) -> dict[str, bytes]:
        state = {}
        for name, content in after.state.items():
            state[name] = without_programs(name, content, self._before.state.get(name, b""))
            if state[name] != content:
                self.notes.append(
                    f"dropped from {name} what the user's git would run, such as `exec` lines; "
                    "run those commands yourself"
                )
        return state

    def _note_dropped_files(self) -> None:
        paths = changed(self._context, _read_context(self._private))
        if dropped := [path for path in paths if not path.endswith("HEAD")]:
            self.notes.append(f"dropped the change to git's {listed(dropped)}")

    def _import_settings(self) -> None:
        """Only what a branch follows, and a new submodule's address, reach the user's config."""
        content = self._private.read("config", MAX_CONFIG_BYTES) or b""
        if content == config.render(self._settings):
            return
        settings = tuple(item for item in config.parse(content) if item[0] != "core.worktree")
        before = dict(item for item in self._settings if item[0] != "core.worktree")
        dropped = []
        for key, value in changed(before, dict(settings)).items():
            is_new_submodule = key not in before and config.registers_submodule(key, value or "")
            if is_new_submodule or self._is_tracking(key, value or "."):
                config.change(self._real, key, value)
            else:
                dropped.append(key)
        if dropped or self._withheld.settings is not None:
            self._withheld.settings = settings
        if dropped:
            self.notes.append(
                f"dropped the change to git's config ({listed(dropped)}) when the command ended. "
                "`git config --global` lasts, for your own commands; or ask the user"
            )

    def _is_tracking(self, key: str, value: str) -> bool:
        """Git takes a name that is no remote's for a path, and a push there runs its hooks."""
        if not config.is_tracking(key, value):
            return False
        if not key.endswith("remote") or value == ".":
            return True
        return f"remote.{value}.url" in dict(config.read(self._real))


def _read_context(common: Folder) -> dict[str, bytes]:
    prefixes = ["", *(f"worktrees/{name}/" for name in common.entries("worktrees"))]
    folders = (prefix + below for prefix in prefixes for below in ("", "info/"))
    paths = (folder + name for folder in folders for name in common.entries(folder))
    return common.read_all(filter(_CONTEXT.fullmatch, paths))
