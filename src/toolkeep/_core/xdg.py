"""The user's folders, by the XDG Base Directory Specification."""

import os


def config_home() -> str:
    return os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")


def state_home() -> str:
    """We write here, so a relative path, which could lead into a workspace, doesn't count."""
    folder = os.environ.get("XDG_STATE_HOME", "")
    return folder if os.path.isabs(folder) else os.path.expanduser("~/.local/state")
