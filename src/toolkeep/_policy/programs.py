"""Every program that a command starts, also behind `env`, `xargs`, `bash -c` and the like."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from .._core.errors import ToolError
from .bash.parser import parse, parse_posix
from .bash.script import COMPUTED, UNKNOWN, Command, Input, Script, Word

Argv = Sequence[Word]


@dataclass(frozen=True)
class _Runner:
    """A program that runs the command in its later arguments."""

    valued: str = ""  # short options that take a value
    long_valued: str = ""
    operands: int = 0  # between the options and the command


_RUNNERS = {
    "builtin": _Runner(),
    "busybox": _Runner(),
    "chroot": _Runner("", "groups userspec", operands=1),
    "chrt": _Runner("TPD", "sched-runtime sched-period sched-deadline", operands=1),
    "command": _Runner(),
    "doas": _Runner("uC"),
    "env": _Runner("uCSa", "unset chdir split-string argv0"),
    "exec": _Runner("a"),
    "flock": _Runner("wE", "timeout wait conflict-exit-code", operands=1),
    "ionice": _Runner("cn", "class classdata"),
    "nice": _Runner("n", "adjustment"),
    "nohup": _Runner(),
    "setsid": _Runner(),
    "stdbuf": _Runner("ioe", "input output error"),
    "strace": _Runner("abeEIoOpPsSuUX", "output"),
    "sudo": _Runner("CDghpRrTtUu", "user group chdir prompt host"),
    "taskset": _Runner(operands=1),
    "time": _Runner("fo", "format output"),
    "timeout": _Runner("ks", "kill-after signal", operands=1),
    "watch": _Runner("nq", "interval equexit"),
    "xargs": _Runner(
        "adEILnPs", "arg-file delimiter max-args max-procs max-chars process-slot-var"
    ),
}
_POSIX_SHELLS = {"sh", "dash", "ash"}
_SHELLS = {*_POSIX_SHELLS, "bash", "zsh", "ksh", "rbash"}
_SHELL_OPTIONS = _Runner("oO", "rcfile init-file")
_FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}
# Setting these changes what a name runs, or has bash run their value.
_RISKY_VARIABLES = {"PATH", "BASH_ENV", "PS4", "BASH_CMDS", "BASH_ALIASES", "LD_PRELOAD"}
_TAKE_VARIABLES = {"export", "declare", "typeset", "local", "readonly"}
_EVALUATE_NAMES = {*_TAKE_VARIABLES, "let", "read", "printf", "test", "[", "unset", "wait"}
_RUN_ANYTHING = {"alias", "hash", "enable", "compgen", "fc"}
_TAKE_CALLBACKS = {"mapfile", "readarray", "jobs"}
_MAX_DEPTH = 12
_MAX_CODE = 512 * 1024  # characters, in all the scripts that a command hands to shells


@dataclass(frozen=True)
class _Program:
    argv: Argv
    stdin: Input | None = None


@dataclass(frozen=True)
class _Code:
    """Text that a shell will read as a script."""

    text: str
    posix: bool = False


_Started = Iterator[_Program | _Code]


def programs(script: Script) -> Iterator[Argv]:
    """Each program with its arguments. One whose name isn't literal could be any."""
    pending: list[tuple[_Program | _Code, int]] = []
    code_size = 0

    def add(started: _Started, depth: int) -> None:
        pending.extend((each, depth) for each in reversed([*started]))

    add(_in_commands(script.commands), 0)
    while pending:
        current, depth = pending.pop()
        if isinstance(current, _Code):
            code_size += len(current.text)
        if depth > _MAX_DEPTH or code_size > _MAX_CODE:
            raise ToolError("the command nests too deeply to check; write it more simply")
        if isinstance(current, _Code):
            add(_in_code(current), depth)
        elif current.argv:
            yield current.argv
            add(_started_by(current), depth + 1)


