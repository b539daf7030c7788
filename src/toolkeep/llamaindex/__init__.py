"""toolkeep for LlamaIndex."""

from .._core.versions import require_extra

require_extra("llamaindex", "llama_index.core", "llama-index-core")

from ._approval import ApprovalEvent, ask_by_event  # noqa: E402
from ._foreign import from_llamaindex  # noqa: E402
from ._memory import MemoryRetriever, RecallBlock, WorkingMemory  # noqa: E402
from ._tools import ToolActivity, to_llamaindex  # noqa: E402

__all__ = [
    "ApprovalEvent",
    "MemoryRetriever",
    "RecallBlock",
    "ToolActivity",
    "WorkingMemory",
    "ask_by_event",
    "from_llamaindex",
    "to_llamaindex",
]
