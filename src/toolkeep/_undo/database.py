"""The history's file: where it lies, its format, and one user at a time."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import apsw

from .._core.connections import Connections
from .._core.deadline import Deadline
from .._core.errors import ToolError
from .._core.xdg import state_folder
from .._fs.atomic import holding

FORMAT = 2
MAX_IDLE_DAYS = 30
PAGE_BYTES = 4096
REMEDY = "name another folder (setting: tools.undo.path), or set undo = false under [tools]"

SCHEMA = f"""
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, conversation TEXT, title TEXT, time REAL,
    position INTEGER, ended INTEGER, undone INTEGER, is_minor INTEGER, undone_paths TEXT,
    bytes INTEGER
);
CREATE INDEX by_end ON steps (ended);
CREATE INDEX to_undo ON steps (conversation, id)
    WHERE NOT undone AND kind NOT IN ('checkpoint', 'undo');
CREATE TABLE stamps (stamp TEXT PRIMARY KEY, first TEXT, step INTEGER) WITHOUT ROWID;
CREATE INDEX stamps_by_step ON stamps (step);
PRAGMA user_version = {FORMAT};
"""

Migration = Callable[[apsw.Connection, str], None]  # given the history's folder


class HistoryError(ToolError):
    """The history can't be used, or doesn't have what was asked for."""


class NoHistory(HistoryError):
    pass


class Damaged(HistoryError):
    def __init__(self, detail: object) -> None:
        super().__init__(f"the undo history is damaged ({detail})")


def histories_folder(path: str | None) -> str:
    """The folder with every workspace's history, given the setting `path`."""
    return os.path.realpath(os.path.join(path or state_folder(), "history"))


class Database:
    def __init__(self, histories: str, root: str, max_bytes: int, migrate: Migration) -> None:
        self._migrate = migrate
        self.histories = histories
        self._root = root
        self.folder = os.path.join(histories, hashlib.sha256(os.fsencode(root)).hexdigest()[:24])
        self.file = os.path.join(self.folder, "history.db")
        self.max_log_bytes = min(max_bytes // 16, 4 << 20)
        self.capacity = max_bytes - 2 * self.max_log_bytes  # the write-ahead log counts too
        self._connections = Connections(self._connect)
        self._inode: int | None = None

    @contextmanager
    def locked(self, deadline: Deadline) -> Iterator[apsw.Connection]:
        """The connection, while every other thread and process waits."""
        try:
            with self._folder_lock(deadline):
                if _inode(self.file) != self._inode:  # somebody has removed the history
                    self.close()
                with self._connections.lend() as connection:
                    yield connection
        except (apsw.CorruptError, apsw.NotADBError, apsw.SQLError) as error:
            # After a failed write SQLite has rolled back by itself, so the rollback fails too.
            if isinstance(cause := error.__context__, apsw.IOError | apsw.FullError):
                raise self.unwritable(cause) from error
            raise Damaged(error) from error
        except (apsw.Error, OSError) as error:
            raise self.unwritable(error) from error

    def unwritable(self, error: Exception) -> HistoryError:
        return HistoryError(
            f"the undo history in {self.folder} can't be written ({error}). The user must free "
            f"some space, {REMEDY}"
        )

    def require(self) -> None:
        """For those who only look, and should make no history."""
        if not os.path.exists(self.file):
            raise NoHistory(f"nothing has been recorded for {self._root} in {self.histories}")

    def set_aside(self, deadline: Deadline) -> None:
        """Make way for a new history, and keep the damaged one for whoever wants to look."""
        with suppress(OSError), self._folder_lock(deadline):
            if _inode(self.file) == self._inode:  # or another process has done it
                os.replace(self.file, os.path.join(self.folder, "damaged.db"))
                shutil.rmtree(aside := f"{self.folder}/damaged-steps", ignore_errors=True)
                os.rename(f"{self.folder}/steps", aside)

    def close(self) -> None:
        """Give back the descriptors. They are opened again when needed."""
        connections, self._connections = self._connections, Connections(self._connect)
        connections.retire()

    @contextmanager
    def _folder_lock(self, deadline: Deadline) -> Iterator[None]:
        """It covers the steps' folders too."""
        try:
            fd = os.open(self.folder, os.O_RDONLY)
        except FileNotFoundError:
            self._make_folder()
            fd = os.open(self.folder, os.O_RDONLY)
        with holding(fd, fcntl.LOCK_EX, deadline, 0.002):
            yield

    def _make_folder(self) -> None:
        os.makedirs(self.histories, 0o700, exist_ok=True)
        os.makedirs(self.folder, 0o700, exist_ok=True)
        _remove_idle(self.histories)

    def _connect(self) -> apsw.Connection:
        if not os.path.exists(self.file):
            for left_over in ("-wal", "-shm"):
                with suppress(FileNotFoundError):
                    os.unlink(self.file + left_over)
            os.close(os.open(self.file, os.O_CREAT, 0o600))
        connection = apsw.Connection(self.file)
        try:
            self._inode = _inode(self.file)
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: apsw.Connection) -> None:
        connection.set_busy_timeout(5000)  # another process may be closing its connection
        found = connection.pragma("user_version")
        if found > FORMAT:
            raise HistoryError(
                f"the undo history in {self.folder} has format {found}, and this toolkeep knows "
                f"format {FORMAT}. The user must upgrade toolkeep, or remove that folder"
            )
        if not found:
            connection.execute(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = full")
            connection.pragma("journal_mode", "wal")
            with connection:
                connection.execute(SCHEMA)
        elif found < FORMAT:
            self._migrate(connection, self.folder)
        connection.pragma("synchronous", "normal")
        connection.pragma("wal_autocheckpoint", max(self.max_log_bytes // PAGE_BYTES, 1))
        connection.pragma("journal_size_limit", self.max_log_bytes)


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None


def _remove_idle(histories: str) -> None:
    """Workspaces come and go, and `max_bytes` bounds only each one's own history."""
    oldest = time.time() - MAX_IDLE_DAYS * 86400
    for name in os.listdir(histories):
        folder = os.path.join(histories, name)
        with suppress(OSError), os.scandir(folder) as files:
            times = {file.name: file.stat().st_mtime for file in files}
            if "history.db" in times and max(times.values()) < oldest:
                shutil.rmtree(folder)
