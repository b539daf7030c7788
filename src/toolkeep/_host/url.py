"""The handle for a web address."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import Future
from threading import Thread
from typing import TYPE_CHECKING

from .._rules.addresses import check_url
from .._values.decision import ALLOW, Decision
from .._values.errors import ToolError
from .handles import READ_ONLY, Effect
from .workspace import Workspace

if TYPE_CHECKING:
    import httpx


class Url(Effect):
    """A public http(s) address. Redirects and what a name resolves to are judged too."""

    def _judge(self, workspace: Workspace) -> Decision:
        check_url(self._value, workspace.settings.tools.web)
        return ALLOW

    def request(
        self,
        method: str = "GET",
        *,
        headers: Mapping[str, str] | None = None,
        body: str | bytes | None = None,
    ) -> "httpx.Response":
        from .http import request  # httpx is slow to import

        scope, method = self._call, method.upper()
        settings = scope.place.settings
        if settings.preset == "read-only" and method not in ("GET", "HEAD"):
            raise ToolError(f"{READ_ONLY}, so only GET and HEAD requests are sent")
        data = body.encode() if isinstance(body, str) else body
        web, outcome = settings.tools.web, Future["httpx.Response"]()

        def fetch() -> None:
            try:
                work = request(method, self._value, headers or {}, data, web, scope.checkpoint)
                outcome.set_result(asyncio.run(work))
            except BaseException as error:
                outcome.set_exception(error)

        Thread(target=fetch, daemon=True).start()  # the caller's thread may be running a loop
        return outcome.result()
