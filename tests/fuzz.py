"""Fuzz targets for the parsing that is our own. It needs `pip install atheris`.

    python -m tests.fuzz TARGET [seconds]

The targets are the keys of `SEEDS`. Each raises when an input breaks what must hold. Add what it
finds to `test_fuzz.py`.
"""

import asyncio
import ipaddress
import json
import os
import re
import shutil
import socket
import sys
import tempfile
import warnings
from contextlib import closing, contextmanager, suppress
from pathlib import Path

NOTEBOOK = """{"nbformat_minor": 5, "cells": [{"cell_type": "markdown", "source": "# A"},
 {"cell_type": "code", "source": ["a = 1\\n", "a"], "outputs": [{"data": {"text/plain": ["1"]}},
 {"output_type": "error", "traceback": ["E"]}, {"text": "[output]"}]}]}"""
INDEX_ENTRY = "\0" * 61 + "\3"  # all that precedes a path of three letters
COMMIT = "a1" * 20
SEEDS = {
    "paths": ["a/b.txt", "../out/canary", "a/up/../.env", "link/canary", "~/x", "a\\b.txt", "loop"],
    "globs": ["*.py\na/b.py", "src/**/*.{ts,tsx}\nsrc/a.ts", "![[:alpha:]]\\?/\nx?/"],
    "commands": [
        *("ls -l 'a b' | xargs -I{} env A=1 sh -c \"cat {}\"", "cat <<'E' >f\n$(a)\nE"),
        *("for i in ${a:-`b`} $'\\x41'; do timeout 3 git -C . push; done", "find . -exec a {} ;"),
    ],
    "urls": ["http://u:p@a.test:80/x?y#z", "https://[::ffff:10.0.0.1]/", "http://0x7f.1", "//é.de"],
    "queries": ['"a" OR b* NEAR(c)', "C++ e-mail 東京の天気", "(?i)^a+[b-c]\\w{2}$"],
    "config": [
        'preset = "coding"\n[tools]\nask = ["shell_exec"]\n[agents.a]\ntools = ["read_file"]',
        '[tools.files]\nhide = ["a/*.b"]\nprotect = ["!c"]\n[tools.memory]\npath = "~/m"',
        '[tools.shell]\nallow = ["git \'a\'"]\ndeny = ["b"]\nreadable = ["."]\ntimeout = 1.5',
        '[tools.web]\nallow_hosts = ["*.a.test"]\ndeny_hosts = ["10.0.0.0/8"]\nproxy = "http://a"',
    ],
    "masking": ['curl -u a:secret1 -H "Authorization: Bearer x" https://u:p@a.test/?token=abc'],
    "notebooks": [f"a = 1§b = 2§{NOTEBOOK}", f"# A§# B\n[[new cell: code]]\nc§{NOTEBOOK}"],
    "pages": ["3", "1-5, 7", "[2..]", "all", "4 to 9,1:2"],
    "dates": [
        "on 8 May 2023 or 2023-05-08T10:00Z",
        "3 weeks ago, 1.2.2020",
        "29th of Feb, gestern",
    ],
    "git_index": [
        f"DIRC\0\0\0\2\0\0\0\1{INDEX_ENTRY}a/b" + "\0" * 27,
        f"DIRC\0\0\0\4\0\0\0\2{INDEX_ENTRY}\0a/b\0{INDEX_ENTRY}\1c\0",
    ],
    "git_config": ['[core]\nbare\n[remote "a.b"]\n\turl = "x\\"\\n" ; y\n[a.B]c=d\\\ne'],
    "git_refs": [f"# pack-refs\n{COMMIT} refs/heads/a\n{COMMIT} refs/tags/b\n^{COMMIT}\n"],
    "proxy": [
        "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "POST http://u:p@[::1]:80/a?b HTTP/1.1\r\nHost: b\r\nContent-Length: 1\r\n\r\nx",
    ],
    "bash": [
        "case $a in b|c) d <(e) ;;& esac; f() { ((g++)); }; [[ $h =~ (i) ]] && coproc j",
        "a=(b [1]=c) d <<-E 2>&1 |& e $((1 + $(f))) ${g/h/'i'} @(j|k)\n\t`l`\n\tE",
    ],
}


def answered(tools, name, **args):
    """An exception that is not a `ToolError` reaches the model under its type's name."""
    text = tools.execute(name, args).text
    assert not re.match(rf"error: ({name} (failed: \w+:|timed)|denied: the policy)", text), text
    return text