def _unknown(written: str) -> _Program:
    return _Program([Word(UNKNOWN, written)])


def _in_code(code: _Code) -> _Started:
    commands = parse(code.text).commands
    yield from _in_commands(commands)
    if code.posix and (as_dash := parse_posix(code.text).commands) != commands:
        yield from _in_commands(as_dash)  # `sh` is bash on some systems and dash on others


def _in_commands(commands: Sequence[Command]) -> _Started:
    for command in commands:
        assignments = [*takewhile(lambda word: word.assigns, command.words)]
        for word in assignments:
            if word.assigns in _RISKY_VARIABLES or _hides_code(word):
                yield _unknown(word.raw)
        yield _Program(command.words[len(assignments) :], command.stdin)


def _hides_code(word: Word) -> bool:
    """Bash evaluates `a[$(cmd)]` wherever it takes text for a number or a variable's name."""
    subscript = word.text.partition("[")[2]
    return "]" in subscript and ("$(" in subscript or "`" in subscript)


def _started_by(program: _Program) -> _Started:
    name = program.argv[0].text.rpartition("/")[2]
    arguments = program.argv[1:]
    if name in _RUNNERS:
        return _by_runner(name, arguments, program.stdin)
    if name in _SHELLS:
        return _by_shell(arguments, program.stdin, posix=name in _POSIX_SHELLS)
    if name == "find":
        return _by_find(arguments)
    return _by_builtin(name, arguments, program.stdin)


def _by_shell(arguments: Argv, stdin: Input | None, *, posix: bool) -> _Started:
    options, operands = _options(arguments, _SHELL_OPTIONS, prefixes="-+")
    if "c" in options:
        yield from _code(operands[:1], posix=posix)
    elif operands and "s" not in options:
        if _is_stream(operands[0]):
            yield from _code_from(stdin, posix=posix)
    elif not options.keys() & {"version", "help"}:
        yield from _code_from(stdin, posix=posix)


def _by_builtin(name: str, arguments: Argv, stdin: Input | None) -> _Started:
    if name in ("source", ".") and arguments and _is_stream(arguments[0]):
        yield from _code_from(stdin)
    elif name == "eval":
        yield from _code(_options(arguments, _Runner())[1])
    elif name == "trap":
        operands = _options(arguments, _Runner())[1]
        if len(operands) > 1:
            yield from _code(operands[:1])
    elif name in _RUN_ANYTHING or (name in _TAKE_CALLBACKS and _has_callback(arguments)):
        yield _unknown(name)
    elif name in _EVALUATE_NAMES:
        yield from _by_variable_names(name, arguments)


def _has_callback(arguments: Argv) -> bool:
    return any(word.text.startswith(("-C", "-x")) for word in arguments)


def _by_variable_names(builtin: str, arguments: Argv) -> _Started:
    if builtin == "printf" and not (arguments and arguments[0].text == "-v"):
        return
    sets_variables = builtin not in ("test", "[")
    for word in arguments:
        variable = re.split(r"\W", word.text, maxsplit=1)[0]
        if (sets_variables and variable in _RISKY_VARIABLES) or _hides_code(word):
            yield _unknown(word.raw)


def _options(words: Argv, runner: _Runner, prefixes: str = "-") -> tuple[dict[str, Word], Argv]:
    """Leading options by letter or name, and the words after them."""
    options: dict[str, Word] = {}
    at = 0
    while at < len(words) and len(words[at].text) > 1 and words[at].text[0] in prefixes:
        text = words[at].text
        at += 1
        if text == "--":
            break
        if text.startswith("--"):
            key, equals, value = text[2:].partition("=")
            full = [name for name in runner.long_valued.split() if name.startswith(key)]
            key, needs_value = (full[0], not equals) if full else (key, False)
        else:
            flags = "".join(takewhile(lambda letter: letter not in runner.valued, text[1:]))
            options |= dict.fromkeys(flags, Word(""))
            valued = text[1 + len(flags) :]
            key, value = valued[:1], valued[1:]
            needs_value = len(valued) == 1
        if needs_value and at < len(words):
            options[key] = words[at]
            at += 1
        else:
            options[key] = Word(value)
    return options, words[at:]


