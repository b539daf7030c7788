"""Every program that a command starts, also behind `env`, `xargs`, `bash -c` and the like."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._core.errors import ToolError
from .bash.parser import Script, parse
from .bash.words import COMPUTED, UNKNOWN, Word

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
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "rbash"}
_SHELL_OPTIONS = _Runner("oO", "rcfile init-file")
_FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}
# Reaching these as a program means that the parser took a compound command for a simple one.
_RESERVED = {"{", "}", "if", "then", "elif", "else", "fi", "do", "done", "while", "until", "for"}
_RESERVED |= {"case", "esac", "select", "function", "coproc", "[["}
# Setting these changes what a name runs, or has bash run their value.
_STEERING = {"PATH", "BASH_ENV", "PS4", "BASH_CMDS", "BASH_ALIASES", "LD_PRELOAD"}
_TAKE_VARIABLES = {"export", "declare", "typeset", "local", "readonly"}
_EVALUATE_NAMES = {*_TAKE_VARIABLES, "let", "read", "printf", "test", "[", "unset", "wait"}
_MAX_DEPTH = 12


def programs(script: Script, depth: int = 0) -> Iterator[Argv]:
    """Each program with its arguments. One whose name isn't literal could be any."""
    for command in script.commands:
        yield from _simple(command.words, command.stdin, depth)


def _simple(words: Argv, stdin: str | None, depth: int) -> Iterator[Argv]:
    while words and (words[0].assigns or words[0].raw == "!"):
        if words[0].assigns in _STEERING or _hides_code(words[0]):
            yield [Word(UNKNOWN, words[0].raw)]
        words = words[1:]
    if words and words[0].raw in _RESERVED:
        raise ToolError(
            f"can't check the command at {words[0].raw!r}. Write it as a plain command, "
            "or put it in a script with write_file"
        )
    yield from _behind(words, stdin, depth)


def _hides_code(word: Word) -> bool:
    """Bash evaluates `a[$(cmd)]` wherever it takes text for a number or a variable's name."""
    subscript = word.text.partition("[")[2]
    return "]" in subscript and ("$(" in subscript or "`" in subscript)


def _behind(argv: Argv, stdin: str | None, depth: int) -> Iterator[Argv]:
    if not argv:
        return
    if depth > _MAX_DEPTH:
        raise ToolError("the command nests too deeply to check; write it more simply")
    yield argv
    name, rest, depth = argv[0].text.rpartition("/")[2], argv[1:], depth + 1
    if name in _RUNNERS:
        yield from _run_by(name, rest, stdin, depth)
    elif name in _SHELLS:
        options, rest = _options(rest, _SHELL_OPTIONS, prefixes="-+")
        if "c" in options:
            yield from _code(rest[:1], depth)
        elif rest and "s" not in options:
            yield from _script_file(rest[0], stdin, depth)
        elif not options.keys() & {"version", "help"}:
            yield from _code([COMPUTED if stdin is None else Word(stdin)], depth)
    elif name in ("source", ".") and rest:
        yield from _script_file(rest[0], stdin, depth)
    elif name == "find":
        yield from _found(rest, depth)
    elif name == "eval":
        yield from _code(_options(rest, _Runner())[1], depth)
    elif name == "trap":
        yield from _code(_options(rest, _Runner())[1][:-1][:1], depth)
    elif name in ("alias", "hash", "enable", "compgen", "fc") or (
        name in ("mapfile", "readarray", "jobs") and any(w.text[:2] in ("-C", "-x") for w in rest)
    ):
        yield [Word(UNKNOWN, name)]
    elif name in _EVALUATE_NAMES and (name != "printf" or any(w.text == "-v" for w in rest[:1])):
        for word in rest:
            steers = name not in ("test", "[") and re.split(r"\W", word.text)[0] in _STEERING
            if steers or _hides_code(word):
                yield [Word(UNKNOWN, word.raw)]


