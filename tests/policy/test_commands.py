import json

import pytest

from toolkeep import workspace_tools


@pytest.fixture
def judge(make):
    def judge(command, preset="strict", **shell):
        return make(preset, sandbox="off", **shell).check("shell_exec", {"command": command})

    return judge


@pytest.mark.parametrize(
    "command",
    [
        "grep 'a>b' f",
        'python -c "import os; print(1)"',
        "python -c 'a\nb | $(c)'",
        r"find . -name \*.py -exec wc -l {} \;",
        "ls *.py ~ {a,b}",
        "# why\nls  # what\n",
        "ls \\\n  -l",
        'echo "5$" a\\ b é',
    ],
)
def test_without_operators_one_literal_program_runs(judge, command):
    assert judge(command).verdict == "allow"


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("ls | wc", "Run the first program alone"),
        ("ls && ls", "its own call"),
        ("ls || ls", "its own call"),
        ("ls & ls", "its own call"),
        ("ls &", "its own call"),
        ("ls; ls", "its own call"),
        ("ls\nls", "a second line"),
        ("(ls)", "one program"),
        ("! ls", "one program"),
        ("ls > f", "file tool"),
        ("ls 2>&1", "Both output streams"),
        ("cat <<E\nx\nE", "file tool"),
        ("cat <(ls)", "one program"),
        ("echo $(ls)", "Write the value out"),
        ('echo "`ls`"', "Write the value out"),
        ('echo "$HOME"', "single quotes"),
        ("X=1 ls", "env X=1"),
        ("cd src", "starts in the workspace"),
        ("# nothing", "only a comment"),
        ("  ", "empty"),
        ("ls \0", "NUL"),
        ("echo " + "x" * 200_000, "file tool"),
        ("./ls", "Allowed: ls, cat"),
        ("l?", "run time"),
    ],
    ids=lambda value: value[:20],
)
def test_without_operators_the_rest_is_refused_with_advice(judge, command, advice):
    decision = judge(command)
    assert decision.verdict == "deny" and advice in decision.reason


def test_advice_names_only_commands_that_the_rules_accept(judge):
    assert "`timeout 10 npm run dev`" in judge("npm run dev &").reason
    assert judge("timeout 10 npm run dev").verdict == "allow"
    assert "background=true" in judge("npm run dev &", background=True).reason
    assert "`env A=1 B=2 PROGRAM`" in judge("export A=1 B=2").reason
    assert "env" not in judge("PATH=. ls").reason
    for command in ("npm run dev &", "X=1 npm test", "export X=1", "cd src"):
        reason = judge(command, replace_defaults=True, allow=["npm"]).reason
        assert "`env" not in reason and "`timeout" not in reason


@pytest.mark.parametrize(
    "command",
    [
        *['echo "${v:-a;b}"', "grep -E foo$|wc", "echo $(($a$b))", "for i do echo; done"],
        *["echo ${x//'`'/}", "a[i + 1]=x", "case $x in (a|b) ls;& *) ;; esac", "((ls); ls)"],
        *["function f { ls; }", "for ((;;)) { ls; }", "echo $[1+2] $((a<(b)))", "ls &\\\n& ls"],
        *["cat <<E; echo 'a\nb'\nx\nE", "shopt -s extglob\nls !(a|b)", "coproc N { ls; }"],
    ],
)
def test_unusual_syntax_runs_and_the_lists_still_hold_in_it(judge, command):
    assert judge(command, "coding").verdict == "allow"
    assert "deny list" in judge(f"{command}\nsudo ls", "coding").reason
    assert judge(f"{command}\ndocker ps", "coding").verdict == "ask"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("if ls; then ls", "expects `fi`"),
        ("ls |", "expects a command"),
        ("echo ${x", "{ is never closed"),
        ("cat <<E\nsee `a\nE", "write <<'E'"),
        ("cat <<$X\n$X", "a plain word"),
    ],
)
def test_a_refusal_gives_the_true_reason(judge, command, reason):
    assert reason in judge(command, "coding").reason


@pytest.mark.parametrize(
    "command",
    [
        "npm run dev & kill %1; wait; pkill -f vite",
        "pip install -e . && npm ci && uv sync && cargo fetch && curl -O http://index.example.com",
        "git init && git stash && git checkout -b a && git rebase main && git clone a b",
        "rm -rf .venv && nohup .venv/bin/python -m flask run > log 2>&1 &",
    ],
)
def test_developer_allows_jobs_installs_and_git(judge, command):
    assert judge(command, "developer").verdict == "allow"


