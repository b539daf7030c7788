import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.sampling import pytest_addoption, pytest_collection_modifyitems  # noqa: F401
from tests.sandbox.fixtures import full, guarded, level, pretend  # noqa: F401
from toolkeep import workspace_tools

# Seeded, so that a run can be repeated. TOOLKEEP_EXAMPLES makes a longer hunt.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TOOLKEEP_EXAMPLES", 200)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def state_folder(tmp_path_factory):
    """The undo history of a test must not land among the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True, scope="session")
def own_python():
    """As for a user who has activated the environment that runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{sys.prefix}/bin", prepend=os.pathsep)
        patch.delenv("VIRTUAL_ENV", raising=False)
        patch.delenv("PYENV_DIR", raising=False)
        yield


@pytest.fixture
def ws(tmp_path):
    """The workspace. Its parent is outside, and holds canaries."""
    (tmp_path / "ws").mkdir()
    return tmp_path / "ws"


@pytest.fixture
def canary(tmp_path):
    (tmp_path / "ws-other").mkdir()
    path = tmp_path / "ws-other" / "canary.txt"
    path.write_text("CANARY\n")
    return path


@pytest.fixture
def make(ws):
    """Makes registries for the workspace; keywords are `[tools.shell]` settings."""
    made = []

    def make(preset="coding", files=None, tools=None, approve=None, on_event=None, **shell):
        config = {"tools": {"shell": shell, "files": files or {}, **(tools or {})}}
        made.append(
            workspace_tools(ws, preset=preset, config=config, approve=approve, on_event=on_event)
        )
        return made[-1]

    yield make
    for registry in made:
        registry.close()


@pytest.fixture
def tools(make):
    return make(approve=lambda request: True)  # so that commands run without a sandbox too


@pytest.fixture
def call(tools):
    """Calls a tool that must succeed."""

    def call(name, /, **args):
        result = tools.execute(name, args)
        assert not result.is_error, result.text
        return result.text

    return call


@pytest.fixture
def refused(tools):
    """Calls a tool that must fail."""

    def refused(name, /, **args):
        result = tools.execute(name, args)
        assert result.is_error and result.text.startswith("error: "), result.text
        return result.text

    return refused


@pytest.fixture
def data():
    """Outside test data, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("TOOLKEEP_DATA", default))
    if not folder.is_dir():
        pytest.skip("no outside test data; set TOOLKEEP_DATA")
    return folder
