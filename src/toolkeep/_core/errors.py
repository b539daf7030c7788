"""Errors for the model, and errors for the programmer."""

import inspect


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
