"""All that the backend reads of LangGraph beyond its public interface. It has a contract test."""

from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig


@dataclass(frozen=True)
class TaskState:
    runtime: Any
    state: dict[str, Any]
    channels: list[str]


def task_state(config: RunnableConfig) -> TaskState | None:
    """The task that runs under this config, with its state as a `ToolNode` would find it."""
    settings = config.get("configurable", {})
    runtime, read = settings.get("__pregel_runtime"), settings.get("__pregel_read")
    if runtime is None or read is None:
        return None
    channels = list(read.args[1])
    return TaskState(runtime, read(channels, False), channels)
