"""`bash` and `str_replace_based_edit_tool`."""

import shutil

import pytest

from benchmarks.document_samples import plain_pdf, text_page
from tests.sandbox.agent import job_id, printed_by
from toolkeep import CallContext

EDITOR = "str_replace_based_edit_tool"
STYLE = {"style": "claude"}


@pytest.fixture
def tools(make):
    return make(None, tools=STYLE)


@pytest.fixture
def edit(tools):
    return lambda command, path="f", **args: (
        tools.execute(EDITOR, {"command": command, "path": path, **args}).text
    )


def shell(tools, session=None):
    context = CallContext(session=session)
    return lambda command=None, **args: (
        tools.execute("bash", {"command": command, **args}, context=context).text
    )


def test_bash_keeps_its_folder_and_variables_until_a_restart(level, tools, ws):
    bash = shell(tools)
    assert (
        printed_by(bash("mkdir 'a b'; cd 'a b'; export A=$'it\\'s\\n$x\\xff'; B=2; unset HOME"))
        == ""
    )
    shown = printed_by(bash('pwd; printf %q "$A"; echo "$B ${HOME-none}"'))
    assert shown == f"{ws}/a b\n$'it\\'s\\n$x\\377' none"
    assert "exit_code: 3" in bash("cd /tmp; export A=3; exit 3")
    assert printed_by(bash("pwd; echo $A; cd - >/dev/null; pwd")) == f"/tmp\n3\n{ws}/a b"
    assert bash(restart=True) == "the shell was restarted"
    assert (
        printed_by(bash('pwd; echo "<$A>"; ls -A $TMPDIR | grep -F .toolkeep; true')) == f"{ws}\n<>"
    )


@pytest.mark.parametrize(
    "command",
    [
        "echo $0 $# $1",
        "true\nmissing-program",
        "set -eu; false; echo after",
        "trap 'echo bye' EXIT; echo hi",
        "cat <<END\n$((1 + 1))\nEND",
        "pkill -f no-such-process-here",
        "env | grep -v '^_=' | grep -c -i toolkeep_",
        "# nothing",
    ],
)
def test_bash_gives_what_shell_exec_gives(full, make, tools, command):
    assert shell(tools)(command) == make(None).execute("shell_exec", {"command": command}).text


def test_each_conversation_has_its_own_shell_which_outlasts_a_registry(full, make, ws):
    (ws / "sub").mkdir()
    with make(None, tools=STYLE) as first:
        shell(first, "one")("cd sub; export A=1")
    second = make(None, tools=STYLE)
    assert printed_by(shell(second, "one")("echo $PWD $A")) == f"{ws}/sub 1"
    assert printed_by(shell(second, "two")("echo $PWD $A")) == str(ws)


def test_a_command_is_not_run_in_another_folder_than_the_model_thinks(full, tools, ws):
    bash = shell(tools)
    bash("mkdir sub; cd sub")
    shutil.rmtree(ws / "sub")
    assert "the shell's folder is gone" in bash("touch made") and not (ws / "made").exists()
    assert printed_by(bash("pwd")) == str(ws)
    assert "don't carry over" in bash("cd /tmp; exec true")


@pytest.mark.slow
def test_a_server_goes_on_as_a_job_and_a_late_job_changes_no_folder(full, make, ws):
    tools = make(None, tools=STYLE, timeout=1, max_timeout=60)
    bash = shell(tools)
    assert job_id(bash("mkdir sub; cd sub; sleep 99 &"))
    late = job_id(bash("cd /tmp; until [ -e may-end ]; do sleep 0.05; done"))
    bash("touch /tmp/may-end")
    assert "exit_code: 0" in tools.execute("job_output", {"job_id": late, "wait": 30}).text
    assert printed_by(bash("pwd")) == f"{ws}/sub"


def test_what_a_new_shell_gets_is_not_frozen(full, make, ws):
    bash = shell(make(None, tools=STYLE, allow_hosts=["example.test"]), "s")
    bash("export A=1")
    (ws / ".venv").mkdir()
    (ws / ".venv/pyvenv.cfg").touch()
    assert printed_by(bash("echo $VIRTUAL_ENV")) == f"{ws}/.venv"
    assert "refused" not in bash("curl -sS http://other.test/").partition("\n[")[0].lower()


def test_the_editors_commands(edit, ws):
    assert edit("create", file_text="a\nb\n") == "wrote 4 bytes to f"
    edit("insert", insert_line=0, insert_text="first\n")
    edit("insert", insert_line=3, new_str="last")
    edit("str_replace", old_str="a\n")
    edit("str_replace", f"{ws}/f", old_str="b", new_str="c")
    assert edit("view") == "     1\tfirst\n     2\tc\n     3\tlast"
    assert edit("view", view_range=[2, -1]) == "     2\tc\n     3\tlast"
    assert edit("view", view_range=[1, 1]).endswith("go on with view_range=[2, -1]]")
    (ws / "d/e/deep").mkdir(parents=True)
    assert edit("view", str(ws)).splitlines()[:3] == ["d/", "d/e/", "f"]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ({"command": "create"}, "create needs file_text"),
        ({"command": "insert", "insert_text": "x"}, "insert needs insert_line"),
        ({"command": "insert", "insert_text": "x", "insert_line": 3}, "f has 2 lines"),
        ({"command": "str_replace", "old_str": "z"}, "old_str was not found"),
        ({"command": "str_replace", "old_str": "a"}, "make it unique:\n"),
        ({"command": "view", "view_range": [2, 1]}, "view_range is [first, last]"),
        ({"command": "undo_edit"}, "command: "),
    ],
)
def test_advice_is_in_the_editors_own_words(edit, ws, args, said):
    (ws / "f").write_text("a\na\n")
    assert said in edit(**args) and (ws / "f").read_text() == "a\na\n"


@pytest.mark.parametrize(
    "args",
    [
        {"command": "create", "file_text": "x"},
        {"command": "insert", "insert_line": 1, "new_str": "x"},
    ],
)
def test_a_change_by_place_is_refused_once_the_user_has_edited_the_file(edit, ws, args):
    edit("create", file_text="a\n")
    (ws / "f").write_text("mine\na\n")
    assert "someone else has changed it" in edit(**args)


def test_a_document_is_viewed_whole(edit, ws):
    pytest.importorskip("pypdfium2")
    (ws / "f.pdf").write_bytes(plain_pdf([text_page(f"word{n}") for n in range(30)]))
    assert "word29" in edit("view", "f.pdf")
