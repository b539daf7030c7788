"""Git's files, which a command may have written."""

import hashlib
import os
import re
import subprocess
import zlib
from contextlib import suppress

from .targets import answered, seeded

INDEX_ENTRY = "\0" * 61 + "\3"
COMMIT = "a1" * 20


@seeded(
    f"DIRC\0\0\0\2\0\0\0\1{INDEX_ENTRY}a/b" + "\0" * 27,
    f"DIRC\0\0\0\4\0\0\0\2{INDEX_ENTRY}\0a/b\0{INDEX_ENTRY}\1c\0",
)
def git_index(folder):
    from toolkeep._files.ignore import Repository

    def target(text):
        (folder / "index").write_bytes(os.fsencode(text))
        repository = Repository(str(folder), str(folder))
        assert repository.tracks("a/") or not repository.tracks("a/b")

    yield target


@seeded('[core]\nbare\n[remote "a.b"]\n\turl = "x\\"\\n" ; y\n[a.B]c=d\\\ne')
def git_config(folder):
    from toolkeep._git.config import parse, render
    from toolkeep._git.host import GitError

    def target(text):
        """Git must find no other settings in what we write than those that we judged."""
        try:
            settings = parse(os.fsencode(text))
        except GitError:
            return
        named = tuple((key, value) for key, value in settings if re.match(r"[^.]+\.", key))
        assert parse(render(named)) == named

    yield target


@seeded(f"pick {COMMIT} a\nexec b\n# c\n\tx d\nmerge -C {COMMIT} e\nbreak\n")
def git_state(folder):
    from toolkeep._git.layout import Place
    from toolkeep._git.programs import Checks, with_programs

    checks = Checks([], [], named=set())
    todo = Place(str(folder), "rebase-merge/git-rebase-todo")

    def target(text):
        content = os.fsencode(text)
        on_disk = checks.content(todo, content, b"", is_own=False)
        assert not re.search(rb"(?m)^[ \t\r]*(x|exec)\s", on_disk)
        assert with_programs(on_disk) == with_programs(content)

    yield target


@seeded(os.fsdecode(zlib.compress(b"blob 1\0a")))
def git_objects(folder):
    from toolkeep._fs.folder import Folder
    from toolkeep._git.host import GitError
    from toolkeep._git.writes import check_object

    name = hashlib.sha1(b"blob 1\0a").hexdigest()

    def target(text):
        """The input is a loose object."""
        common.write("new", content := os.fsencode(text))
        with suppress(GitError):
            check_object(common, "new", f"objects/{name[:2]}/{name[2:]}")
            assert zlib.decompress(content) == b"blob 1\0a"

    with Folder.at(str(folder)) as common:
        yield target


@seeded("gitdir: ../real/worktrees/a\n§../..\n§../../../top/.git\n")
def git_pointers(folder):
    from toolkeep._files.ignore import Repository
    from toolkeep._git.repository import enclosing

    top, own = folder / "top", folder / "real/worktrees/a"
    top.mkdir()
    own.mkdir(parents=True)
    (own / "HEAD").touch()

    def target(text):
        """The input is a worktree's `.git§commondir§gitdir`."""
        files = (top / ".git", own / "commondir", own / "gitdir")
        for file, content in zip(files, [*text.split("§"), "", ""], strict=False):
            file.write_bytes(os.fsencode(content))
        found = enclosing(str(top))
        assert found is None or found.git_dir in (str(own), str(top / ".git"))
        Repository.at(str(top))

    yield target


@seeded("*.o\n!a/b.o\n/c/\n", "a/**/[b-d].?\n\\#e\nf\\ \n#g\r\n", "*\n!*/\n![[:upper:]]*")
def ignore_files(folder):
    from toolkeep import workspace_tools
    from toolkeep._policy.globs import gitignore

    names = ["a.o", "a/b.o", "a/c/d.c", "c/a", "#e", "f ", "G", "[h]", "a/!i"]
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("found\n")
    git(folder, "init", "-q")

    def target(text):
        """A search must look in the files that git lists."""
        (folder / ".gitignore").write_bytes(os.fsencode(text))
        found = answered(tools, "search_files", pattern="^found$", output="files").split("\n")
        listed = git(folder, "ls-files", "-oz", "--exclude-standard").split("\0")
        # Against its own manual, git 2.39 lets `a**/` cross folders.
        is_odd = re.search(r"[^/\n]\*\*|\0", text) or gitignore(text).invalid
        if text.isascii() and not is_odd:
            assert {*names} & {*found} == {*names} & {*listed}

    with workspace_tools(folder) as tools:
        yield target


def git(folder, *arguments):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.check_output(["git", *arguments], cwd=folder, env=environment, text=True)
