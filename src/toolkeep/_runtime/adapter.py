"""All that the adapters import of the core. What isn't here can change without a look at them."""

# ruff: noqa: F401
# mypy: implicit-reexport

from .._config.settings import ToolSettings
from .._core.call import ApprovalRequest, Call, CallContext, Image, Result, Tier
from .._core.decision import ALLOW, Decision, strictest
from .._core.errors import (
    Cancelled,
    ConfigError,
    Denied,
    TimedOut,
    ToolError,
    check_not_async,
    is_pause,
    passes_through,
)
from .._core.event import ToolEvent
from .._core.foreign import (
    ForeignFunction,
    ForeignResult,
    as_model,
    by_name,
    describe,
    image_from_base64,
    returns_direct,
)
from .._core.locks import fork_safe_lock
from .._core.parameters import Effects, ValidCall
from .._core.schema import Schema, portable_schema, strict_schema
from .._core.tool import DEFAULT_TIMEOUT, Tool, also_async, spec_of, with_function
from .._core.versions import is_older
from .._fs.errors import Ambiguous, FileError, IsFolder, NoPermission, NotFound, Outside, Wording
from .._policy.masking import Masker
from .._shell.attached import Client
from .._shell.results import CommandTimeout
from .._web.proxy.upstream import Connection
from .approval import (
    Approver,
    is_yes,
    outdated,
    question,
    reason_in,
    rejected,
    same_change,
    unapproved,
)
from .attached import run_attached
from .caller import Caller, ContextFunction, user_ids_in
from .drivers import AsyncDriver, Driver, Stop, never, run_sync, running_loop
from .execution import Outcome
from .executor import Executor
from .judgement import Judgement, Rules
from .ordering.positions import Arrival, CallRecord, Position, direct_call, enclosing, nested
from .ordering.turns import Access, TurnCall, TurnPosition, not_run
from .output import ImageHistory, as_base64, failure, text_with_images_described
from .policy import Policy, WorkspacePolicy
from .registry import (
    Listeners,
    Registry,
    RegistryView,
    checked_context,
    executor_for_adapter,
    executor_of,
    new_executor,
)
from .scope import Scope
from .undo.branches import rewind, thread_of
from .undo.checkpoints import HISTORY_TIMEOUT, after_earlier_calls, context_for, remembered
from .undo.undo import Step
