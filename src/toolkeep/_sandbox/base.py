"""The seam between running commands and confining them."""

from types import CodeType
from typing import Any, ClassVar

from .process import Process
from .resident import ResidentLauncher, load
from .spec import SandboxSpec, View


class Sandbox:
    """Starts one conversation's commands. A back end turns specs into plans for its `Confiner`.

    Plans hold only what `marshal` can write. Jobs, output, limits, the proxy and ending with the
    host are the same for every back end.
    """

    level: ClassVar[str]
    confines: ClassVar[bool] = False  # the spec's folders, guards and network hold
    has_own_root: ClassVar[bool] = False  # what is out of reach seems not to exist
    has_overlays: ClassVar[bool] = False  # the spec can have `caches`
    has_tmp: ClassVar[bool] = True  # commands can write /tmp
    has_loopback: ClassVar[bool] = True  # commands can serve without network
    # What the launcher runs for this back end, from `load`. The last module defines `Confiner`.
    modules: ClassVar[dict[str, CodeType]] = load(".launcher.confiner")

    def __init__(self, abi: int = 0) -> None:
        """`abi` is the version of Landlock to use."""
        self.abi = abi
        self._launcher = ResidentLauncher(self.modules)

    def start(self, spec: SandboxSpec) -> Process:
        """Raises `LaunchError` or `OSError`, as may the first wait for the process."""
        process = Process(spec.merge_output)
        try:
            process.attach(self._launcher, self.setup(spec))
            process.begin(self.plan(spec))  # which is made while the launcher forks
        except BaseException:
            process.close()
            raise
        return process

    def close(self) -> None:
        self._launcher.close()

    @classmethod
    def view(cls, scratch: str) -> View:
        return View(f"{scratch}/home", f"{scratch}/tmp", f"{scratch}/settings", f"{scratch}/output")

    @classmethod
    def shows_cache(cls, scratch: str, cache: str) -> bool:
        """Whether a command that has started finds the content of a cache that it was lent."""
        return True

    def setup(self, spec: SandboxSpec) -> dict[str, Any]:
        """What the launcher needs once. When it changes, an idle launcher is replaced."""
        return {}

    def plan(self, spec: SandboxSpec) -> dict[str, Any]:
        return {
            "argv": list(spec.argv),
            "environment": dict(spec.environment),
            "folder": spec.folder,
            "background": spec.background,
            "is_job": spec.is_job,
            "proxy": spec.proxy,
            "expendable": spec.expendable,
        }

    def guard_plan(self, spec: SandboxSpec) -> dict[str, Any]:
        """What a running job needs in order to follow the guards of a later command."""
        return {}
