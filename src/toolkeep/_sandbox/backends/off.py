"""No confinement of ours: none at all, or that of a program which the user names."""

from dataclasses import replace
from typing import Any

from ..._fs.paths import is_below
from ..base import Sandbox
from ..spec import SandboxSpec


class Off(Sandbox):
    level = "off"


class Wrapper(Sandbox):
    level = "wrapper"

    def plan(self, spec: SandboxSpec) -> dict[str, Any]:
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
