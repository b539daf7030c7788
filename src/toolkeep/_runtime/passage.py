"""One call's way through: wait for its turn, validate, decide, run under a deadline, report."""

import asyncio
import logging
import math
import os
import threading
import time
import unicodedata
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from .._config.settings import ToolSettings
from .._core.call import Call, CallContext, Result
from .._core.decision import Decision, strictest
from .._core.errors import ToolError, kind_of
from .._core.limits import excess
from .._core.parameters import ValidCall
from .._core.signals import Flag, Promise
from .._core.tier import Tier
from .._core.tool import Tool
from . import approval, order
from .approval import Approver, unapproved
from .events import Events, Listener
from .handles.effect import bind, written_files
from .identity import Run, identify
from .interrupts import is_pause, passes_through
from .output import failure, success
from .policy import Policy, WorkspacePolicy
from .scope import Scope
from .waiting import Job, Waiter
from .workspace import Workspace

log = logging.getLogger("toolkeep")

RETRY_PAUSES = (0.1, 0.2)
STUCK_PATIENCE = 5.0  # how long after its deadline a stuck call is still waited for


@dataclass(frozen=True, eq=False)
class Setup:
    """What a registry and its filtered views share."""

    policies: tuple[Policy, ...]
    home: WorkspacePolicy | None
    approve: Approver | None
    listeners: tuple[Listener, ...]
    identity: object  # conversations are told apart within one identity

    @cached_property
    def settings(self) -> ToolSettings:
        return self.home._settings.tools if self.home else ToolSettings()

    def conversation(self, context: CallContext, run_id: Hashable = None) -> Hashable:
        """Without a session, an agent's run is a conversation of its own."""
        return self.identity, context.user, context.session or run_id


class _Overdue(order.Ticket):
    """A call that has returned its error, and whose function runs on."""

    def __init__(self, lines: list[Hashable], name: str) -> None:
        self.name = name
        self.patience = time.monotonic() + STUCK_PATIENCE
        super().__init__(lines, read_only=True)
        _overdue.add(self)
        self.gone.then(partial(_overdue.discard, self))


_overdue: set[_Overdue] = set()  # nearly always empty


