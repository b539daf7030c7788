"""The fuzz targets, on their seeds and on the inputs that once broke them."""

import pytest

from tests.fuzz import TARGETS

FINDS = {
    "globs": ["\nsrc\udcd6a.ts"],
    "images": ["GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0,\0\0\0\0\1"],
    "git_config": ['[remote "a,b\0"]\nurl = c'],
    "remote_requests": ["shell_exec§§no JSON"],
    "remote_answers": [
        '{"result": {"content": [{"type": "image", "data": "YQ=9", "mimeType": "image/png"}]}}'
    ],
}


@pytest.mark.parametrize("name", TARGETS)
def test_what_must_hold_does(name, tmp_path):
    with TARGETS[name].start(tmp_path) as target:
        for text in (*TARGETS[name].seeds, *FINDS.get(name, ())):
            target(text)
