"""The steps of one call: wait, validate, judge, approve, run, and report."""

import logging
import os
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from .._config.settings import ToolSettings
from .._core.call import ApprovalRequest, Call, CallContext, Cancellation, Result, Tier, updated
from .._core.decision import Decision
from .._core.errors import Cancelled, Denied, ToolError, is_pause, passes_through
from .._core.limits import excess, is_small
from .._core.notes import with_notes
from .._core.parameters import ValidCall
from .._core.tool import Tool, plain_calls, source_of, spec_of, variant_for
from .._fs.errors import WORDINGS, FileError
from .._policy.secrets.filter import BY_SHAPE, NOTE, Filter, KnownSecrets
from . import approval, output
from .approval import Approver, preview
from .caller import Caller
from .closing import InProgress, RunningCall
from .drivers import Driver, brief
from .events import Events, Listener
from .handles.command import ShellCommand
from .handles.effect import bind
from .handles.paths import with_full_paths
from .judgement import Judgement, Rules
from .ordering.positions import Position, enclosing
from .output import within_budget
from .repeats import Attempt
from .runner import Runner
from .scope import Scope
from .tool_names import NameCheck
from .undo.recorded import recorded
from .workspace import Workspace
from .workspaces import Workspaces

if TYPE_CHECKING:
    from .._web.proxy.upstream import Connection

log = logging.getLogger("toolkeep")


@dataclass(eq=False)
class Setup:
    """What every call of a registry runs under."""

    rules: Rules
    approver: Approver | None
    listeners: tuple[Listener, ...]
    names: NameCheck = field(default_factory=NameCheck)
    tools: dict[str, Tool] = field(default_factory=dict)  # replaced, never changed
    withheld: frozenset[str] = frozenset()  # names taken away, which no stand-in may bring back
    closed: threading.Event = field(default_factory=threading.Event)
    in_progress: InProgress = field(default_factory=InProgress)

    def conversation(self, context: CallContext, run_id: Hashable = None) -> Hashable:
        """Without a session, an agent's run is a conversation of its own."""
        return self.closed, context.user, context.session or run_id  # views share `closed`

    @property
    def workspaces(self) -> Workspaces | None:
        return self.rules.workspaces

    @cached_property
    def settings(self) -> ToolSettings:
        return self.rules.settings


@dataclass(frozen=True)
class Outcome:
    """What came of a call: the result for the model, and for an adapter the data behind it."""

    result: Result
    value: object = None  # what the function returned
    error: BaseException | None = None

    @property
    def failure(self) -> str | None:
        """What the model is told of an error, for a framework that marks errors itself."""
        return output.message_of(self.result)


