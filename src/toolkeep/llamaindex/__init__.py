"""toolkeep for LlamaIndex."""

try:
    import llama_index.core  # noqa: F401
except ImportError as error:
    raise ImportError(
        "toolkeep.llamaindex needs llama-index-core; install the extra with: "
        "pip install 'toolkeep[llamaindex]'"
    ) from error

from ._approval import ApprovalEvent, ask_by_event
from ._tools import ToolActivity, to_llamaindex
from ._working_memory import WorkingMemory

__all__ = ["ApprovalEvent", "ToolActivity", "WorkingMemory", "ask_by_event", "to_llamaindex"]
