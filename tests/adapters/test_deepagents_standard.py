"""LangChain's standard tests for a sandbox, on the backend with preset `coding`."""

from functools import wraps
from inspect import iscoroutinefunction

import pytest
from langchain_tests.integration_tests.sandboxes import SandboxIntegrationTests

from toolkeep import workspace_tools
from toolkeep.deepagents import WorkspaceBackend

pytestmark = pytest.mark.filterwarnings("ignore:Class-scoped fixtures defined as instance methods")

OUTPUT = "output over max_output_bytes, 128 KiB, is cut"
ABSOLUTE = "it wants relative paths, and deepagents' protocol demands absolute ones"


def fails(name, reason):
    """The standard test as it is, which must fail on one of its assertions."""
    original = getattr(SandboxIntegrationTests, name)

    def test(*args, **fixtures):
        original(*args, **fixtures)

    async def async_test(*args, **fixtures):
        await original(*args, **fixtures)

    mark = pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
    return mark(wraps(original)(async_test if iscoroutinefunction(original) else test))


class TestSandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def sandbox(cls, tmp_path_factory):
        cls.sandbox_root_dir = root = str(tmp_path_factory.mktemp("standard"))
        # The approver lets commands run on a machine without a sandbox too.
        with workspace_tools(root, preset="coding", approve=lambda request: True) as tools:
            yield WorkspaceBackend(tools)

    test_execute_large_stdout_payload = fails("test_execute_large_stdout_payload", OUTPUT)
    test_aexecute_large_stdout_payload = fails("test_aexecute_large_stdout_payload", OUTPUT)
    test_glob = fails("test_glob", ABSOLUTE)
    test_glob_basic_pattern = fails("test_glob_basic_pattern", ABSOLUTE)
    test_glob_hidden_files_explicitly = fails("test_glob_hidden_files_explicitly", ABSOLUTE)
    test_glob_with_character_class = fails("test_glob_with_character_class", ABSOLUTE)
    test_glob_with_question_mark = fails("test_glob_with_question_mark", ABSOLUTE)
    test_glob_with_directories = fails(
        "test_glob_with_directories", "deepagents' protocol says that glob matches only files"
    )
    test_write_existing_file_fails = fails(
        "test_write_existing_file_fails", "deepagents' protocol says that write overwrites"
    )


async def test_large_output_passes_with_a_higher_limit(make):
    backend = WorkspaceBackend(make(tools={"max_output_bytes": 1 << 20}, approve=lambda r: True))
    SandboxIntegrationTests.test_execute_large_stdout_payload(TestSandbox(), backend)
    await SandboxIntegrationTests.test_aexecute_large_stdout_payload(TestSandbox(), backend)