class Execution:
    # From when it runs:
    _events: Events
    _running: RunningCall
    _known_at_start: object = None  # the secrets' values

    def __init__(self, setup: Setup, call: Call, caller: Caller, driver: Driver) -> None:
        self._setup = setup
        self._caller = caller
        self._driver = driver
        self._registered = setup.tools.get(call.name) if isinstance(call.name, str) else None
        self._tool = self._registered and variant_for(self._registered, call.args)
        self._is_small = is_small(call.args)
        self._sent = call
        self._abandoned = False
        self._judgement: Judgement | None = None
        self._scope: Scope | None = None
        self._attempt: Attempt | None = None
        # As far as they are known by now, for the events.
        self.call = call if self._is_small else Call(call.name)
        self.context = caller.context if isinstance(caller.context, CallContext) else CallContext()

    @cached_property
    def id(self) -> str:
        return self._caller.call_id or os.urandom(8).hex()

    @property
    def tier(self) -> Tier | None:
        return self._tool.tier if self._tool else None

    @property
    def known_secrets(self) -> KnownSecrets:
        return workspace.secrets.known if (workspace := self._workspace) else BY_SHAPE

    @property
    def _workspace(self) -> Workspace | None:
        if self._judgement and self._judgement.workspace:
            return self._judgement.workspace
        return self._setup.workspaces.fixed if self._setup.workspaces else None

    def passed_values(self) -> list[str]:
        return self._setup.settings.shell.passed_values()

    def stopped(self) -> bool:
        """Once true, always true: a wait that it has ended must not pass for a turn or a yes."""
        if self._setup.closed.is_set() or self.context.cancellation.is_set():
            self._abandoned = True
        return self._abandoned

    def abandon(self) -> None:
        """Nobody waits for its result any more."""
        self._abandoned = True

    async def check(self) -> Decision:
        """The verdict alone. Nothing is run, and nobody is asked."""
        try:
            self._judgement = self._setup.rules.judgement(*self._validate(), self.context)
            return await self._judgement.decide(self._driver, will_run=False)
        except Exception as error:
            if passes_through(error):
                raise
            return Decision("deny", self._describe(error))

    def preview(self) -> str:
        return self._judgement.preview() if self._judgement else preview(self.call, None)

    async def run(self, position: Position) -> Outcome:
        record = position.record
        listeners, stream = self._setup.listeners, self._caller.stream
        if stream:
            listeners = (*listeners, stream)
        self._events = Events(
            self, self._driver, () if record.result else listeners, self._caller.progress
        )
        if self._caller.asked and not record.result:
            record.question = self._caller.asked.get(self.call.name)
        self._running = self._setup.in_progress.begin(position, self._driver.loop)
        token = enclosing.set((*enclosing.get(), position))
        try:
            outcome = await self._outcome(position)
            record.result = outcome.result
            self._events.end(outcome.result, self._scope.changed_files if self._scope else ())
            await self._events.wait_for_listeners(self.stopped)
            return outcome
        finally:
            self._setup.in_progress.end(self._running)
            with suppress(ValueError):  # an abandoned coroutine is closed from another context
                enclosing.reset(token)

    async def _outcome(self, position: Position) -> Outcome:
        value, error = None, None
        try:
            value = await self._value(position)
        except BaseException as raised:
            if passes_through(raised):
                if attempt := self._attempt:
                    brief(attempt.paused if is_pause(raised) else attempt.cut_off)()
                if position.record.started or not is_pause(raised):  # else it comes again
                    self._events.end(Result("error: the call was interrupted", True))
                raise
            error = raised
        shown = value if error is None else output.failure(self._describe(error))
        if output.is_small(shown, self._setup.settings.max_output_bytes):
            return Outcome(self._presented(shown), value, error)
        return Outcome(await self._driver.off_loop(partial(self._presented, shown)), value, error)

    def _presented(self, value: object) -> Result:
        try:
            whole = output.as_result(value)
        except Exception as unprintable:
            whole = output.failure(self._describe(unprintable))
        settings, scope = self._setup.settings, self._scope
        mask = self._events.mask if settings.mask_output else str
        notes = list(scope.notes) if scope else []
        if self._workspace:
            secrets = scope.secrets if scope else Filter(self.known_secrets)
            is_done = scope and scope.filtered is whole.text
            is_done = is_done and self.known_secrets.values is self._known_at_start
            if not is_done and (text := secrets.text(whole.text)) is not whole.text:
                whole = replace(whole, text=text)
            notes = [*map(secrets.text, notes), *([NOTE] if secrets.replaced else [])]
        result = output.bounded(whole, settings.max_output_bytes)
        if scope and settings.save_output and output.is_cut(whole, settings.max_output_bytes):
            notes += scope.save_output(mask(whole.text))
        if result.images and (images := self._caller.images):
            conversation = (
                self.context.user,
                self.context.session,
                self._caller.part_of(self.context),
            )
            result = within_budget(result, images, conversation)
        if not (notes or settings.mask_output):
            return result
        return replace(result, text=mask(with_notes(result.text, notes)))

    async def _steps(self, position: Position) -> object:
        driver, record = self._driver, position.record
        self.context = await self._caller.identify(driver)
        # The wait comes before the policy, which then sees what the earlier calls have done.
        await position.wait(driver, self.context, self.stopped)
        self._raise_if_stopped()
        if record.result:
            return await self._replayed(position)
        await self._learn_secrets()
        if self._is_small:
            tool, call = self._validate()
        else:
            tool, call = await driver.off_loop(self._validate_large)
        self._judgement = judgement = self._setup.rules.judgement(tool, call, self.context)
        approved = await self._authorize(judgement, position)
        conversation = self._setup.conversation(self.context, self._caller.run_id)
        with Runner(tool, driver, self._running, conversation, self.stopped) as runner:
            await runner.wait_for_overdue_calls()
            if judgement.written_files:
                await runner.wait_for_files(judgement.written_files)
            self._raise_if_stopped()
            if (key := self._caller.repeat_key) and tool.tier is not Tier.READ_ONLY:
                await driver.off_loop((attempt := Attempt(key)).begin)
                self._attempt = attempt
            self._events.start()
            await self._events.wait_for_listeners(self.stopped)
            self._scope = scope = self._scope_for(tool, judgement, approved)
            if call.effects and call.handles:
                kwargs = await driver.off_loop(partial(with_full_paths, call, scope.files))
                call = replace(call, kwargs=kwargs)
            self._known_at_start = self.known_secrets.values
            return await runner.run(self._bound_function(tool, call, judgement, scope), scope)

    async def _value(self, position: Position) -> object:
        """A result or an error may quote a secret that was saved while the call ran."""
        try:
            value = await self._steps(position)
        except Exception as error:
            if self._scope and not passes_through(error):
                await self._learn_secrets()
            raise
        if self._scope:
            await self._learn_secrets()
        return value

    async def _replayed(self, position: Position) -> Result | None:
        """The call ran before its task was paused, and must not run twice."""
        question = position.record.question
        if question is not None:  # it must use up its answer, or the next call would get it
            with suppress(ToolError):
                self._validate()
                await self._get_approval(position, question)
        return position.record.result

    def _validate(self) -> tuple[Tool, ValidCall]:
        too_much = None if self._is_small else excess(self._sent.args)
        if not too_much:
            self.call = self._sent
        if self._tool is None:
            name, known = f"{self.call.name!r:.100}", ", ".join(self._setup.tools) or "none"
            raise ToolError(f"there is no tool named {name}. The tools are: {known}")
        if too_much:
            raise ToolError(f"invalid arguments for {self._tool.name}: {too_much}")
        call = spec_of(self._tool).parameters.parse(self.call)
        self.call = Call(call.name, call.args)  # plain data, for listeners and approvers to keep
        if missing := self._missing_rights(call):
            raise Denied(
                f"denied: this call does the work of {', '.join(sorted(missing))}, which is not "
                "among this agent's tools. Do without it, or ask the user"
            )
        return self._tool, call

    def _missing_rights(self, call: ValidCall) -> set[str]:
        assert self._registered
        spec = spec_of(self._registered)
        names = {tool.name for tool, _ in plain_calls(self._registered, call)}
        return names - spec.counterparts if spec.twin else names & self._setup.withheld

    def _validate_large(self) -> tuple[Tool, ValidCall]:
        """Large arguments take long to mask too, and a failure is an event."""
        try:
            return self._validate()
        except Exception:
            self._events.prepare()
            raise

    async def _learn_secrets(self) -> None:
        if (workspace := self._workspace) and workspace.secrets.may_be_stale:
            await self._driver.off_loop(workspace.secrets.refresh)

    def _note_arguments(self) -> None:
        self._events.prepare()
        if self._workspace and self.tier is not Tier.READ_ONLY:
            for value in self.call.args.values():
                if isinstance(value, str):
                    self.known_secrets.note_models_own(value)

    async def _authorize(self, judgement: Judgement, position: Position) -> bool:
        """Whether a person was asked. A refusal is raised."""
        decision = await judgement.decide(self._driver, will_run=True)
        self.context = judgement.context
        if not (self._setup.workspaces and self._setup.workspaces.fixed):
            await self._learn_secrets()
        if self._is_small:
            self._note_arguments()
        else:
            await self._driver.off_loop(self._note_arguments)
        question = position.record.question
        if question is not None and decision.verdict == "allow":  # the answer may be a no
            decision = Decision("ask", question)
        self._events.decision(decision)
        if decision.verdict == "deny":
            reason = decision.reason or "the policy denies this call; try another way"
            raise Denied(reason, judgement.refusal)
        if decision.verdict == "ask":
            await self._get_approval(position, decision.reason)
            await self._driver.off_loop(judgement.find_written_files)  # links may have changed
        return decision.verdict == "ask"

    async def _get_approval(self, position: Position, reason: str) -> None:
        approver = self._setup.approver
        try:
            if approver is None:
                raise approval.unapproved(reason)
            await position.wait_to_ask(self._driver, self.stopped)
            self._raise_if_stopped()
            position.record.question = reason
            request = ApprovalRequest(self.id, self.call, reason, "", self.context)
            await approval.ask(approver, request, self.preview, self._driver, self.stopped)
            self._raise_if_stopped()
        except ToolError as error:
            self._events.decision(Decision("deny", error.message))
            raise
        self._events.decision(Decision("allow", "the approver said yes"))

    def _scope_for(self, tool: Tool, judgement: Judgement, approved: bool) -> Scope:
        in_progress = self._setup.in_progress
        self._running.cancellation = over = Cancellation()

        def progress(text: str) -> None:
            if not over.is_set():
                with in_progress.listener():
                    self._events.progress(str(text))

        def report_connection(connection: "Connection") -> None:
            with in_progress.listener():
                self._events.connection(connection)

        return Scope(
            judgement.workspace,
            updated(self.context, progress=progress, cancellation=over),
            timeout=tool.timeout,
            stopped=self.stopped,
            max_bytes=self._setup.settings.max_output_bytes,
            call=self.id,
            part=self._caller.part_of(self.context),
            approved=approved,
            run=self._caller.run,
            prepared=judgement.prepared,
            report_connection=report_connection,
            own_work=in_progress.own_work,
        )

    def _bound_function(
        self, tool: Tool, call: ValidCall, judgement: Judgement, scope: Scope
    ) -> Callable[[], Any]:
        spec = spec_of(tool)
        for handle in call.handles:
            bind(handle, scope)
        injected: dict[str, object] = dict.fromkeys(spec.context_names, scope.context)
        injected |= dict.fromkeys(spec.injected_names, scope)
        function = spec.async_function if self._driver.loop else None
        bound = partial(function or tool.function, **call.kwargs | injected)
        undo = judgement.workspace.undo if judgement.workspace else None
        if undo is None:
            return bound
        runs_command = any(isinstance(handle, ShellCommand) for handle in call.handles)
        is_built_in = source_of(tool.function).__module__.startswith("toolkeep._tools.")
        return recorded(
            undo.history,
            bound,
            scope,
            call,
            judgement.written_files,
            runs_command=runs_command,
            is_built_in=is_built_in,
        )

    def _raise_if_stopped(self) -> None:
        if self.stopped():
            raise Cancelled()

    def _describe(self, error: BaseException) -> str:
        if isinstance(error, Cancelled) and self._setup.closed.is_set():
            return f"{error} (the tools are closed)"
        if isinstance(error, FileError):
            return error.worded(WORDINGS[self._setup.settings.style])
        if isinstance(error, ToolError):
            return str(error)
        log.debug("a call of %s failed", self.call.name, exc_info=error)
        try:
            return f"{self.call.name} failed: {type(error).__name__}: {error}"
        except Exception:
            return f"{self.call.name} failed: {type(error).__name__}"
