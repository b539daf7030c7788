"""Which files a conversation reaches: its workspace's, and some folders of its commands."""

from collections.abc import Callable

from .._files.files import Files
from .._files.tree import SharedTree
from .workspace import Workspace


def files_of(
    workspace: Workspace,
    conversation: tuple[str | None, str | None],
    checkpoint: Callable[[], None],
) -> Files:
    def shared() -> list[SharedTree]:
        folders = workspace.shell.shared_folders(conversation)
        return [SharedTree(each.real, each.seen_as, writable=each.writable) for each in folders]

    checks_stale = workspace.settings.tools.files.check_stale
    seen = workspace.seen.of(conversation) if checks_stale else None
    return Files(workspace.tree, checkpoint, shared, seen)