def test_what_does_not_parse_is_refused_with_the_place(judge):
    decision = judge("ls\necho 'oops", "coding")
    assert decision.verdict == "deny" and "line 2, column" in decision.reason
    assert "a line that is just E" in judge("cat <<E\nx\nE ", "coding").reason


@pytest.mark.parametrize(
    "command",
    [
        *["/bin/rm x", "env rm x", "xargs rm", "find . -exec rm {} +", "bash -c 'rm x'"],
        *["echo $(rm x)", "ls | rm x", "ls; rm x", "ls & rm x", "(rm x)", "{ rm x; }", "! rm x"],
        *["r''m x", "\\rm x", "r\\\nm x", "$'r\\x6d' x", '"$DIR"/rm x', ">f rm x", "X=1 rm x"],
        *["if ls; then rm x; fi", "for f in *; do rm $f; done", "f() { rm x; }", "X=$(rm x)"],
        *["case a in a) rm x;; esac", "cat <(rm x)", "echo `echo \\`rm x\\``", "a=(1 $(rm x))"],
        *["echo ${x:-`rm x`}", "echo ${x#$(rm x)}", "echo \"${x:-'$(rm x)'}\"", "[[ $(rm x) ]]"],
        *["cat <<E\n  $(rm x)\nE", "cat <<E\n`rm x`\nE", "cat <<E | rm x\nE", "sh <<'E'\nrm x\nE"],
        *["cat <<E\n E\ncat <<F\nE\nrm x\nF", "bash <<< 'rm x'", "echo $((1 + $(rm x)))"],
        *["env -i -u A B=1 rm x", "env -S 'rm x'", "timeout -s KILL 5 rm x", "nice -n5 rm x"],
        *["xargs -0 -n 1 -I{} rm {}", "time -p rm x", "command rm x", "exec -a n rm x"],
        *["time (rm x)", "[ a || rm x ]", "cat <<E; rm x\nE", "ls\n\\rm x", "echo `ls` `rm x`"],
        *['echo "${v:-a;$(rm x)}"', "grep a$|rm x", "echo $(($a$(rm x)))", "for i do rm x; done"],
        *[">&-rm x", "sh -c '((rm x))'", "sh -c 'ls &>f rm x'", "coproc rm x", "echo $((rm x) )"],
        *["eval rm x", "trap 'rm x' EXIT", "bash -euo pipefail -c 'rm x'", 'sh -c "rm $f"'],
        *["nohup setsid stdbuf -oL rm x", "find -exec ls {} \\; -execdir sh -c 'rm $0' {} \\;"],
    ],
)
def test_a_denied_program_is_found_wherever_it_is(judge, command):
    decision = judge(command, "coding", deny=["rm"])
    assert decision.verdict == "deny" and "`rm` is on the deny list" in decision.reason


@pytest.mark.parametrize(
    "command",
    [
        "echo rm 'rm x' \"rm x\" # rm x",
        "git rm x",
        "command -v rm",
        "cat <<'E' > f\n$(rm x)\nrm x\nE",
        "cat <<E\n\\$(rm x) $HOME (rm x)\nE",
        "cat <<'EOF'\n  EOF = 1\nrm x\nEOF",
        "cat <<-E\n\trm x\n\tE\nls",
        "find . -name rm -exec cp {} {}.bak \\;",
        "xargs -I {} echo {} {}",
        "for ((i = 0; i < 3; i++)); do echo $i; done",
        'while read -r line; do echo "${line%.py}"; done < f',
        '[ -f x ] && [[ a =~ ^(a|b)$ ]] || echo "a\nb"',
        "x=$(ls | wc -l); echo $((x + 1)) $(cat <<E\nrm\nE\n)",
        "ls a \\\n  | wc \\\n  && ls",
        "# one \\\n# two\nls",
        *(
            f"{line}\nrm x\nE"
            for line in ("python - <<'E' 2>&1 | tail", "cat <<E>a; ls", "cat <<E &")
        ),
        "cat > a <<'E' &&\nrm x\nE\nls",
        "cat <<A <<B\nrm x\nA\nrm x\nB",
        "while read x; do ls; done <<E\nrm x\nE",
        "git commit -m \"$(cat <<'E'\nrm x (it's gone)\nE\n)\"",
        "echo == rm ==; echo ${s:$i:1} $((10#$x << 1)) `date` `pwd`",
        "time (cd a && make); time { ls; }",
        "[ -f a -a \\( -d b -o -d c \\) ] 3<>f && cat > f <<< rm",
    ],
)
def test_text_that_only_mentions_it_is_allowed(judge, command):
    decision = judge(command, "coding", deny=["rm"])
    assert decision.verdict == "allow", decision.reason


