"""The fuzz targets, on their seeds and on the inputs that once broke them."""

import pytest

from tests.fuzz import TARGETS

FINDS = {
    "globs": ["\nsrc\udcd6a.ts"],
}


@pytest.mark.parametrize("name", TARGETS)
def test_what_must_hold_does(name, tmp_path):
    with TARGETS[name].start(tmp_path) as target:
        for text in (*TARGETS[name].seeds, *FINDS.get(name, ())):
            target(text)
