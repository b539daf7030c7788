import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from toolkeep._core.versions import OLDEST, version_problems


def install(folder, name, version):
    """The record of a package, which is found ahead of the real one's."""
    record = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


@pytest.mark.parametrize(
    ("version", "is_too_old"),
    [("0.3.27", True), ("1.1.3", True), ("1.2", False), ("1.10.0rc1", False)],
)
def test_a_release_that_is_too_old_is_named(tmp_path, monkeypatch, version, is_too_old):
    install(tmp_path, "langchain", version)
    monkeypatch.syspath_prepend(tmp_path)
    named = f"langchain 1.2.0 or later (found {version})"
    assert [named in problem for problem in version_problems()] == [True] * is_too_old


@pytest.mark.parametrize("extra", OLDEST)
def test_an_adapter_refuses_a_release_that_is_too_old(tmp_path, extra):
    name, oldest = next(iter(OLDEST[extra].items()))
    install(tmp_path, name, "0.1")
    command = [sys.executable, "-c", f"import toolkeep.{extra}"]
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    error = subprocess.run(command, env=env, capture_output=True, text=True).stderr
    assert "ConfigError" in error and f"pip install '{name}>={oldest}'" in error


def test_the_extras_have_the_same_bounds():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for extra, oldest in OLDEST.items():
        bounds = {line.split(",")[0] for line in project["optional-dependencies"][extra]}
        assert bounds >= {f"{name}>={version}" for name, version in oldest.items()}
