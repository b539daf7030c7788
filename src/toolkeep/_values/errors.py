"""Errors for the model, and errors for the programmer."""


class ToolError(Exception):
    """A failure for the model to read. Say what happened and what to send instead.

    With `retryable=True` the tool is run again, at most twice, within its deadline.
    """

    def __init__(self, message: str, retryable: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.retryable = retryable


class ConfigError(ValueError):
    """A mistake in how toolkeep was set up. It is raised, never shown to the model."""
