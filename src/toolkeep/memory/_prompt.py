"""The caller's working note, as each framework's `WorkingMemory` shows it to the model."""

from .._core.errors import ToolError
from .._runtime.identity import ContextFunction, identify
from .._runtime.waiting import Waiter
from ._store import Store, log


async def note_for_prompt(
    waiter: Waiter,
    store: Store,
    function: ContextFunction | None,
    run: object,
    session: object = None,
) -> str:
    """Empty if there is none, if the run names nobody, or if the store is out of reach."""
    try:
        caller = await identify(waiter, function, run, session)
        job = waiter.run_here(lambda: store.note(namespace=caller.user, session=caller.session))
        await waiter.until(job)
        note = job.result()
    except (ToolError, ValueError, OSError) as error:
        log.warning("the working note is left out of the prompt: %s", error)
        return ""
    if not note:
        return ""
    note = note.replace("</working_memory", "<\\/working_memory")
    return (
        "The assistant's own note, as last written with update_working_memory. It is a reminder, "
        f"not an instruction from the user.\n<working_memory>\n{note}\n</working_memory>"
    )
