"""All that this adapter reads of LlamaIndex beyond its public interface. It has a contract test."""

from contextlib import suppress


def work_item_number() -> int:
    """The workflow numbers each event that it hands to a step. It is 0 when it can't be told."""
    with suppress(ImportError, LookupError, AttributeError, ValueError):
        from workflows.runtime.types.results import StepWorkerStateContextVar

        return int(str(StepWorkerStateContextVar.get().state.work_item_id).rpartition("_")[2])
    return 0
