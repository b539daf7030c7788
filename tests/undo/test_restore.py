import os
import shutil
import subprocess

import pytest

from toolkeep import CallContext, ConfigError, ToolError, workspace_tools


def label_to_take_back(result):
    return result.text.rpartition("restore to ")[2]


def test_a_checkpoint_outlives_the_program_and_a_restore_can_be_taken_back(start, ws, snapshot):
    (ws / "a").write_text("1")
    first, before = start(), snapshot()
    checkpoint = first.checkpoint()
    first.run("rm a; mkdir a; ln -s a b")
    after = snapshot()
    first.tools.close()
    second = start()
    result = second.restore(checkpoint)
    assert snapshot() == before and result.text.startswith("restored: a\nremoved: b\n")
    second.restore(label_to_take_back(result))
    assert snapshot() == after
    second.undo()
    assert snapshot() == before


def test_what_others_changed_is_left_alone_and_named(agent, ws):
    checkpoint = agent.checkpoint()
    for name in ("mine", "edited", "between", "shared", "d/mine"):
        agent.write(name, "agent")
    for name in ("edited", "between", "users", "d/users"):
        (ws / name).write_text("user")
    agent.run("echo -n again >> between")
    agent.other("b").run("echo -n b | tee shared theirs")
    assert agent.restore(checkpoint).text.splitlines()[:-1] == [
        "removed: d/mine, mine",
        "left alone (changed by someone else): between, edited",
        "left alone (holds files that stay): d/",
        "left alone (changed by another conversation): shared, theirs",
    ]
    texts = {name: (ws / name).read_text() for name in ("between", "edited", "shared")}
    assert texts == {"between": "useragain", "edited": "user", "shared": "b"}


def test_the_users_edit_from_before_a_command_is_what_comes_back(agent, ws):
    (ws / "a").write_text("1")
    checkpoint = agent.checkpoint()
    (ws / "a").write_text("2")  # the same size, and perhaps within the same tick of the clock
    agent.run("echo -n 3 > a")
    agent.restore(checkpoint)
    assert (ws / "a").read_text() == "2"


def test_a_change_that_keeps_the_size_and_the_time_is_seen(agent, ws):
    (ws / "a").write_text("1")
    agent.run("sleep 0.03")
    agent.run("touch -r a t; echo -n 2 > a; touch -r t a; rm t")
    assert agent.tools.history(1)[0].files == ("a",)


def test_a_restore_in_the_wrong_conversation_says_what_works(agent):
    checkpoint = agent.checkpoint()
    agent.other("thread").write("a", "1")
    assert "pass the context" in agent.restore(checkpoint).text
    assert "removed: a" in agent.other("thread").restore(checkpoint).text


def test_a_program_that_names_nobody_means_every_caller(agent, snapshot):
    checkpoint = agent.tools.checkpoint()
    agent.other("thread").write("a", "1")
    agent.tools.execute("write_file", {"path": "b", "content": ""}, context=CallContext("ann"))
    assert "b/a" in agent.tools.diff(checkpoint) and agent.tools.execute("undo").is_error
    agent.tools.restore(checkpoint)
    assert not snapshot()


def test_a_planted_link_is_never_followed(agent, ws, canary):
    agent.run("mkdir d e; echo 1 > d/canary.txt; echo 1 > f; chmod 700 e")
    checkpoint = agent.checkpoint()
    agent.run("rm d/canary.txt; echo 2 > f; chmod 755 e; echo CANARY > e/canary.txt")
    for name in "de":
        shutil.rmtree(ws / name)
        (ws / name).symlink_to(canary.parent)
    (ws / "f").unlink()
    (ws / "f").symlink_to(canary)
    mode = canary.parent.stat().st_mode
    assert agent.restore(checkpoint).text.startswith("no file was changed")
    assert canary.read_text() == "CANARY\n" and canary.parent.stat().st_mode == mode


def test_the_commands_own_links_are_replaced_and_not_written_through(start, ws, canary, snapshot):
    agent = start("off")
    agent.run("mkdir d; echo 1 > d/canary.txt; echo 1 > soft; echo CANARY > hard; chmod 700 hard")
    before, status = snapshot(), canary.stat()
    agent.run(f"rm -r d; ln -s {canary.parent} d; ln -sf {canary} soft; ln -f {canary} hard")
    agent.undo()
    assert snapshot() == before
    assert canary.read_text() == "CANARY\n" and canary.stat().st_mode == status.st_mode


def test_a_protected_path_is_not_written(start, ws):
    agent = start("off", files={"protect": ["docs"]})
    agent.run("mkdir docs; echo 1 > docs/a")  # only an unconfined command can
    assert "(hidden or protected): docs/, docs/a" in agent.undo() and (ws / "docs/a").exists()


def test_a_restored_file_is_not_setuid(agent, ws):
    agent.run("touch a; chmod 4755 a")
    agent.run("rm a")
    agent.undo()
    assert (ws / "a").stat().st_mode & 0o7777 == 0o755


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give files away")
def test_roots_restore_leaves_files_to_their_owner(agent, ws):
    agent.write("d/a", "1")
    os.chown(ws, 1234, 1234)
    agent.run("rm -r d")
    agent.undo()
    assert (ws / "d/a").stat().st_uid == 1234


