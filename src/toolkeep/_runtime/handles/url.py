"""The handle for a web address."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from ..._core.decision import ALLOW, Decision
from ..._core.errors import ToolError
from ..._policy.addresses import check_url
from ..._web.request import Request
from ..workspace import Workspace
from .effect import READ_ONLY, Effect

if TYPE_CHECKING:
    import httpx

    from ..._web.reply import Reply


class Url(Effect):
    """A public http(s) address. Redirects and what a name resolves to are judged too."""

    def _judge(self, workspace: Workspace) -> Decision:
        self._checked(workspace, Request())
        return ALLOW

    def _checked(self, workspace: Workspace, request: Request) -> "httpx.URL":
        web = workspace.settings.tools.web
        if not workspace.settings.rights.writes and not request.only_reads:
            raise ToolError(f"{READ_ONLY}, so only GET and HEAD requests are sent; use one of them")
        if len(request.body) > web.max_request_bytes:
            raise ToolError(
                f"the body has {len(request.body)} bytes, and the limit is "
                f"{web.max_request_bytes} (setting: max_request_bytes); send less"
            )
        url = check_url(self._value, web)
        # Another name there would reach another site on the same server, past the host lists.
        if request.headers.get("host", "").lower() not in ("", url.netloc.decode()):
            raise ToolError("the Host header comes from the URL; leave it out")
        return url

    def request(
        self,
        method: str = "GET",
        *,
        headers: Mapping[str, str] | None = None,
        body: str | bytes | None = None,
    ) -> "httpx.Response":
        """Any status is a response. A body that is too long, or that breaks off, is an error."""
        reply = self._send(Request.of(method, headers, body))
        if reply.flaw:
            raise ToolError(f"the server answered {reply.status}, but {reply.flaw}")
        return reply.as_httpx()

    def _send(self, request: Request, *, follow_refresh: bool = False) -> "Reply":
        from ..._web.client import fetch  # httpx is slow to import

        scope = self._call
        url, web = self._checked(scope.workspace, request), scope.workspace.settings.tools.web
        # For a timeout that says what was waited for.
        scope.grace_period = max(scope.grace_period, 0.25)
        return fetch(url, request, web, web.timeout, scope.deadline, follow_refresh=follow_refresh)


class PlannedUrl(Url):
    """For a tool whose arguments are the whole request, so that all of it is judged beforehand."""

    plan = Request()

    def _judge(self, workspace: Workspace) -> Decision:
        self._checked(workspace, self.plan)
        return ALLOW

    def send(self, *, follow_refresh: bool, max_document_bytes: int) -> "Reply":
        request = replace(self.plan, max_document_bytes=max_document_bytes)
        return self._send(request, follow_refresh=follow_refresh)
