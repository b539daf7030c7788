"""Finds what in a workspace needs a guard. It runs for every command, so it lists a folder only
when that has changed, and otherwise costs one `lstat` for each."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from .._core.cancellation import CancelCheck, never_cancelled
from .._fs.ctimes import is_settled
from .._fs.folder import Folder, Identity, identity_at
from .._policy.globs import Patterns
from .._policy.paths import AUTO_RUN, PathRules, is_auto_run

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_STEP = 250  # characters, of up to four bytes, that any system takes as one path
# Depth times length of path: about 10,000 levels of short names. What lies deeper is hidden.
_MAX_NESTING = 200_000_000
_NOTABLE = Patterns([".git", "HEAD", *AUTO_RUN], ignore_case=True)


@dataclass
class Findings:
    """Paths from the workspace. A folder's ends in `/`."""

    hidden: list[str] = field(default_factory=list)
    exempt: list[str] = field(default_factory=list)  # has a secret's name, and holds none
    protected: list[str] = field(default_factory=list)  # apart from `.git`
    links: set[str] = field(default_factory=set)  # those of the above that are links
    git_entries: list[str] = field(default_factory=list)  # all that is called `.git`
    git_folders: list[str] = field(default_factory=list)  # which git would take for a repository
    auto_run: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # which are hidden for that reason
    closed: set[Identity | None] = field(default_factory=set)  # the folders not looked into
    folders: dict[str, "_Listing"] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Listing:
    inode: int
    changed_ns: int | None  # None if the folder was too fresh for the listing to be kept
    below: list[str]  # the folders in it, apart from those with a secret's name
    notable: Findings | None  # where `hidden` goes by name alone


class Survey:
    def __init__(self, root: str, rules: PathRules) -> None:
        self._root = root
        self.rules = rules
        self._known: dict[str, _Listing] = {}

    def look(self, check_cancelled: CancelCheck) -> Findings:
        return self._walk(check_cancelled, None)

    @contextmanager
    def looking_again(self, earlier: Findings) -> Iterator[Findings]:
        """After a command, and after a timeout too. It could leave something in a folder that it
        then hid by name or made unreadable, so those are opened for as long as this lasts."""
        with ExitStack() as stack:
            found, tried = self._walk(never_cancelled, earlier), set(earlier.unreadable)
            while locked := set(found.unreadable) - tried:
                tried |= locked
                for path in (f"{self._root}/{folder}".rstrip("/") for folder in locked):
                    with suppress(OSError):
                        if identity_at(path) not in earlier.closed:
                            stack.enter_context(_unlocked(path))
                found = self._walk(never_cancelled, earlier)
            yield found

    def _walk(self, check_cancelled: CancelCheck, earlier: Findings | None) -> Findings:
        found, pending = Findings(), [""]
        was_hidden = set(earlier.hidden if earlier else ())
        root = os.open(self._root, _FOLDER)
        try:
            for count, folder in enumerate(pending):
                if not count % 256:
                    check_cancelled()
                try:
                    listing = self._listing(root, folder)
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError:  # a command could open it up again, and nobody knows what is in it
                    found.hidden.append(folder)
                    found.unreadable.append(folder)
                    found.closed.add(identity_at(f"{self._root}/{folder}"))
                    continue
                found.folders[folder] = listing
                pending += listing.below
                if listing.notable:
                    pending += self._add(listing.notable, found, earlier, was_hidden)
        finally:
            os.close(root)
        self._known = found.folders
        return found

    def _add(
        self, notable: Findings, found: Findings, earlier: Findings | None, was_hidden: set[str]
    ) -> Iterator[str]:
        """Returns the folders with a secret's name that are to be looked into."""
        found.protected += notable.protected
        found.links |= notable.links
        found.git_entries += notable.git_entries
        found.git_folders += notable.git_folders
        found.auto_run += notable.auto_run
        for path in notable.hidden:
            is_hidden = path in was_hidden or self.rules.hides(path)
            (found.hidden if is_hidden else found.exempt).append(path)
            if not path.endswith("/"):
                continue
            identity = identity_at(f"{self._root}/{path}")
            if not is_hidden or (earlier and identity not in earlier.closed):
                yield path
            else:
                found.closed.add(identity)

    def _listing(self, root: int, folder: str) -> _Listing:
        known = self._known.get(folder)
        if known and len(folder) <= _MAX_STEP:
            status = os.lstat(folder[:-1] or ".", dir_fd=root)
            # Unlike mtime, ctime can't be set back.
            if known.changed_ns == status.st_ctime_ns and known.inode == status.st_ino:
                return known
        if folder.count("/") * len(folder) > _MAX_NESTING:
            raise PermissionError
        with _opened(root, folder) as fd:
            status = os.lstat(".", dir_fd=fd)  # which also needs the right to enter
            if known and (known.inode, known.changed_ns) == (status.st_ino, status.st_ctime_ns):
                return known
            changed_ns = status.st_ctime_ns if is_settled(status.st_ctime_ns) else None
            with os.scandir(fd) as listed:
                entries = {
                    folder + entry.name + "/" * entry.is_dir(follow_symlinks=False): entry
                    for entry in listed
                }
                notable = self._notable(folder, entries)
        named = set(notable.hidden if notable else ())
        below = [path for path in entries if path.endswith("/") and path not in named]
        return _Listing(status.st_ino, changed_ns, below, notable)

    def _notable(self, folder: str, entries: dict[str, os.DirEntry[str]]) -> Findings | None:
        hidden, protected, others = (
            list(filter(patterns.match, entries)) if patterns.may_match(entries) else []
            for patterns in (self.rules.hidden, self.rules.protected, _NOTABLE)
        )
        if not (hidden or protected or others):
            return None
        git_entries = [path for path in others if entries[path].name.lower() == ".git"]
        names = {entry.name.lower() for entry in entries.values()}
        is_repository = "head" in names and ("commondir" in names or {"objects", "refs"} <= names)
        return Findings(
            hidden=hidden,
            protected=[path for path in protected if path not in git_entries],
            links={path for path in (*hidden, *protected) if entries[path].is_symlink()},
            git_entries=git_entries,
            git_folders=[folder] if is_repository else [],
            auto_run=list(filter(is_auto_run, others)),
        )


@contextmanager
def _unlocked(path: str) -> Iterator[None]:
    with Folder.at(path) as folder:
        mode = os.fstat(folder.fd).st_mode
        os.chmod(folder.stable_path, mode | 0o700)
        try:
            yield
        finally:
            os.chmod(folder.stable_path, mode)


@contextmanager
def _opened(root: int, folder: str) -> Iterator[int]:
    """In several steps if need be, since folders can nest past the longest path."""
    fd, start = os.dup(root), 0
    try:
        while start < len(folder):
            end = max(folder.rfind("/", start, start + _MAX_STEP), folder.find("/", start))
            above, fd = fd, os.open(folder[start:end], _FOLDER, dir_fd=fd)
            os.close(above)
            start = end + 1
        yield fd
    finally:
        os.close(fd)
