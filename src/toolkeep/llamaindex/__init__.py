"""toolkeep for LlamaIndex."""

from .._core.versions import require_versions

require_versions("llamaindex")

try:
    import llama_index.core  # noqa: F401
except ImportError as error:
    raise ImportError(
        "toolkeep.llamaindex needs llama-index-core; install the extra with: "
        "pip install 'toolkeep[llamaindex]'"
    ) from error

from ._approval import ApprovalEvent, ask_by_event  # noqa: E402
from ._foreign import from_llamaindex  # noqa: E402
from ._retriever import MemoryRetriever  # noqa: E402
from ._tools import ToolActivity, to_llamaindex  # noqa: E402
from ._working_memory import WorkingMemory  # noqa: E402

__all__ = [
    "ApprovalEvent",
    "MemoryRetriever",
    "ToolActivity",
    "WorkingMemory",
    "ask_by_event",
    "from_llamaindex",
    "to_llamaindex",
]
