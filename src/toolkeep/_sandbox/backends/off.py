"""No confinement of ours: none at all, or that of a program which the user names."""

from dataclasses import replace
from typing import Any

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
        return super().plan(replace(spec, argv=[*wrapper, *spec.argv]))
