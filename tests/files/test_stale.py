"""`check_stale`: a write never erases what its conversation hasn't seen."""

import os

import pytest

from toolkeep import CallContext


@pytest.fixture
def tools(make, ws):
    (ws / "a").write_text("one\n")
    tools = make(approve=lambda request: True)
    tools.execute("read_file", {"path": "a"})
    return tools


def user_adds_a_line(file):
    times = file.stat().st_atime_ns, file.stat().st_mtime_ns
    file.write_text(file.read_text() + "mine\n")
    os.utime(file, ns=times)


def test_a_changed_file_is_refused_until_it_is_read_again(ws, call, refused):
    (ws / "link").symlink_to("a")
    user_adds_a_line(ws / "a")
    for path in ("a", "./a", "link", str(ws / "a")):
        assert "check_stale" in refused("write_file", path=path, content="x")
    assert (ws / "a").read_text() == "one\nmine\n"
    call("read_file", path="a")
    call("write_file", path="a", content="x")


def test_a_look_at_a_later_part_is_not_reading_it_again(ws, call, refused):
    user_adds_a_line(ws / "a")
    call("read_file", path="a", offset=3)
    assert "read on with offset=1" in refused("write_file", path="a", content="x")


def test_a_file_that_was_read_only_from_its_middle_is_watched(ws, call, refused):
    (ws / "b").write_text("one\ntwo\n")
    call("read_file", path="b", offset=2)
    user_adds_a_line(ws / "b")
    assert "check_stale" in refused("write_file", path="b", content="x")


def test_saving_the_same_content_or_deleting_is_no_change(ws, call):
    (ws / "saved").write_text("one\n")
    (ws / "saved").replace(ws / "a")
    call("write_file", path="a", content="two")
    (ws / "a").unlink()
    call("write_file", path="a", content="three")


OWN_CHANGES = [
    ("edit_file", {"path": "a", "old_string": "one", "new_string": "1"}),
    ("write_file", {"path": "a", "content": "more", "append": True}),
    ("shell_exec", {"command": "sed -i s/one/1/ a"}),
]


@pytest.mark.parametrize(("name", "args"), OWN_CHANGES)
def test_its_own_changes_do_not_count(ws, call, name, args):
    call(name, **args)
    assert (ws / "a").read_text() != "one\n"
    call("write_file", path="a", content="x")
    call("write_file", path="a", content="y")


@pytest.mark.parametrize(("name", "args"), OWN_CHANGES)
def test_its_own_changes_do_not_cover_for_someone_elses(ws, call, refused, name, args):
    user_adds_a_line(ws / "a")
    call(name, **args)
    assert "check_stale" in refused("write_file", path="a", content="x")


def test_what_it_wrote_or_moved_is_watched_too(ws, call, refused):
    call("write_file", path="d/new", content="x")
    call("move_file", source="d", destination="e")
    user_adds_a_line(ws / "e/new")
    assert "check_stale" in refused("write_file", path="e/new", content="y")


def test_another_conversation_is_someone_else(tools, refused):
    write = {"path": "a", "content": "theirs"}
    assert not tools.execute("write_file", write, context=CallContext(session="other")).is_error
    assert "check_stale" in refused("write_file", path="a", content="x")
