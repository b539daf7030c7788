"""The folder `origins-1` says which files with a secret's name are the agent's own."""

import hashlib
import os
from pathlib import Path

import pytest

SAMPLES = Path(__file__).with_name("origins-1")
SAMPLE_INODE, SAMPLE_MTIME = "1234567", 1_700_000_000 * 10**9


@pytest.fixture
def origins(ws, tmp_path, monkeypatch):
    """Where each sample belongs."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    folder = tmp_path / "state/toolkeep/origins-1"
    folder.mkdir(parents=True)
    own = hashlib.sha256(os.fsencode(ws)).hexdigest()[:24]
    return {"workspace": folder / own, "shared": folder / "shared"}


@pytest.fixture
def can_read(make):
    return lambda path: not make("developer").execute("read_file", {"path": path}).is_error


def users_key(path):
    """Makes the file that the shared sample names, and gives the sample with its inode."""
    path.parent.mkdir(parents=True)
    path.write_text("the user's key\n")
    os.utime(path, ns=(SAMPLE_MTIME, SAMPLE_MTIME))
    return (SAMPLES / "shared").read_text().replace(SAMPLE_INODE, str(path.stat().st_ino))


def test_a_key_that_the_sample_calls_the_agents_can_be_read(ws, origins, can_read):
    for name in ("first", "second", "third"):
        (ws / f"{name}.key").write_text(f"{name} key\n")
    assert not can_read("first.key")
    origins["workspace"].write_bytes((SAMPLES / "workspace").read_bytes())
    assert can_read("first.key") and can_read("second.key") and not can_read("third.key")


def test_a_key_that_the_sample_calls_the_users_stays_hidden_in_a_package(ws, origins, can_read):
    sample = users_key(ws / "node_modules/a/b.key")
    (ws / "node_modules/a/package.json").write_text("{}")
    assert can_read("node_modules/a/b.key")
    origins["shared"].write_text(sample)
    (ws / "node_modules/a/b.key").chmod(0o600)  # or the first verdict may be remembered
    assert not can_read("node_modules/a/b.key")


def test_what_is_written_today_is_like_the_samples(ws, origins, make, can_read):
    tools = make("developer")
    for name in ("first", "second"):
        tools.execute("write_file", {"path": f"{name}.key", "content": f"{name} key\n"})
    assert origins["workspace"].read_bytes() == (SAMPLES / "workspace").read_bytes()
    sample = users_key(ws / "keys/b.key")
    assert not can_read("keys/b.key") and origins["shared"].read_text() == sample
