"""Errors for the model, errors for the programmer, and exceptions that must pass through."""

import inspect
import sys

# Looked up among the loaded modules, so that the core imports no framework.
_INTERRUPTS = (
    ("langgraph.errors", "GraphBubbleUp"),
    ("workflows.runtime.types.results", "WaitingForEvent"),
    ("workflows.errors", "WorkflowCancelledByUser"),
)


class ToolError(Exception):
    """A failure for the model to read. Say what happened and what to send instead.

    With `retryable=True` the tool is run again, at most twice, within its deadline.
    """

    def __init__(self, message: str, retryable: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.retryable = retryable


class ConfigError(ValueError):
    """A mistake in how toolkeep was set up. One that shows only in a call denies that call."""


class Denied(ToolError):
    """A policy or a person refused the call. `cause` is the policy's own error, if it had one."""

    def __init__(self, message: str, cause: ToolError | None = None) -> None:
        super().__init__(message)
        self.cause = cause


class TimedOut(ToolError):
    """The call passed its deadline."""


class Cancelled(ToolError):
    """The caller stopped the call, or closed the registry."""

    def __init__(self, message: str = "not run: the call was cancelled") -> None:
        super().__init__(message)


def kind_of(error: BaseException) -> str:
    """For the model, of a failure in the host's code: its text may hold a secret."""
    return str(error) if isinstance(error, ConfigError | ToolError) else type(error).__name__


def check_not_async(function: object, name: str) -> None:
    if inspect.iscoroutinefunction(function):
        raise ConfigError(f"{name} can't be an async function; await in the adapter's context")


def passes_through(error: BaseException) -> bool:
    """Otherwise it is a failure, which becomes a result."""
    if not isinstance(error, Exception):
        return not isinstance(error, SystemExit)  # a tool's sys.exit() is that tool's failure
    if isinstance(error, ExceptionGroup):
        return any(map(passes_through, error.exceptions))
    kinds = tuple(getattr(sys.modules.get(module), name, ()) for module, name in _INTERRUPTS)
    bad_resume = getattr(sys.modules.get("langgraph.errors"), "is_invalid_resume", None)
    return isinstance(error, kinds) or bool(bad_resume and bad_resume(error))


def is_pause(error: BaseException) -> bool:
    """Whether the framework will make the call again, once a person has answered."""
    ends = type(error).__name__ in ("ParentCommand", "WorkflowCancelledByUser")
    return isinstance(error, Exception) and passes_through(error) and not ends