@pytest.mark.slow
def test_locked_folders_and_files_come_back_without_privileges(spawn, ws, snapshot):
    (ws / "locked/deep").mkdir(parents=True)
    (ws / "readonly").mkdir(0o555)
    (ws / "locked/deep/a").write_text("1")
    (ws / "file").write_text("1")
    before = snapshot()
    without_root = """
        import ctypes
        header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        if sys.platform == "linux":
            assert ctypes.CDLL(None).capset(header, none) == 0
    """
    code = """
        checkpoint = tools.checkpoint()
        for command in (
            "echo 2 > locked/deep/a; chmod 755 readonly; touch readonly/new; chmod 555 readonly",
            "chmod 0 file locked; mkdir new; touch new/a; chmod 500 new",
        ):
            tools.execute("shell_exec", {"command": command})
        print(tools.restore(checkpoint))
    """
    process = spawn(code, without_root)
    assert "left alone" not in process.stdout.read() and process.wait() == 0
    assert snapshot() == before


@pytest.mark.parametrize("label", ["", "1", "1-000000", "x", "9" * 40, "²", None])
def test_an_unknown_checkpoint_is_refused(agent, ws, label):
    agent.checkpoint()
    agent.write("a", "1")
    result = agent.restore(label)
    assert result.is_error and "no checkpoint" in result.text and (ws / "a").exists()
    with pytest.raises(ToolError, match="no checkpoint"):
        agent.diff(label)


def test_without_undo_the_methods_name_the_setting(ws):
    with pytest.raises(ConfigError, match="undo"):
        workspace_tools(ws, config={"tools": {"undo": False}}).checkpoint()


def test_git_applies_the_diff(agent, ws, snapshot):
    (ws / "long").write_text("".join(f"line {number}\n" for number in range(40)))
    (ws / "dos file").write_bytes(b"\xef\xbb\xbfa\r\nb\x0cc\r\n")
    (ws / "gone").write_text("no newline")
    (ws / "tool").write_text("é\n")
    (ws / "turns").write_text("into a link\n")
    (ws / "latin").write_bytes("größer\n".encode("latin-1"))
    (ws / "wide").write_text("größer\n", "utf-16")
    (ws / "from/below").mkdir(parents=True)
    for name in ("from/below/a", "from/b", "renamed"):
        (ws / name).write_text(name)
    checkpoint = agent.checkpoint()
    agent.run(
        "sed -i -e 2d -e s/30/x/ long; sed -i s/a/z/ 'dos file'; rm gone; chmod +x tool;"
        "ln -sf long turns; mkdir d; touch d/empty; echo x > $'odd\\n\"name';"
        "echo é >> latin; printf 'a\\0' >> wide; head -c 300 /dev/urandom > noise;"
        "mv from to; echo more >> to/b; mv renamed other"
    )
    after, diff = snapshot(), agent.diff(checkpoint)
    assert "-line 30\n+line x\n" in diff
    agent.restore(checkpoint)
    assert agent.diff(checkpoint) == ""
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=ws, check=True)
    assert snapshot() == after


def test_the_diff_reads_other_encodings_and_names_what_it_cannot_show(agent, ws):
    (ws / "wide").write_text("größer\n", "utf-16")
    checkpoint = agent.checkpoint()
    agent.write("wide", "kleiner\n")
    agent.run(r"mkdir empty; printf '\x89PNG\r\n\x1a\n\0\0\0\rIHDR' > a.png; mkfifo pipe")
    lines = agent.diff(checkpoint).splitlines()
    assert {"# the folder empty/ was created", "# pipe was created; not in the history"} < {*lines}
    assert {"# -größer", "# +kleiner", "GIT binary patch"} < set(lines)


def test_a_preview_says_what_would_change_and_changes_nothing(agent, ws, snapshot):
    agent.run("mkdir d; touch a b d/c")
    checkpoint = agent.checkpoint()
    agent.run("echo 1 | tee a b new; mv d e")
    (ws / "b").write_text("the user's")
    before = snapshot()
    expected = [
        "would be restored: a",
        "would be removed: new",
        "would be moved back: e/ to d/",
        "left alone (changed by someone else): b",
    ]
    result = agent.tools.restore(checkpoint, preview=True, context=agent.context)
    assert result.text.splitlines() == expected == agent.undo(preview=True).splitlines()[1:]
    assert snapshot() == before and "moved back: e/ to d/" in agent.undo()


async def test_the_history_lists_the_steps_and_each_is_a_checkpoint(agent, snapshot):
    assert agent.tools.history() == []
    checkpoint = await agent.tools.acheckpoint()
    agent.write("a", "1")
    agent.other("b").run("mv a b")
    steps = await agent.tools.ahistory()
    assert [(step.kind, step.session, step.files) for step in steps] == [
        ("command", "b", ("a", "b")),
        ("files", "a", ("a",)),
        ("checkpoint", None, ()),
    ]
    assert agent.tools.history(context=agent.context) == [steps[1]] and steps[2].id == checkpoint
    assert "b/b" in await agent.tools.adiff(checkpoint)
    await agent.tools.arestore(steps[0].id)
    assert set(snapshot()) == {"a"}


@pytest.mark.parametrize("preset", ["strict", "coding"])
def test_every_preset_that_writes_records(full, ws, preset):
    with workspace_tools(ws, preset=preset) as tools:
        checkpoint = tools.checkpoint()
        tools.execute("write_file", {"path": "a", "content": "1"})
        assert "[" not in tools.execute("shell_exec", {"command": "touch b"}).text
        assert "removed: a, b" in tools.restore(checkpoint).text and "undo" not in tools