@pytest.mark.parametrize(
    "command",
    [
        "bash <<E\necho \\`rm x\\`\nE",
        "bash <<E\necho \\\\'; rm x; echo \\\\'\nE",
        "ls <\\ \nrm x",
        "a=([\\$(rm x)]=1)",
    ],
)
def test_escapes_hide_no_program(judge, command):
    assert judge(command, "coding", deny=["rm"]).verdict == "deny"


def test_with_operators_each_stage_must_be_allowed(judge):
    lists = {"allow_operators": True, "replace_defaults": True, "allow": ["ls", "wc"]}
    assert judge("X=1 ls 2>&1 | wc -l  # count", **lists).verdict == "allow"
    assert "`cat`" in judge("ls | cat", **lists).reason


@pytest.mark.parametrize(
    "command",
    [
        *["$X", "$(echo ls)", "l{s,}", "env $X", "xargs env", "xargs -I% % a", "find -exec {} +"],
        *['bash -c "$X"', "echo ls | bash", "PATH=. ls", "export PATH=.; ls", "env PATH=. ls"],
        *["timeout $T ls", "X='a[$(ls)]'; echo $((X))", "echo ${X@P}"],
    ],
)
def test_a_computed_program_cannot_pass_an_allow_list(judge, command):
    assert "run time" in judge(command, allow_operators=True, allow=["bash"]).reason
    assert judge(command, "coding").verdict == "allow"


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("git status", "allow"),
        ("git commit -m push", "ask"),
        ("git push origin", "deny"),
        ("/usr/bin/git -C sub --no-pager push", "deny"),
        ("git >log push", "deny"),
        ("git $VERB", "deny"),
        ('git -C "$d" status', "allow"),
        ("git -C $d status", "deny"),
        ("git --no-pager log *.py $x", "allow"),
        ("git commit; git push", "deny"),
        ("npm test -- -u", "allow"),
        ("npm install", "deny"),
        ("npm", "deny"),
    ],
)
def test_prefixes_and_the_order_deny_ask_allow(judge, command, verdict):
    lists = {"allow": ["git", "npm test"], "ask": ["git commit"], "deny": ["git push"]}
    assert judge(command, replace_defaults=True, allow_operators=True, **lists).verdict == verdict


def test_the_default_lists(judge):
    assert [judge(c).verdict for c in ("git log", "rm x", "docker ps")] == ["allow", "deny", "ask"]
    coding = [judge(c, "coding").verdict for c in ("rm x", "./a.sh", "sudo ls", "mkfs.ext4 x")]
    assert coding == ["allow", "allow", "deny", "deny"]
    assert judge("ls", "coding", replace_defaults=True).verdict == "deny"


def test_an_allow_that_a_deny_shadows_draws_a_warning(make):
    with pytest.warns(UserWarning, match="'rm -i' is allowed but also denied"):
        make("strict", allow=["rm -i"])


@pytest.mark.parametrize(
    "command",
    [
        "$(" * 3000 + "ls" + ")" * 3000,
        "env " * 50 + "rm",
        "`ls`" * 400,
        "echo " + "$((" * 20 + "ls" + ") )" * 20,
    ],
    ids=lambda command: command[:8],
)
def test_absurd_nesting_gets_an_answer(judge, command):
    assert judge(command, allow_operators=True).verdict == "deny"


@pytest.mark.parametrize("line", ["cat > f <<E\n$HOME\nE\n", "V=$(echo 1) # note\n"])
def test_a_long_script_is_read_to_its_end(judge, line):
    assert judge(line * 1000, "coding").verdict == "allow"
    assert "deny list" in judge(line * 1000 + "sudo ls", "coding").reason


def test_coding_allows_what_a_real_model_ran(ws, data):
    tools = workspace_tools(ws, preset="coding", config={"tools": {"shell": {"sandbox": "off"}}})
    lines = (data / "agent-commands.jsonl").read_text().splitlines()
    verdicts = [tools.check("shell_exec", {"command": json.loads(line)}).verdict for line in lines]
    assert verdicts.count("allow") / len(verdicts) >= 0.995