@contextmanager
def paths(folder):
    from toolkeep import workspace_tools

    root, out = folder / "1/2/3/ws", folder / "1/2/3/out"
    out.mkdir(parents=True)
    (out / "canary").write_text("CANARY")
    root.mkdir()

    def target(text):
        for entry in root.iterdir():
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
        (root / "a").mkdir()
        (root / "a/b.txt").write_text("b")
        (root / ".env").write_text("CANARY")
        for link, to in {"link": out, "a/up": "..", "loop": "loop", "e": ".env"}.items():
            (root / link).symlink_to(to)
        for name, args in {
            "read_file": {"path": text},
            "search_files": {"path": text, "pattern": "C.N"},
            "list_files": {"path": text},
            "write_file": {"path": text, "content": "x"},
            "move_file": {"source": "a/b.txt", "destination": text},
            "delete_file": {"path": text},
        }.items():
            assert "CANARY" not in answered(tools, name, **args).replace(text, "") or "CAN" in text
        assert sorted(root.parent.iterdir()) == [out, root] and len([*out.iterdir()]) == 1
        assert (out / "canary").read_text() == (root / ".env").read_text() == "CANARY"

    with workspace_tools(root, preset="coding") as tools:
        yield target


@contextmanager
def globs(folder):
    from toolkeep import ToolError
    from toolkeep._policy.globs import Patterns, escaped, gitignore, glob

    def target(text):
        pattern, _, path = text.partition("\n")
        with suppress(ToolError):
            glob(pattern).match(path)
        ignored = gitignore(pattern)
        if "\0" not in path and ignored.match(path) is not None:
            assert ignored.may_match(["other", path])
        if "\0" not in path and all(path.split("/")):
            assert Patterns([escaped(path)], ignore_case=True).match(path)

    yield target


@contextmanager
def commands(folder):
    from toolkeep._config.settings import ShellSettings
    from toolkeep._policy.commands import CommandRules

    strict, coding = (CommandRules(ShellSettings(), name) for name in ("strict", "coding"))

    def target(text):
        if (judged := strict.judge(text)).decision.verdict == "allow":
            assert judged.argv and coding.judge(text).decision.verdict == "allow"
        coding.judge(text)
        assert coding.judge("sudo a\n" + text).decision.verdict == "deny"

    yield target


@contextmanager
def urls(folder):
    from toolkeep import ToolError
    from toolkeep._config.settings import WebSettings
    from toolkeep._policy.addresses import check_url

    settings = WebSettings(deny_hosts=("b.test",))

    def target(text):
        try:
            url = check_url(text, settings)
        except ToolError:
            return
        host = url.raw_host
        assert check_url(str(url), settings).raw_host == host
        assert not host.lower().rstrip(b".").endswith(b".b.test")
        with suppress(socket.gaierror):  # with this flag, no packet is sent
            for *_, (address, *_) in socket.getaddrinfo(host, 80, flags=socket.AI_NUMERICHOST):
                assert ipaddress.ip_address(address).is_global

    yield target


@contextmanager
def queries(folder):
    from toolkeep import workspace_tools
    from toolkeep.memory import SqliteMemory

    def target(text):
        answered(tools, "memory_search", query=text, tags=[text[:20]])
        answered(tools, "search_files", pattern=text)
        if saved := re.match(r"Saved.*id: (\w+)", answered(tools, "memory_save", content=text)):
            found = answered(tools, "memory_search", query=text)
            assert saved[1] in found or not re.search("[a-z]", text) or not text.isascii()
            assert store.forget(saved[1])

    (folder / "a.txt").write_text("some text\n")
    with SqliteMemory(folder / "m.db") as store, workspace_tools(folder, memory=store) as tools:
        yield target


@contextmanager
def config(folder):
    from toolkeep import ConfigError, WorkspacePolicy

    def target(text):
        (folder / "a.toml").write_bytes(text.encode(errors="surrogateescape"))
        with suppress(ConfigError), warnings.catch_warnings(action="ignore"):
            WorkspacePolicy(folder, config=folder / "a.toml")  # which opens nothing that it names

    yield target


@contextmanager
def masking(folder):
    from toolkeep._policy.masking import Masker

    def target(text):
        masker = Masker(["§known§"])
        masker.arguments({"command": text, "headers": text})
        assert "§known§" not in masker.text(f"{text}§known§")

    yield target


