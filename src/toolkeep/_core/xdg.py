"""The user's folders, by the XDG Base Directory Specification."""

import os
import stat
import tempfile
from contextlib import suppress


def config_home() -> str:
    return os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")


def state_folder() -> str:
    """Where toolkeep keeps what outlasts a process. A container may give its user no home."""
    named = os.environ.get("XDG_STATE_HOME", "")
    # A relative path could lead into a workspace.
    usual = f"{named if os.path.isabs(named) else os.path.expanduser('~/.local/state')}/toolkeep"
    if os.path.isabs(usual) and can_be_written(usual):
        return usual
    return _private_temporary_folder() or os.path.join("/", usual)


def can_be_written(folder: str) -> bool:
    """Whether the folder could be made and used, without making it."""
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)


def _private_temporary_folder() -> str | None:
    """None if another user has taken its name."""
    with suppress(OSError):
        folder = os.path.join(tempfile.gettempdir(), f"toolkeep.state.{os.geteuid()}")
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)
        status = os.lstat(folder)
        is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o077
        if stat.S_ISDIR(status.st_mode) and is_private:
            return folder
    return None