def _options(words: Argv, runner: _Runner, prefixes: str = "-") -> tuple[dict[str, Word], Argv]:
    """Leading options by letter or name, and the words after them."""
    options: dict[str, Word] = {}
    while words and len(words[0].text) > 1 and words[0].text[0] in prefixes:
        word, words = words[0], words[1:]
        if word.text == "--":
            break
        if word.text.startswith("--"):
            key, equals, value = word.text[2:].partition("=")
            full = [name for name in runner.long_valued.split() if name.startswith(key)]
            key, needs_value = (full[0], not equals) if full else (key, False)
        else:
            letters = word.text[1:]
            last = next((i for i, c in enumerate(letters) if c in runner.valued), len(letters))
            options |= dict.fromkeys(letters[:last], Word(""))
            key, value = letters[last : last + 1], letters[last + 1 :]
            needs_value = bool(key) and not value
        options[key] = Word(value)
        if needs_value and words:
            options[key], words = words[0], words[1:]
    return options, words


def _run_by(name: str, words: Argv, stdin: str | None, depth: int) -> Iterator[Argv]:
    runner = _RUNNERS[name]
    options, rest = _options(words, runner)
    rest = rest[runner.operands :]
    if name in ("env", "sudo"):
        while rest and ("=" in rest[0].text or rest[0].text == "-"):
            variable = rest[0].text.partition("=")[0]
            if variable in _STEERING or variable.startswith("BASH_FUNC_"):
                yield [Word(UNKNOWN, rest[0].raw)]
            rest = rest[1:]
    for word in words[: len(words) - len(rest)]:
        if word.pattern or (UNKNOWN in word.text and not word.raw.endswith('"')):
            yield [Word(UNKNOWN, word.raw)]  # it may become several words, the program among them
    if name == "env" and (line := options.get("S") or options.get("split-string")):
        if re.search(r"[\\\r\v\f\n#]", line.text):  # which env reads in its own way
            yield [Word(UNKNOWN, line.raw)]
        yield from _code([Word("env"), line, *(Word(word.raw) for word in rest)], depth)
    elif name == "command" and options.keys() & {"v", "V"}:
        return
    elif name == "flock" and rest and rest[0].text in ("-c", "--command"):
        yield from _code(rest[1:2], depth)
    elif name == "watch" and not options.keys() & {"x", "exec"}:
        yield from _code(rest, depth)
    elif name == "xargs":
        yield from _behind(_filled(rest or [Word("echo")], words, options), None, depth)
    elif name == "time":
        yield from _simple(rest, stdin, depth)
    else:
        yield from _behind(rest, stdin, depth)


def _filled(argv: Argv, words: Argv, options: dict[str, Word]) -> Argv:
    """The command of `xargs`, with its input standing in as unknown."""
    marks = [options[key].text or "{}" for key in ("I", "replace") if key in options]
    marks += [w.text[2:] or "{}" for w in words[: -len(argv)] if w.text.startswith("-i")]
    return _substituted(argv, marks[-1]) if marks else [*argv, COMPUTED]


def _substituted(argv: Argv, mark: str) -> Argv:
    return [Word(word.text.replace(mark, UNKNOWN), word.raw, word.pattern) for word in argv]


def _found(words: Argv, depth: int) -> Iterator[Argv]:
    action: list[Word] | None = None
    for word in [*words, Word(";")]:
        if action is None:
            action = [] if word.text in _FIND_ACTIONS else None
        elif word.text == ";" or (word.text == "+" and action and action[-1].text == "{}"):
            yield from _behind(_substituted(action, "{}"), None, depth)
            action = None
        else:
            action.append(word)


def _script_file(path: Word, stdin: str | None, depth: int) -> Iterator[Argv]:
    """A script on disk is its interpreter's business, as with python; a piped one is not."""
    if not path.literal or path.text.startswith(("/dev/", "/proc/")) or path.text == "-":
        yield from _code([COMPUTED if stdin is None else Word(stdin)], depth)


def _code(words: Argv, depth: int) -> Iterator[Argv]:
    """The programs in words that a shell will read as a script."""
    if not all(word.literal for word in words):
        yield [Word(UNKNOWN, " ".join(word.raw for word in words).strip())]
    text = " ".join(word.text for word in words).replace(UNKNOWN, "${_}")
    yield from programs(parse(text.encode(errors="replace").decode()), depth)
