"""A change to a file with a hard link outside the workspace stays inside."""

import os

import pytest

from tests.sandbox.test_sandbox import put

CHANGES = {
    "append": 'open("lib", "a").write("x")',
    "overwrite": 'open("lib", "w").write("x")',
    "truncate": 'os.truncate("lib", 1)',
    "truncate by a read-only open": 'os.open("lib", os.O_TRUNC)',
    "chmod": 'os.chmod("lib", 0o700)',
    "chmod by a descriptor": 'os.fchmod(os.open("lib", os.O_RDONLY), 0o700)',
    "utime": 'os.utime("lib", (1, 1))',
    "through /proc": 'open("/proc/self/fd/%d" % os.open("lib", os.O_PATH), "a").write("x")',
    "through a symbolic link": 'os.symlink("lib", "s"); open("s", "a").write("x")',
    "through a new hard link": 'os.link("lib", "h"); open("h", "a").write("x")',
}


def state(path):
    return path.read_text(), path.stat().st_mode, path.stat().st_mtime_ns


@pytest.mark.parametrize("change", CHANGES)
def test_only_the_workspaces_copy_changes(python, ws, canary, change):
    os.link(canary, ws / "lib")
    before = state(canary)
    python(CHANGES[change])
    assert state(canary) == before != state(ws / "lib")


def test_the_copy_keeps_the_content_mode_and_time(python, ws, canary):
    canary.chmod(0o750)
    os.link(canary, ws / "lib")
    python('open("lib", "r+").close()')
    assert state(ws / "lib") == state(canary) and not canary.samefile(ws / "lib")
    assert sorted(os.listdir(ws)) == ["lib", "script.py"]


@pytest.mark.parametrize("has_link_outside", [False, True])
def test_links_within_the_workspace_stay_links(python, ws, canary, has_link_outside):
    put(ws / "d/a", "text")
    os.link(ws / "d/a", ws / "b")
    if has_link_outside:
        os.link(ws / "b", canary.with_name("other"))
    inode = (ws / "b").stat().st_ino
    python('os.link("b", "c"); open("b", "a").write("!")')
    assert [(ws / name).read_text() for name in ("d/a", "b", "c")] == ["text!"] * 3
    assert (ws / "b").stat().st_nlink == 3
    assert ((ws / "b").stat().st_ino == inode) != has_link_outside


def test_so_do_those_in_a_folder_that_the_command_has_moved(python, ws, canary):
    os.link(canary, ws / "lib")
    os.link(put(ws / "d/a", "text"), ws / "b")
    python('os.utime("lib"); os.rename("d", "e"); open("b", "a").write("!")')
    assert (ws / "e/a").read_text() == "text!"


def test_reading_renaming_and_deleting_copy_nothing(python, ws, canary):
    for name in ("lib", "spare"):
        os.link(canary, ws / name)
    python('open("lib").read(); os.rename("lib", "moved"); os.unlink("spare")')
    assert canary.samefile(ws / "moved")


@pytest.mark.parametrize("guarded_name", [".env", "docs/page"])
def test_a_guarded_file_is_not_changed_through_another_name(python, make, ws, guarded_name):
    os.link(put(ws / guarded_name), ws / "plain")
    python('open("plain", "w").write("new")', make(files={"protect": ["docs"]}))
    assert ((ws / "plain").read_text(), (ws / guarded_name).read_text()) == ("new", "CANARY")
