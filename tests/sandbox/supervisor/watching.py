"""Adds a watcher of the test's own to the commands of a registry."""

from dataclasses import replace
from types import SimpleNamespace

from toolkeep._runtime.registry import executor_of
from toolkeep._sandbox.changes import ALLOW, Action


def watch(tools, hear):
    """`hear` gets each change, but not the notice of what it left, and may return an answer."""

    def announce(change):
        return ALLOW if change.action is Action.SETTLED else hear(change) or ALLOW

    watcher = SimpleNamespace(announce=announce)
    shell = executor_of(tools).workspaces.fixed.shell
    start = shell._start
    shell._start = lambda request, *more: start(
        replace(request, watchers=[*request.watchers, watcher]), *more
    )
