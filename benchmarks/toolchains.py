"""An edit and a test run with the user's warm caches, beside plain bash."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

from toolkeep import workspace_tools

from .levels import available_levels, confined, plain
from .measure import medians, row, table

GO_TEST = """package app
import ("encoding/json"; "net/url"; "testing")
func TestIt(t *testing.T) { u, _ := url.Parse("http://a/b"); json.Marshal(u) }
"""
GO = {"go.mod": "module app\ngo 1.20\n", "app_test.go": GO_TEST}
RUST = {
    "Cargo.toml": '[package]\nname = "app"\nedition = "2021"\n',
    "src/lib.rs": "#[test]\nfn it() { assert_eq!(6 * 7, 42) }\n",
}
PYTHON = {"test_app.py": "import httpx\ndef test_it():\n    assert httpx.URL('http://a/b').path\n"}
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
# Each has the program that it needs, its files, the one to edit, its comment sign and its command.
PROJECTS = {
    "`go test`": ("go", GO, "app_test.go", "//", "go test ./..."),
    "`cargo test`": ("cargo", RUST, "src/lib.rs", "//", "cargo test -q --offline"),
    "`pytest`": ("sh", PYTHON, "test_app.py", "#", PYTEST),
}


def compare(label, folder, command):
    levels = available_levels()
    registries = {level: workspace_tools(folder) for level in levels}
    inside = {level: confined(tools, level, command) for level, tools in registries.items()}
    took = medians(9, plain=plain(folder, command), **inside)
    for tools in registries.values():
        tools.close()
    cells = (cell for level in levels for cell in (took[level], took[level] / took["plain"]))
    row(label, took["plain"], *cells)


def main():
    heads = (head for level in available_levels() for head in (f"`{level}`, ms", "× plain"))
    table("With warm caches", "Plain, ms", *heads)
    for label, (program, files, edited, comment, command) in PROJECTS.items():
        if not shutil.which(program):
            continue
        with (
            tempfile.TemporaryDirectory() as folder,
            tempfile.TemporaryDirectory() as state,
            mock.patch.dict(os.environ, XDG_STATE_HOME=state, PYTHONDONTWRITEBYTECODE=""),
        ):
            for name, text in files.items():
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).write_text(text)
            compare(f"{label} after an edit", folder, f"echo '{comment}' >> {edited}; {command}")
            compare(f"{label} with nothing changed", folder, command)
