"""The fuzz targets, on their seeds and on the inputs that once broke them."""

import pytest

from tests import fuzz

FINDS = {
    "globs": ["\nsrc\udcd6a.ts"],
}


@pytest.mark.parametrize("name", fuzz.SEEDS)
def test_what_must_hold_does(name, tmp_path):
    with getattr(fuzz, name)(tmp_path) as target:
        for text in (*fuzz.SEEDS[name], *FINDS.get(name, ())):
            target(text)
