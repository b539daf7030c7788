"""The caller's working note, as each framework's `WorkingMemory` shows it to the model."""

import logging
from functools import partial

from .._core.errors import ToolError
from .._runtime.caller import Caller
from .._runtime.drivers import Driver
from ._store import Store

log = logging.getLogger("toolkeep")


async def note_for_prompt(store: Store, caller: Caller, driver: Driver) -> str:
    """Empty if there is none, if the run names nobody, or if the store is out of reach."""
    try:
        context = await caller.identify(driver)
        read = partial(store.note, namespace=context.user, session=context.session)
        note = await driver.off_loop(read)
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
