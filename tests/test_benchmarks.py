"""The benchmarks that reach into private code still run. Nothing here judges a time."""

import shutil

import pytest

from benchmarks import shell


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_bubblewrap_runs_a_command_with_our_mounts(full, ws, capsys):
    shell.compare("small", str(ws))
    assert capsys.readouterr().out.count("|") == 8
