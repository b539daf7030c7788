"""Tells a failure, which becomes a result, from an exception that must pass through."""

import sys

# Looked up among the loaded modules, so that the core imports no framework.
_INTERRUPTS = (
    ("langgraph.errors", "GraphBubbleUp"),
    ("workflows.runtime.types.results", "WaitingForEvent"),
    ("workflows.errors", "WorkflowCancelledByUser"),
)


def passes_through(error: BaseException) -> bool:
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
