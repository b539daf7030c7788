"""Where shell operators are off: a command's arguments, or advice on what to send instead."""

from collections.abc import Callable, Sequence

from .._core.errors import ToolError
from .bash.script import UNKNOWN, Feature, Script, Word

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


def plain_argv(script: Script, accepts: Accepts, *, background: bool) -> tuple[str, ...]:
    """`background` is whether a call can start a job."""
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
