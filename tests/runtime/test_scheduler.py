from hypothesis import given
from hypothesis import strategies as st

from toolkeep._runtime.drivers import Driver, run_sync
from toolkeep._runtime.ordering.scheduler import Slot, scheduler

joins = st.tuples(st.sets(st.sampled_from("abc")), st.booleans())


@given(st.lists(joins | st.integers(0, 20), max_size=30))
def test_a_slot_is_ready_when_no_earlier_one_conflicts_with_it(steps):
    """A number releases one of the slots, whether it is ready or not."""
    own, slots = object(), []

    def conflicts(earlier, later):
        shared = set(earlier.keys) & set(later.keys)
        return shared and not (earlier.read_only and later.read_only)

    try:
        for step in steps:
            if isinstance(step, tuple):
                slots.append(Slot([(own, key) for key in step[0]], read_only=step[1]))
            elif slots:
                slots.pop(step % len(slots)).release()
            for index, slot in enumerate(slots):
                must_wait = any(conflicts(earlier, slot) for earlier in slots[:index])
                assert slot.is_ready != must_wait
                assert run_sync(slot.wait(Driver(), deadline=0)) != must_wait
    finally:
        for slot in slots:
            slot.release()
    assert not scheduler.slots_in([(own, key) for key in "abc"])
