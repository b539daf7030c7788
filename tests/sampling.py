"""`--sample=SEED` runs every test function, but only one case of those that take time.

The seed picks the case. `run.py` gives the commit's id, so that all cases come up in turn.
"""

import zlib
from collections import defaultdict

import pytest

# These are quick, or are the promises about ways out, stored formats and the docs.
EVERY_CASE = (
    *("tests/config/", "tests/core/", "tests/documents/", "tests/files/", "tests/formats/"),
    *("tests/policy/", "tests/memory/test_migration.py", "tests/secrets/test_values.py"),
    *("tests/sandbox/test_canaries.py::test_the_canary_table", "tests/test_fuzz.py"),
    "tests/test_package.py::test_the_code_and_links",
    "tests/test_package.py::test_a_package_imports",
)


def pytest_addoption(parser):
    parser.addoption("--sample", metavar="SEED", help=__doc__.splitlines()[0])


@pytest.hookimpl(trylast=True)  # after -k and -m have chosen
def pytest_collection_modifyitems(config, items):
    if (seed := config.getoption("sample")) is None:
        return
    cases = defaultdict(list)
    for item in items:
        is_whole = item.nodeid.startswith(EVERY_CASE)
        cases[item.nodeid if is_whole else item.nodeid.partition("[")[0]].append(item)
    chosen = {
        each[zlib.crc32(f"{seed} {name}".encode()) % len(each)] for name, each in cases.items()
    }
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]