class Passage:
    def __init__(
        self,
        setup: Setup,
        tools: Mapping[str, Tool],
        call: Call,
        context: CallContext,
        closed: threading.Event,
        run_id: Hashable,
    ) -> None:
        self.setup = setup
        self.tools = tools
        self.tool = tools.get(call.name) if isinstance(call.name, str) else None
        self._excess = excess(call.args)
        self.call = Call(call.name) if self._excess else call
        self.context = context
        self.workspace: Workspace | None = None
        self.abandoned = False
        self.run_id = run_id
        self._closed = closed
        self._job: Job | None = None

    def stopped(self) -> bool:
        return self.abandoned or self._closed.is_set() or self.context.cancellation.is_set()

    @cached_property
    def id(self) -> str:
        return os.urandom(8).hex()

    @property
    def tier(self) -> Tier | None:
        return self.tool.tier if self.tool else None

    def secrets(self) -> list[str]:
        return [os.environ[name] for name in self.setup.settings.shell.env if name in os.environ]

    @property
    def read_only(self) -> bool:
        return self.tool is None or self.tool.tier is Tier.READ_ONLY

    def check(self) -> Decision:
        try:
            return self._decide(*self._validate())
        except Exception as error:
            if passes_through(error):
                raise
            return Decision("deny", self._describe(error))

    async def run(self, waiter: Waiter, ticket: order.Ticket, run: Run | None = None) -> Result:
        """The caller gives up the ticket afterwards, whatever happens."""
        listeners, settings = self.setup.listeners, self.setup.settings
        if run and run.stream:
            listeners = (*listeners, run.stream)
        if run and run.call_id:
            self.id = run.call_id
        if run and run.asked and not ticket.replay:
            ticket.asked = run.asked.get(self.call.name)
        self._events = events = Events(self, waiter, () if ticket.replay else listeners)
        token = order.enclosing.set((*order.enclosing.get(), ticket))
        try:
            try:
                if run:
                    self.context = await identify(waiter, run.identifier, run.source, run.session)
                    ticket.belongs_to(self.context)
                result = success(await self._steps(waiter, ticket), settings.max_output_bytes)
            except BaseException as error:
                if passes_through(error):
                    if not (is_pause(error) and self._job is None):  # else it comes again
                        events.end(Result("error: the call was interrupted", True))
                    raise
                result = failure(self._describe(error), settings.max_output_bytes)
            if settings.mask_output:
                result = Result(events.mask(result.text), result.is_error)
            events.end(result)
            await events.heard(self.stopped)
            return result
        finally:
            try:  # noqa: SIM105 - it is quicker
                order.enclosing.reset(token)
            except ValueError:  # an abandoned coroutine is closed from another context
                pass

    async def _steps(self, waiter: Waiter, ticket: order.Ticket) -> object:
        # The turn comes before the policy, which then sees what the earlier calls have done.
        await ticket.wait(waiter, math.inf, self.stopped)
        self._not_if_cancelled()
        if ticket.replay:
            if ticket.asked is not None:  # it must use up its answer, or the next call would get it
                with suppress(ToolError):
                    self._validate()
                    await self._approval(waiter, ticket, ticket.asked)
            return ticket.replay
        tool, call = self._validate()
        decision = self._decide(tool, call)
        if ticket.asked is not None and decision.verdict == "allow":  # the answer may be a no
            decision = Decision("ask", ticket.asked)
        self._events.decision(decision)
        if decision.verdict == "deny":
            raise ToolError(decision.reason or "the policy denies this call; try another way")
        if decision.verdict == "ask":
            await self._approval(waiter, ticket, decision.reason)
        if _overdue:
            await self._wait_for_overdue(waiter, tool, ticket)
        files = order.Ticket(self._written_files(call), read_only=False) if call.handles else None
        try:
            if files:
                order.enclosing.set((*order.enclosing.get()[:-1], files, ticket))
                if not await files.wait(waiter, time.monotonic() + tool.timeout, self.stopped):
                    self._not_if_cancelled()
                    raise ToolError("not run: another call is still changing that file; try again")
            self._not_if_cancelled()
            self._events.start()
            await self._events.heard(self.stopped)
            return await self._attempts(waiter, tool, call, ticket, decision.verdict == "ask")
        finally:
            # Only the worker may give up its place, or a late write could land after the next.
            job = self._job
            if job and not job.done:
                job.abort()
                if not self.read_only:
                    job.then(_Overdue(self._overdue_lines(ticket), tool.name).leave)
            if files and job:
                job.then(files.leave)
            elif files:
                files.leave()

    def _overdue_lines(self, ticket: order.Ticket) -> list[Hashable]:
        conversation = self.setup.conversation(self.context, self.run_id)
        return [("overdue", line) for line in (conversation, *ticket.own_lines)]

    async def _attempts(
        self, waiter: Waiter, tool: Tool, call: ValidCall, ticket: order.Ticket, approved: bool
    ) -> object:
        scope = self._scope(tool, call, approved)
        kwargs = call.kwargs | dict.fromkeys(tool._context_names, scope.context)
        kwargs |= dict.fromkeys(tool._injected_names, scope)
        ticket.ran = True
        start = waiter.run_here if tool._keeps_time else waiter.start
        try:
            for pause in (*RETRY_PAUSES, math.inf):
                self._job = job = start(partial(tool.function, **kwargs))
                error = await self._outcome(waiter, tool, job, scope)
                ticket.interrupted_inside = error is not None and passes_through(error)
                again = time.monotonic() + pause
                if not (isinstance(error, ToolError) and error.retryable) or again > scope.deadline:
                    break
                await waiter.until(Promise(), again, self.stopped)
                self._not_if_cancelled()
            return job.result()
        finally:
            scope.context.cancellation.set()

    def _validate(self) -> tuple[Tool, ValidCall]:
        if self.tool is None:
            known = ", ".join(self.tools) or "none"
            raise ToolError(
                f"there is no tool named {self.call.name!r:.100}. The tools are: {known}"
            )
        if self._excess:
            raise ToolError(f"invalid arguments for {self.tool.name}: {self._excess}")
        call = self.tool._parameters.parse(self.call)
        self.call = Call(call.name, call.args)  # plain data, for listeners and approvers to keep
        return self.tool, call

    def _decide(self, tool: Tool, call: ValidCall) -> Decision:
        try:
            return strictest(self._decisions(tool, call))
        except Exception as error:
            if passes_through(error):
                raise
            log.warning("the policy failed on a call of %s", tool.name, exc_info=True)
            return Decision("deny", f"denied: the policy failed ({kind_of(error)}); tell the user")

    def _decisions(self, tool: Tool, call: ValidCall) -> Iterator[Decision]:
        policies, home = self.setup.policies, self.setup.home
        if home is None and call.handles:
            if self.context.workspace is None:
                raise ToolError(f"{tool.name} needs a WorkspacePolicy or a context's workspace")
            home = _BY_CONTEXT
            policies = (home, *policies)
        if home:
            self.workspace = workspace = home._find(self.context)
            self.context = self.context._with(workspace=workspace.root, _placed=True)
        for policy in policies:
            decision = policy.check(tool, call, self.context)
            if not isinstance(decision, Decision):
                raise TypeError(f"check() must return a Decision, not {decision!r}")
            yield decision

    async def _approval(self, waiter: Waiter, ticket: order.Ticket, reason: str) -> None:
        try:
            if self.setup.approve is None:
                raise unapproved(reason)
            await ticket.wait_to_ask(waiter, self.stopped)
            self._not_if_cancelled()
            ticket.asked = reason
            await approval.ask(
                self.setup.approve,
                waiter,
                self.stopped,
                id=self.id,
                call=self.call,
                reason=reason,
                context=self.context,
                workspace=self.workspace,
            )
            self._not_if_cancelled()
        except ToolError as error:
            self._events.decision(Decision("deny", error.message))
            raise
        self._events.decision(Decision("allow", "the approver said yes"))

    async def _wait_for_overdue(self, waiter: Waiter, tool: Tool, ticket: order.Ticket) -> None:
        own_limit = time.monotonic() + tool.timeout
        for stuck in order.standing_in(self._overdue_lines(ticket)):
            assert isinstance(stuck, _Overdue)
            limit = min(own_limit, stuck.patience)
            if not await waiter.until(stuck.gone, limit, self.stopped):
                self._not_if_cancelled()
                raise ToolError(
                    f"not run: an earlier call of {stuck.name} is still running past its "
                    "deadline, and could undo this one. Try again later, or tell the user"
                )

    def _written_files(self, call: ValidCall) -> Iterator[Hashable]:
        for path in written_files(call.handles, self.workspace) if self.workspace else ():
            yield "file", unicodedata.normalize("NFC", path).casefold()

    def _scope(self, tool: Tool, call: ValidCall, approved: bool) -> Scope:
        over = Flag()

        def progress(text: str) -> None:
            if not over.is_set():
                self._events.progress(str(text))

        context = self.context._with(progress=progress, cancellation=over)
        deadline = time.monotonic() + tool.timeout
        max_bytes = self.setup.settings.max_output_bytes
        scope = Scope(
            self.workspace,
            context,
            deadline=deadline,
            stopped=self.stopped,
            max_bytes=max_bytes,
            approved=approved,
        )
        for handle in call.handles:
            bind(handle, scope)
        return scope

    async def _outcome(
        self, waiter: Waiter, tool: Tool, job: Job, scope: Scope
    ) -> BaseException | None:
        if not await waiter.until(job, scope.deadline, self.stopped):
            scope.context.cancellation.set()
            # A command that is being stopped has its output to report.
            if not await waiter.until(job, time.monotonic() + scope.wind_down):
                self._not_if_cancelled(
                    "the call was cancelled, and may have done a part of its work"
                )
                effects = "" if self.read_only else ", and may have done a part of its work"
                raise ToolError(
                    f"{tool.name} timed out after {tool.timeout:g} s{effects}. "
                    "Try a smaller piece of work"
                )
        if isinstance(error := job.error, asyncio.CancelledError):  # not by our caller
            raise ToolError(f"{tool.name} failed: something it waited for was cancelled")
        return error

    def _not_if_cancelled(self, message: str = "not run: the call was cancelled") -> None:
        if self.stopped():
            closed = " (the tools are closed)" if self._closed.is_set() else ""
            raise ToolError(message + closed)

    def _describe(self, error: BaseException) -> str:
        if isinstance(error, ToolError):
            return str(error)
        log.debug("a call of %s failed", self.call.name, exc_info=error)
        try:
            return f"{self.call.name} failed: {type(error).__name__}: {error}"
        except Exception:
            return f"{self.call.name} failed: {type(error).__name__}"


_BY_CONTEXT = WorkspacePolicy(lambda context: context.workspace or "")
