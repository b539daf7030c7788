"""For what a test can only see by looking again, such as a file or a process."""

import time


def wait_until(condition, timeout=60):
    """Returns the condition's value. The timeout only ends a test that has failed."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value
