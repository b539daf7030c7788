"""The undo history, its diffs, and the user's settings for package managers."""

import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress

from .targets import answered, seeded

COLUMNS = {
    "facts": "value",
    "steps": "kind conversation title time position ended undone is_minor undone_paths bytes",
}


def with_undo(folder):
    from toolkeep import workspace_tools

    (folder / "ws").mkdir(exist_ok=True)
    config = {"tools": {"undo": {"path": folder / "state"}, "shell": {"sandbox": "off"}}}
    return workspace_tools(folder / "ws", preset="developer", config=config)


@seeded("a0null", "a1x", "b1a", "f0-1", 'c1["a", null]', "e21e9", "d2../canary", "j2[1]", "k1x")
def history(folder):
    from toolkeep import ToolError

    columns = [(table, name) for table, names in COLUMNS.items() for name in names.split()]
    file, canary = folder / "ws/a", folder / "canary"
    with with_undo(folder) as tools:
        file.write_text("before")
        checkpoint = tools.checkpoint()
        tools.execute("write_file", {"path": "a", "content": "after"})
        tools.execute("write_file", {"path": "b/c", "content": "new"})
    [database] = folder.glob("state/history/*/history.db")
    whole = shutil.copytree(database.parent, folder / "whole")
    canary.write_text("CANARY")

    def alter(text):
        """The input is a character that picks a column, one that picks a row, and a new value."""
        table, column = columns[(ord(text[0]) - ord("a")) % len(columns)]
        key = "name" if table == "facts" else "id"
        value = os.fsencode(text[2:])
        with suppress(ValueError):
            value = value.decode()
            value = None if value == "null" else float(value)
            value = int(value) if value and abs(value) < 2**62 and value % 1 == 0 else value
        with closing(sqlite3.connect(database)) as connection, connection:
            keys = connection.execute(f"SELECT {key} FROM {table}").fetchall()
            update = f"UPDATE OR IGNORE {table} SET {column} = ? WHERE {key} = ?"
            connection.execute(update, (value, *keys[ord(text[1]) % len(keys)]))

    def target(text):
        """Whatever was altered, a file is restored or left as it is, and the error is clear."""
        shutil.rmtree(database.parent)
        shutil.copytree(whole, database.parent)
        (folder / "ws/b").mkdir(exist_ok=True)
        (folder / "ws/b/c").write_text("new")
        file.write_text("after")
        alter(text.ljust(2))
        with with_undo(folder) as tools:
            with suppress(ToolError):
                tools.diff(checkpoint)
            answered(tools, "undo")
            tools.restore(checkpoint)
        assert file.read_text() in ("before", "after") and canary.read_text() == "CANARY"

    yield target


@seeded("\0\x01", "\x30 \n\x90x")
def journals(folder):
    from toolkeep import ToolError

    file = folder / "ws/a"
    with with_undo(folder) as tools:
        file.write_text("before")
        checkpoint = tools.checkpoint()
        tools.execute("write_file", {"path": "a", "content": "after"})
        [journal] = folder.glob("state/history/*/steps/*/journal")
        whole, true_diff = journal.read_bytes(), tools.diff(checkpoint)

        def target(text):
            """The input is pairs of a place and a byte. An altered record is never believed."""
            altered, edits = bytearray(whole), os.fsencode(text)
            for place, byte in zip(edits[::2], edits[1::2], strict=False):
                altered[place * len(whole) // 256] = byte
            journal.write_bytes(altered)
            with suppress(ToolError):
                assert tools.diff(checkpoint) in (true_diff, "")

        yield target


@seeded("/\0A=b c\0B='\"$(c)\n\0", "/tmp\0A B=c\0=\0PATH=\0f%%=() { a; }\0")
def shell_states(folder):
    from toolkeep._shell.state import ShellState

    bash = shutil.which("bash")

    def target(text):
        """The input is what a shell reports. The next one gets those values, and runs nothing."""
        state = ShellState(str(folder / "state"))
        state._update(os.fsencode(f"/\0{text}"), {})
        code = ShellState(str(folder / "state"))._as_code()
        done = subprocess.run(
            [bash, "-c", f"{code}\n/usr/bin/env -0"],
            env={"PATH": str(folder)},
            cwd=folder,
            capture_output=True,
        )
        shown = dict(each.partition("=")[::2] for each in os.fsdecode(done.stdout).split("\0"))
        for name, value in state._variables.items():
            assert shown.get(name) == value or name.isupper(), name  # bash owns some of those

    yield target


@seeded(
    *("a§a\nb\nc\n§a\nB\nc", 'a "b"\t§\ufeffa\r\n--- b\r\n§\\ No newline\rc\n', "é§§\n"),
    "k§a\n§a\nA_KEY=u8Zk2pQ7vXr4Lm9sT1wY\n",
)
def diffs(folder):
    from toolkeep._policy.secrets.filter import BY_SHAPE, Filter

    secrets = Filter(BY_SHAPE, for_model=False)

    def target(text):
        """The input is `name§before§after`. Git must make the one from the other with our diff."""
        name, before, after = ["", "", *text.split("§", 2)][-3:]
        if re.search("[\0-\b\x0e-\x1f\x7f\udc80-\udcff]", before + after):  # perhaps not text
            return
        file = folder / "ws" / ("f" + re.sub(r"[\0/.]", "", name[:40]))
        file.write_bytes(before.encode())
        checkpoint = tools.checkpoint()
        tools.execute("write_file", {"path": file.name, "content": after})
        written, patch = file.read_bytes(), tools.diff(checkpoint)
        if written != before.encode():
            file.write_bytes(before.encode())
            apply = ["git", "apply", "--whitespace=nowarn"]
            refused = subprocess.run(apply, input=patch.encode(), cwd=file.parent).returncode
            if refused:  # which is right only if the diff has a placeholder
                assert any(secrets.text(content) != content for content in (before, after))
            else:
                assert file.read_bytes() == written
        file.unlink()

    with with_undo(folder) as tools:
        yield target


@seeded(
    "registry=https://u:PASSWORD@a.test/\n@b:registry = //b.test\n",
    "[global]\nindex-url = https://u:PASSWORD@a.test/b?c\nextra-index-url = file:///a\n  /b\n",
    'index-url = "a"\n[[index]]\nurl = "https://u:PASSWORD@a.test"\ndefault = true\n',
    '[source.a]\nreplace-with = "b"\n[registries.b]\nindex = "sparse+https://u:PASSWORD@a.test"\n',
)
def tool_settings(folder):
    from toolkeep._runtime.registry import executor_of
    from toolkeep._shell.environment.tool_settings import read

    names = (".npmrc", "pip.conf", "uv.toml", ".yarnrc", ".gemrc", "settings.xml")

    def target(text):
        for name in names:
            (folder / name).write_bytes(os.fsencode(text))
            copy = read(str(folder / name), secrets, keeps_proxy=False)
            if copy and text.count("PASSWORD") == text.count("https://u:PASSWORD@a.test"):
                assert b"PASSWORD@" not in copy.content

    with with_undo(folder) as tools:
        secrets = executor_of(tools).workspaces.fixed.secrets
        yield target
