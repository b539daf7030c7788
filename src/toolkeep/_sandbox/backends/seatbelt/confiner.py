"""In the launcher: puts the proxy's port, which only the keeper knows, into the profile."""

from __future__ import annotations

from ...launcher import confiner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Confiner(confiner.Confiner):
    def prepare(self, plan: dict[str, Any]) -> None:
        if plan["proxy"]:
            port = str(plan["proxy_port"])
            plan["argv"] = [word.replace(plan["port_mark"], port) for word in plan["argv"]]
