import pytest

from tests.sandbox.agent import run_python


@pytest.fixture
def python(guarded, make, ws):
    """Runs a script at level guarded, which must succeed. Returns what it printed."""
    return lambda script, **shell: run_python(make(**shell), ws, script)