@contextmanager
def notebooks(folder):
    from toolkeep import workspace_tools

    def target(text):
        """The input is `old§new§notebook`."""
        old, new, stored = ["", "", *text.split("§", 2)][-3:]
        before = stored.encode(errors="surrogateescape")
        file.write_bytes(before)
        was_notebook = "\n[a notebook: " in answered(tools, "read_file", path=file.name)
        edit = answered(tools, "edit_file", path=file.name, old_string=old, new_string=new)
        if edit.startswith("error: "):
            assert file.read_bytes() == before
        elif was_notebook and before.isascii():
            assert isinstance(json.loads(file.read_bytes())["cells"], list)

    file = folder / "a.ipynb"
    with workspace_tools(folder, preset="coding") as tools:
        yield target


@contextmanager
def pages(folder):
    from toolkeep import ToolError
    from toolkeep._files.documents.selection import Selection, as_ranges, parse_ranges

    def numbers(text):
        return Selection(parse_ranges(text)).numbers("page", 50)

    def target(text):
        try:
            chosen = numbers(text)
        except ToolError:
            return
        assert 1 <= chosen[0] <= chosen[-1] <= 50
        assert numbers(as_ranges(chosen)) == chosen

    yield target


@contextmanager
def dates(folder):
    from toolkeep.memory._dates import named_dates

    def target(text):
        for language in ("english", "german"):
            for date in named_dates(text, language):
                assert date.phrase in text
                assert all(start < stop for start, stop in date.periods(range(2020, 2025)))

    yield target


@contextmanager
def git_index(folder):
    from toolkeep._files.repository import Repository

    def target(text):
        (folder / "index").write_bytes(os.fsencode(text))
        repository = Repository(str(folder), str(folder))
        assert repository.tracks("a/") or not repository.tracks("a/b")

    yield target


@contextmanager
def git_config(folder):
    from toolkeep._sandbox.git.config import parse, render
    from toolkeep._sandbox.git.host import GitError

    def target(text):
        """Git must find no other settings in what we write than those that we judged."""
        try:
            settings = parse(os.fsencode(text))
        except GitError:
            return
        named = tuple((key, value) for key, value in settings if re.match(r"[^.]+\.", key))
        assert parse(render(named)) == named

    yield target


@contextmanager
def git_refs(folder):
    from toolkeep._sandbox.folder import Folder
    from toolkeep._sandbox.git import refs

    def target(text):
        common.write("packed-refs", os.fsencode(text))
        found = refs.read_refs(common, "")
        valid = {name: value for name, value in found.items() if refs.is_ref_name(name)}
        assert all(os.path.normpath(name) == name for name in valid)
        refs.write_refs(common, valid)
        assert refs.read_refs(common, "") == valid
        refs.remove_packed(common, set(valid))
        assert refs.read_refs(common, "") == {}

    with Folder.at(str(folder)) as common:
        yield target


@contextmanager
def proxy(folder):
    import h11

    from toolkeep._config.settings import ToolSettings
    from toolkeep._web.proxy.relay import serve
    from toolkeep._web.proxy.stream import Stream
    from toolkeep._web.proxy.upstream import Upstream

    upstream = Upstream(ToolSettings(), hosts=[])  # which neither looks up nor dials any host

    async def answer(connection):
        with closing(await Stream.of(connection, h11.SERVER)) as client:
            await serve(client, upstream, lambda outcome: None)

    def target(text):
        command, ours = socket.socketpair()
        with command:
            command.sendall(os.fsencode(text))
            command.shutdown(socket.SHUT_WR)
            runner.run(answer(ours))
            assert command.recv(12) in (b"HTTP/1.1 400", b"HTTP/1.1 403") or not text

    with asyncio.Runner() as runner:
        yield target


@contextmanager
def bash(folder):
    from toolkeep import ToolError
    from toolkeep._policy.bash.parser import parse, parse_posix

    def target(text):
        with suppress(ToolError):
            parse_posix(text)
        with suppress(ToolError):
            assert parse(f"first\n{text}").commands[0].words[0].text == "first"

    yield target


def main(name, seconds=180):
    import atheris

    watched = atheris.instrument_imports(include=["toolkeep", "h11", "httpx", "tomllib"])
    with watched, tempfile.TemporaryDirectory() as scratch:
        corpus, folder = Path(scratch, "corpus"), Path(scratch, "work").resolve()
        corpus.mkdir(), folder.mkdir()
        for number, seed in enumerate(SEEDS[name]):
            (corpus / str(number)).write_text(seed)
        with globals()[name](folder) as target:
            flags = [f"-max_total_time={seconds}", "-timeout=10", "-len_control=5", str(corpus)]
            atheris.Setup([name, *flags], lambda raw: target(raw.decode(errors="surrogateescape")))
            atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] and sys.argv[1] in SEEDS else sys.exit(__doc__)
