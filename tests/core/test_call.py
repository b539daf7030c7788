import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

from toolkeep import CallContext


def test_a_cancellation_is_an_event_that_wakes_all_who_wait():
    cancellation = CallContext().cancellation
    assert isinstance(cancellation, threading.Event) and "unset" in repr(cancellation)
    assert not cancellation.wait(0.001)
    with ThreadPoolExecutor(8) as pool:
        waits = [pool.submit(cancellation.wait, 30) for _ in range(8)]
        cancellation.set()
        assert all(wait.result() for wait in waits)
    assert cancellation.is_set() and cancellation.wait()
    assert not pickle.loads(pickle.dumps(cancellation)).is_set()
    cancellation.clear()
    assert not cancellation.is_set()