def _by_runner(name: str, arguments: Argv, stdin: Input | None) -> _Started:
    runner = _RUNNERS[name]
    options, operands = _options(arguments, runner)
    command = operands[runner.operands :]
    if name in ("env", "sudo"):
        variables = [*takewhile(lambda word: "=" in word.text or word.text == "-", command)]
        yield from (_unknown(word.raw) for word in variables if _is_risky(word))
        command = command[len(variables) :]
    own_arguments = arguments[: len(arguments) - len(command)]
    yield from (_unknown(word.raw) for word in own_arguments if _may_split(word))
    if name == "xargs":
        yield _Program(_filled_by_xargs(command or [Word("echo")], own_arguments, options))
    else:
        yield from _runner_command(name, options, command, stdin)


def _is_risky(variable: Word) -> bool:
    name = variable.text.partition("=")[0]
    return name in _RISKY_VARIABLES or name.startswith("BASH_FUNC_")


def _may_split(word: Word) -> bool:
    """Whether it may become several words, a program's name among them."""
    return word.pattern or (UNKNOWN in word.text and not word.raw.endswith('"'))


def _runner_command(
    name: str, options: dict[str, Word], command: Argv, stdin: Input | None
) -> _Started:
    if name == "env" and (line := options.get("S") or options.get("split-string")):
        if re.search(r"[\\\r\v\f\n#]", line.text):  # which env reads in its own way
            yield _unknown(line.raw)
        yield from _code([Word("env"), line, *(Word(word.raw) for word in command)])
    elif name == "flock" and command and command[0].text in ("-c", "--command"):
        yield from _code(command[1:2], posix=True)
    elif name == "watch" and not options.keys() & {"x", "exec"}:
        yield from _code(command, posix=True)
    elif name == "time":  # as a keyword, it may stand before assignments
        yield from _in_commands([Command(tuple(command), stdin)])
    elif not (name == "command" and options.keys() & {"v", "V"}):
        yield _Program(command, stdin)


def _filled_by_xargs(command: Argv, own_arguments: Argv, options: dict[str, Word]) -> Argv:
    """The command, with the input of `xargs` standing in as unknown."""
    marks = [options[key].text for key in ("I", "replace") if key in options]
    marks += [word.text[2:] for word in own_arguments if word.text.startswith("-i")]
    return _substituted(command, marks[-1] or "{}") if marks else [*command, COMPUTED]


def _substituted(argv: Argv, mark: str) -> Argv:
    return [Word(word.text.replace(mark, UNKNOWN), word.raw, word.pattern) for word in argv]


def _by_find(arguments: Argv) -> _Started:
    action: list[Word] | None = None
    for word in [*arguments, Word(";")]:
        if action is None:
            action = [] if word.text in _FIND_ACTIONS else None
        elif word.text == ";" or (word.text == "+" and action and action[-1].text == "{}"):
            yield _Program(_substituted(action, "{}"))
            action = None
        else:
            action.append(word)


def _is_stream(path: Word) -> bool:
    """A script on disk is its interpreter's business, as with python; a piped one is not."""
    return not path.literal or path.text.startswith(("/dev/", "/proc/")) or path.text == "-"


def _code_from(stdin: Input | None, *, posix: bool = False) -> _Started:
    return _code([COMPUTED if stdin is None else Word(stdin.text)], posix=posix)


def _code(words: Argv, *, posix: bool = False) -> _Started:
    if not all(word.literal for word in words):
        yield _unknown(" ".join(word.raw for word in words).strip())
    text = " ".join(word.text for word in words).replace(UNKNOWN, "${_}")
    yield _Code(text.encode(errors="replace").decode(), posix)
