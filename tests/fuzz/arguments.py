"""What a model or a user writes."""

import re
import shutil
import warnings
from contextlib import suppress

from .targets import answered, seeded


@seeded("a/b.txt", "../out/canary", "a/up/../.env", "link/canary", "~/x", "a\\b.txt", "loop")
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


@seeded("*.py\na/b.py", "src/**/*.{ts,tsx}\nsrc/a.ts", "![[:alpha:]]\\?/\nx?/")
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


@seeded(
    *("ls -l 'a b' | xargs -I{} env A=1 sh -c \"cat {}\"", "cat <<'E' >f\n$(a)\nE"),
    *("for i in ${a:-`b`} $'\\x41'; do timeout 3 git -C . push; done", "find . -exec a {} ;"),
)
def commands(folder):
    from toolkeep._config.presets import PRESETS
    from toolkeep._config.settings import ShellSettings
    from toolkeep._policy.commands import CommandRules

    strict, coding = (CommandRules(ShellSettings(), PRESETS[name]) for name in ("strict", "coding"))

    def target(text):
        if (judged := strict.judge(text)).decision.verdict == "allow":
            assert judged.argv and coding.judge(text).decision.verdict == "allow"
        coding.judge(text)
        assert coding.judge("sudo a\n" + text).decision.verdict == "deny"

    yield target


@seeded(
    "case $a in b|c) d <(e) ;;& esac; f() { ((g++)); }; [[ $h =~ (i) ]] && coproc j",
    "a=(b [1]=c) d <<-E 2>&1 |& e $((1 + $(f))) ${g/h/'i'} @(j|k)\n\t`l`\n\tE",
)
def bash(folder):
    from toolkeep import ToolError
    from toolkeep._policy.bash.parser import parse, parse_posix

    def target(text):
        with suppress(ToolError):
            parse_posix(text)
        with suppress(ToolError):
            assert parse(f"first\n{text}").commands[0].words[0].text == "first"

    yield target


@seeded('"a" OR b* NEAR(c)', "C++ e-mail 東京の天気", "(?i)^a+[b-c]\\w{2}$")
def queries(folder):
    from toolkeep import workspace_tools
    from toolkeep.memory import SqliteMemory
    from toolkeep.memory._record import MAX_QUERY

    def target(text):
        answered(tools, "memory_search", query=text, tags=[text[:20]])
        answered(tools, "search_files", pattern=text)
        if saved := re.match(r"Saved.*id: (\w+)", answered(tools, "memory_save", content=text)):
            found = answered(tools, "memory_search", query=text)
            has_word = re.search("[a-z]", text) and text.isascii() and len(text) <= MAX_QUERY
            assert saved[1] in found or not has_word
            assert store.forget(saved[1])

    (folder / "a.txt").write_text("some text\n")
    with SqliteMemory(folder / "m.db") as store, workspace_tools(folder, memory=store) as tools:
        yield target


@seeded(
    "on 8 May 2023 or 2023-05-08T10:00Z",
    "3 weeks ago, 1.2.2020",
    "29th of Feb, gestern",
)
def dates(folder):
    from toolkeep.memory._dates import named_dates

    def target(text):
        for language in ("english", "german"):
            for date in named_dates(text, language):
                assert date.phrase in text
                assert all(start < stop for start, stop in date.periods(range(2020, 2025)))

    yield target


@seeded("3", "1-5, 7", "[2..]", "all", "4 to 9,1:2")
def pages(folder):
    from toolkeep import ToolError
    from toolkeep._documents.document import Selection, as_ranges, parse_ranges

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


@seeded('curl -u a:secret1 -H "Authorization: Bearer x" https://u:p@a.test/?token=abc')
def masking(folder):
    from toolkeep._policy.masking import Masker

    def target(text):
        masker = Masker(["§known§"])
        masker.arguments({"command": text, "headers": text})
        assert "§known§" not in masker.text(f"{text}§known§")

    yield target


@seeded(
    'preset = "coding"\n[tools]\nask = ["shell_exec"]\n[agents.a]\ntools = ["read_file"]',
    '[tools.files]\nhide = ["a/*.b"]\nprotect = ["!c"]\n[tools.memory]\npath = "~/m"',
    '[tools.shell]\nallow = ["git \'a\'"]\ndeny = ["b"]\nreadable = ["."]\ntimeout = 1.5',
    '[tools.web]\nallow_hosts = ["*.a.test"]\ndeny_hosts = ["10.0.0.0/8"]\nproxy = "http://a"',
)
def config(folder):
    from toolkeep import ConfigError, WorkspacePolicy

    def target(text):
        (folder / "a.toml").write_bytes(text.encode(errors="surrogateescape"))
        with suppress(ConfigError), warnings.catch_warnings(action="ignore"):
            WorkspacePolicy(folder, config=folder / "a.toml")  # which opens nothing that it names

    yield target
