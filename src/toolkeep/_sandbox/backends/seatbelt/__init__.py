"""Level guarded on macOS: the command runs under `sandbox-exec`, with a profile made for it."""

from dataclasses import replace
from typing import Any

from ...base import Sandbox
from ...launcher.keeper import PROXY_PORT
from ...resident import load
from ...spec import SandboxSpec
from .profile import make_profile

SANDBOX_EXEC = "/usr/bin/sandbox-exec"


class Seatbelt(Sandbox):
    level = "guarded"
    confines = True
    has_tmp = False
    has_loopback = False  # a profile can't tell the command's servers from the host's
    modules = load(".backends.seatbelt.confiner")

    def plan(self, spec: SandboxSpec) -> dict[str, Any]:
        profile = make_profile(spec, self.view(spec.scratch), PROXY_PORT)
        definitions = [word for pair in profile.paths.items() for word in ("-D", "=".join(pair))]
        argv = [SANDBOX_EXEC, "-p", profile.text, *definitions, "--", *spec.argv]
        return super().plan(replace(spec, argv=argv)) | {"port_mark": PROXY_PORT}
