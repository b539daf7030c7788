"""Finds the user that a LlamaIndex run names."""

from workflows import Context

from .._runtime.caller import user_ids_in
from .._runtime.drivers import Driver


async def user_ids_of(run: Context | None, driver: Driver) -> list[object]:
    """The `user_id` in the run's store, or else in the `state` that an agent keeps there."""
    if run is None:
        return []
    # Not `store.get`, which in older releases waits for a step that is editing the state.
    reading = run.store.get_state()
    stored = await (reading if driver.loop else driver.settle(reading))
    return user_ids_in(stored) or user_ids_in(getattr(stored, "state", None))
