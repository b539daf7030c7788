"""What a conversation's commands share: a loopback, a home, limits and a table of jobs."""

import os
from functools import partial

from .._config.settings import ShellSettings
from .._sandbox.levels import Confinement
from .._sandbox.process import Sandbox
from .environment.layers import Layer
from .jobs import Jobs
from .limits import Limits


class Conversation:
    def __init__(self, settings: ShellSettings) -> None:
        self.jobs = Jobs()
        self.limits = Limits(settings)
        self._pid = os.getpid()
        self._sandboxes: dict[Confinement, Sandbox] = {}
        self.layer = Layer(partial(_close_all, self._sandboxes))

    @property
    def is_inherited(self) -> bool:
        """A fork of the host has neither its threads nor a right to its processes."""
        return os.getpid() != self._pid

    def sandbox(self, confinement: Confinement) -> Sandbox:
        known = self._sandboxes.get(confinement)
        return known or self._sandboxes.setdefault(confinement, confinement.sandbox())

    def stop(self) -> None:
        """Have the jobs stopped, without waiting for it."""
        if not self.is_inherited:
            self.jobs.stop_all("it was stopped, since its conversation was closed")

    def close(self) -> None:
        if not self.is_inherited:
            self.stop()
            self.jobs.wait_all()
            _close_all(self._sandboxes)
            self.layer.release()


def _close_all(sandboxes: dict[Confinement, Sandbox]) -> None:
    for sandbox in list(sandboxes.values()):
        sandbox.close()
