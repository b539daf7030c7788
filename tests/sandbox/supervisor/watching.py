"""Adds a watcher of the test's own to the commands of a registry."""

from types import SimpleNamespace

from toolkeep._runtime.registry import executor_of
from toolkeep._sandbox.changes import ALLOW


def watch(tools, hear):
    """`hear` gets each change, and may return an answer."""
    watcher = SimpleNamespace(announce=lambda change: hear(change) or ALLOW)
    shell = executor_of(tools).workspaces.fixed.shell
    shell.hooks.append(lambda request, notes: request.watchers.append(watcher))
