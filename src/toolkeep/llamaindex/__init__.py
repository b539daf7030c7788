"""toolkeep for LlamaIndex."""

try:
    import llama_index.core  # noqa: F401
except ImportError as error:
    raise ImportError(
        "toolkeep.llamaindex needs llama-index-core; install the extra with: "
        "pip install 'toolkeep[llamaindex]'"
    ) from error

from ._tools import ToolProgress, to_llamaindex

__all__ = ["ToolProgress", "to_llamaindex"]
