"""What every back end has. By itself it confines nothing, which is level off."""

from dataclasses import dataclass, replace
from enum import Enum
from types import CodeType
from typing import ClassVar

from ..._fs.paths import is_below
from ..launcher.plans import Plan, Setup
from ..resident import load
from ..spec import SandboxSpec, View


class Feature(Enum):
    """What a sandbox can lack. Each value says what follows from that."""

    CONFINEMENT = "toolkeep doesn't confine commands"
    SUPERVISOR = (
        "nothing hears of a command's changes: .git is read-only, and a path that appears while a "
        "command runs is not protected from it"
    )
    OWN_ROOT = "commands have no UDP or processes of their own, and can stat most paths"
    PRIVATE_FOLDERS = "commands have no /tmp of their own, and their home is not at the user's path"
    LOOPBACK = "commands can't serve on localhost"
    LANDLOCK = "commands can run any program on the machine, and can't use a debugger"


@dataclass(frozen=True)
class Backend:
    level: ClassVar[str] = "off"
    # What the launcher runs for it, from `load`. The last module defines `Confiner`.
    modules: ClassVar[dict[str, CodeType]] = load(".launcher.confiner")

    @property
    def missing(self) -> frozenset[Feature]:
        return frozenset(
            {Feature.CONFINEMENT, Feature.SUPERVISOR, Feature.OWN_ROOT, Feature.PRIVATE_FOLDERS}
        )

    def view(self, scratch: str) -> View:
        return View(f"{scratch}/home", f"{scratch}/tmp", f"{scratch}/settings", f"{scratch}/output")

    def setup(self, spec: SandboxSpec) -> Setup:
        """What the launcher needs once. When it changes, an idle launcher is replaced."""
        return {}

    def plan(self, spec: SandboxSpec) -> Plan:
        return {
            "argv": list(spec.argv),
            "environment": dict(spec.environment),
            "folder": spec.folder,
            "background": spec.background,
            "proxy": spec.proxy,
            "expendable": spec.expendable,
            "input": spec.input.value,
            "host_ports": [],
        }


@dataclass(frozen=True)
class Wrapper(Backend):
    """No confinement of ours, but that of a program which the user names."""

    level = "wrapper"

    def plan(self, spec: SandboxSpec) -> Plan:
        wrapper = [
            word.replace("{scratch}", spec.scratch).replace("{workspace}", spec.workspace)
            for word in spec.wrapper
        ]
        # The wrapper runs unconfined, so neither it nor its helpers may come from the project.
        path = spec.environment["PATH"]
        trusted = ":".join(each for each in path.split(":") if not is_below(each, spec.writable))
        if trusted != path:
            wrapper += ["env", f"PATH={path}"]
        environment = {**spec.environment, "PATH": trusted}
        return super().plan(replace(spec, argv=[*wrapper, *spec.argv], environment=environment))
