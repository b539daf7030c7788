"""Allow, ask and deny lists for commands, and what can run where shell operators are off."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from .._config.presets import Preset
from .._config.settings import ShellSettings
from .._core.decision import ALLOW, Decision, strictest
from .._core.errors import ConfigError, ToolError
from .bash.parser import parse
from .bash.script import UNKNOWN, Feature, Script, Word
from .programs import Argv, programs

DEFAULT_ALLOW = """
    ls cat head tail wc find grep rg sed awk sort uniq cut tr tee diff patch nl git gh go gofmt
    goimports node npm npx yarn pnpm bun deno python python3 pytest pip pip3 uv ruby gem bundle
    rustc cargo java javac mvn gradle make cmake curl wget echo printf date env which whoami pwd
    mkdir cp mv touch chmod ln tar zip unzip gzip gunzip jq yq tree file stat du df
    basename dirname realpath cmp sleep timeout xargs true false test [ : cd export exit set read
    command
"""
DEFAULT_DENY = "sudo su doas mkfs fdisk dd shutdown reboot halt poweroff init"
DEFAULT_ASK = "docker docker-compose"

_MAX_BYTES = 128 * 1024 - 1  # Linux's limit on one argument
_SHELL_ONLY = {"cd", "export", "exit", "set", "read", "command", ":"}
_GIT_VALUED = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}

Rule = tuple[str, ...]

Accepts = Callable[[str], bool]  # whether the lists let a command run

_SET_VARIABLES = {"export", "declare", "typeset", "local", "readonly", "unset"}
_SEPARATELY = "Send each command as its own call; they run in order"
_INSTEAD = {
    Feature.PIPE: "Run the first program alone; long output is cut for you, and the search "
    "tool filters text",
    Feature.INPUT: "Pass the file as an argument, or write it with a file tool first",
    Feature.OUTPUT: "Both output streams come back in the result; to make a file, use a file tool",
    Feature.EXPANSION: "Write the value out, or put the text in single quotes",
}


@dataclass(frozen=True)
class Judged:
    decision: Decision
    argv: tuple[str, ...] = ()  # what to start, unless it is denied


class CommandRules:
    def __init__(self, settings: ShellSettings, preset: Preset) -> None:

        def rules(defaults: str, own: Iterable[str]) -> list[Rule]:
            kept = [] if settings.replace_defaults else defaults.split()
            return [_rule(entry) for entry in (*kept, *own)]

        operators = settings.allow_operators
        self.operators = preset.any_program if operators is None else operators
        # False where an allow list applies. Then no folder that commands can write to may be on
        # their PATH, or a program planted there would pass for a listed one.
        self.any_program = preset.any_program and not settings.replace_defaults
        self._background = settings.background
        self.allow = rules(DEFAULT_ALLOW, settings.allow)
        self.offered = [r for r in self.allow if self.operators or r[0] not in _SHELL_ONLY]
        self.ask = rules(DEFAULT_ASK, settings.ask)
        self.deny = rules(
            DEFAULT_DENY if preset.moves_and_deletes else f"{DEFAULT_DENY} rm", settings.deny
        )
        self.shadowed = [
            entry
            for entry in settings.allow
            if _first_catching(self.deny, [Word(word) for word in _rule(entry)])
        ]

    def judge(self, command: str) -> Judged:
        try:
            script = _parsed(command)
            argv: tuple[str, ...] = ("bash", "-c", command)
            if not self.operators:
                argv = _plain_argv(script, self._lists_accept, background=self._background)
            return Judged(self._judge_script(script), argv)
        except ToolError as error:
            return Judged(Decision("deny", error.message))
        except RecursionError:
            return Judged(Decision("deny", "the command nests too deeply; write it more simply"))

    def accepts(self, command: str) -> bool:
        """Whether it can run, if only after approval. Advice should name no other command."""
        return self.judge(command).decision.verdict != "deny"

    def _lists_accept(self, command: str) -> bool:
        return self._judge_script(parse(command)).verdict != "deny"

    def _judge_script(self, script: Script) -> Decision:
        return strictest(map(self._judge_program, programs(script)))

    def _judge_program(self, argv: Argv) -> Decision:
        if rule := _first_catching(self.deny, argv):
            certain = set(rule.split()[1:]) <= {word.text for word in argv}
            return Decision(
                "deny",
                f"`{rule}` is on the deny list (setting: deny). Do without it, or ask the user to "
                "run it"
                + ("" if certain else ". If you meant something else, write each word out"),
            )
        if not self.any_program and not argv[0].literal:
            return Decision(
                "deny",
                f"what {argv[0].raw or 'this command'} runs is only known at run time, so it "
                "can't be checked against the allow list. Write each program's name out",
            )
        if rule := _first_catching(self.ask, argv):
            return Decision("ask", f"`{rule}` needs approval (setting: ask)")
        if self.any_program or any(_permits(rule, argv) for rule in self.allow):
            return ALLOW
        return Decision(
            "deny",
            f"`{argv[0].text}` is not allowed like this (setting: allow). "
            f"Allowed: {names(self.offered) or 'nothing; use the file tools'}",
        )


def names(rules: Iterable[Rule]) -> str:
    return ", ".join(dict.fromkeys(" ".join(rule) for rule in rules))


def _rule(entry: str) -> Rule:
    try:
        return tuple(shlex.split(entry))
    except ValueError as error:
        raise ConfigError(f"can't read the command rule {entry!r}: {error}") from error


def _parsed(command: str) -> Script:
    try:
        size = len(command.encode())
    except UnicodeEncodeError:
        raise ToolError("the command holds a lone surrogate; send whole characters") from None
    if size > _MAX_BYTES:
        raise ToolError("the command is over 128 KiB; put the text in a file with a file tool")
    if "\0" in command:
        raise ToolError("the command holds a NUL character; leave it out")
    if not command.strip():
        raise ToolError("the command is empty; send a program and its arguments")
    return parse(command)


def _permits(rule: Rule, argv: Argv) -> bool:
    return rule == tuple(word.text for word in argv[: len(rule)] if word.literal)


def _first_catching(rules: Iterable[Rule], argv: Argv) -> str | None:
    return next((" ".join(rule) for rule in rules if _catches(rule, argv)), None)


def _catches(rule: Rule, argv: Argv) -> bool:
    """Looser than an allow: `git push` also catches `/usr/bin/git -C sub push` and `git $verb`."""
    name = argv[0].text.rpartition("/")[2]
    wanted = rule[0].rpartition("/")[2]
    if name != wanted and not (wanted == "mkfs" and name.startswith("mkfs.")):
        return False
    return _has_words(rule[1:], argv[1:], is_git=name == "git")


def _has_words(wanted: Rule, arguments: Argv, *, is_git: bool) -> bool:
    """Whether the arguments may start with the wanted words, options and their values aside."""
    missing = list(wanted)
    previous = ""
    for word in arguments:
        if not missing:
            break
        # Any option of an unknown program may take a value; git's are known.
        is_value = is_git and previous in _GIT_VALUED
        may_be_value = is_value or (not is_git and previous.startswith("-"))
        previous = "" if is_value else word.text
        stays_one_value = is_value and word.raw.startswith(('"', "~"))
        if not word.literal and not stays_one_value:
            return True
        if word.text == missing[0] and not is_value:
            missing.pop(0)
        elif not (may_be_value or word.text[:1] in "-+" or missing[0].startswith("-")):
            return False
    return not missing


def _plain_argv(script: Script, accepts: Accepts, *, background: bool) -> tuple[str, ...]:
    """Where shell operators are off: the arguments, or an error with what to send instead.
    `background` is whether a call can start a job."""
    words = script.commands[0].words if script.commands else ()
    _refuse_shell_features(script, words, accepts, background)
    if not words:
        raise ToolError("the command is only a comment; send a program and its arguments")
    if words[0].assigns:
        raise ToolError(f"there is no shell to set a variable. {_no_variable(words, accepts)}")
    if computed := [word for word in words if UNKNOWN in word.text]:
        raise _refusal(repr(computed[0].raw), _INSTEAD[Feature.EXPANSION])
    if any(word.pattern for word in words):
        # Globs must be expanded inside the sandbox. Bash gets the checked words and nothing else.
        return ("bash", "-c", f"exec -- {_written(words)}")
    return tuple(word.text for word in words)


def _refuse_shell_features(
    script: Script, words: Sequence[Word], accepts: Accepts, background: bool
) -> None:
    if words and words[0].text == "cd":
        raise ToolError(_no_cd(accepts))
    if Feature.BACKGROUND in script.features:
        instead = (
            "Leave out the & and send background=true" if background else _no_job(words, accepts)
        )
        raise _refusal(repr(script.features[Feature.BACKGROUND]), instead)
    if words and words[0].raw in _SET_VARIABLES:
        raise _refusal(repr(words[0].raw), _no_variable(words[1:], accepts))
    for feature, written in script.features.items():
        found = "a second line" if feature is Feature.SECOND_LINE else repr(written)
        raise _refusal(found, _INSTEAD.get(feature, _SEPARATELY))


def _refusal(found: str, instead: str) -> ToolError:
    return ToolError(
        f"shell operators are off (setting: allow_operators), and the command has {found}. "
        f"Send one program with literal arguments. {instead}"
    )


def _no_cd(accepts: Accepts) -> str:
    advice = (
        "there is no shell to `cd` in (setting: allow_operators), and every command starts in the "
        "workspace. Give paths from there"
    )
    return f"{advice}, or send `env -C FOLDER PROGRAM`" if accepts("env -C FOLDER") else advice


def _no_job(words: Sequence[Word], accepts: Accepts) -> str:
    advice = "Nothing outlives its call (setting: background), so ask the user to start a server"
    bounded = f"timeout 10 {_written(words)}"
    if words and all(word.literal for word in words) and accepts(bounded):
        return f"{advice}; `{bounded}` shows how it starts. {_SEPARATELY}"
    return f"{advice}. {_SEPARATELY}"


def _no_variable(words: Sequence[Word], accepts: Accepts) -> str:
    """`words` are assignments, and perhaps a program."""
    variables = _written([word for word in words if word.assigns and word.literal])
    command = f"env {variables or 'NAME=VALUE'}"
    if accepts(command):
        return f"To set a variable, send `{command} PROGRAM`"
    return "The allow list lets no command set this one, so use an option of the program instead"


def _written(words: Sequence[Word]) -> str:
    return " ".join(word.raw for word in words)
