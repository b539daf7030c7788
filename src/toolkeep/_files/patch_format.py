"""Parses a patch in the format of Codex's `apply_patch`."""

import re
from dataclasses import dataclass, field
from enum import Enum

from .._core.errors import ToolError

MAX_FILES = 500

_BEGIN, _END = "*** Begin Patch", "*** End Patch"
_MOVE, _END_OF_FILE = "*** Move to: ", "*** End of File"
_HERE_DOCUMENT = re.compile(r"""(apply_patch +)?<< *['"]?EOF['"]?""")


class Action(Enum):
    ADD = "*** Add File: "
    DELETE = "*** Delete File: "
    UPDATE = "*** Update File: "


@dataclass
class Hunk:
    number: int  # of its first line in the patch
    anchors: list[str] = field(default_factory=list)  # lines above it, to be found one by one
    lines: list[str] = field(default_factory=list)  # each starts with a space, - or +
    is_at_end: bool = False
    after_line: int | None = None  # for one that only adds, at a place that is known

    @property
    def old(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]

    @property
    def new(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "-"]


@dataclass
class FilePatch:
    action: Action
    path: str
    content: str = ""  # of a file that is added
    hunks: list[Hunk] = field(default_factory=list)
    destination: str | None = None


def parse(text: str) -> list[FilePatch]:
    sections: list[tuple[int, FilePatch, list[str]]] = []
    for number, line in _body(text):
        # In an update, an indented line is context, whatever it says.
        is_update = sections and sections[-1][1].action is Action.UPDATE
        bare = line.rstrip() if is_update else line.strip()
        if action := next((each for each in Action if bare.startswith(each.value)), None):
            if len(sections) == MAX_FILES:
                raise _invalid(number, f"a patch has at most {MAX_FILES} files; split it")
            sections.append((number, FilePatch(action, bare[len(action.value) :].strip()), []))
        elif sections:
            sections[-1][2].append(line)
        elif bare:
            headings = ", ".join(f"'{each.value}PATH'" for each in Action)
            raise _invalid(number, f"{line!r:.80} is none of {headings}")
    if not sections:
        raise ToolError("the patch names no file")
    for number, file, lines in sections:
        _fill(file, number, lines)
    return [file for _, file, _ in sections]


def _body(text: str) -> list[tuple[int, str]]:
    """The numbered lines between the first and the last."""
    lines = [line.removesuffix("\r") for line in text.strip().split("\n")]
    numbered = list(enumerate(lines, 1))
    if len(lines) > 2 and _HERE_DOCUMENT.fullmatch(lines[0]) and lines[-1] == "EOF":
        numbered = numbered[1:-1]
    if numbered[0][1].strip() != _BEGIN:
        raise ToolError(f"the patch must start with the line '{_BEGIN}'")
    if numbered[-1][1].strip() != _END:
        raise ToolError(f"the patch must end with the line '{_END}'")
    return numbered[1:-1]


def _fill(file: FilePatch, heading: int, lines: list[str]) -> None:
    if file.action is Action.UPDATE:
        if lines and lines[0].startswith(_MOVE):
            file.destination = lines.pop(0)[len(_MOVE) :].strip()
            heading += 1
        file.hunks = _hunks(lines, heading + 1)
        if not (file.hunks or file.destination):
            raise _invalid(heading, f"the update of {file.path:.200} has no lines")
        return
    while lines and not lines[-1].strip():
        lines.pop()
    for number, line in enumerate(lines, heading + 1):
        if file.action is Action.DELETE:
            raise _invalid(number, "no line may follow the name of a file to delete")
        if not line.startswith("+"):
            raise _invalid(number, "each line of a new file starts with +, also an empty one")
    file.content = "".join(f"{line[1:]}\n" for line in lines)


def _hunks(lines: list[str], first: int) -> list[Hunk]:
    hunks: list[Hunk] = []
    for number, line in enumerate(lines, first):
        bare, hunk = line.rstrip(), hunks[-1] if hunks else None
        if bare == "@@" or bare.startswith("@@ "):
            if hunk is None or hunk.lines:
                hunks.append(hunk := Hunk(number))
            hunk.anchors += [bare[3:]] if bare != "@@" else []
        elif hunk and hunk.is_at_end:
            if bare:
                raise _invalid(number, f"after '{_END_OF_FILE}', a hunk starts with @@")
        elif hunk and bare == _END_OF_FILE:
            hunk.is_at_end = True
        elif line[:1] in ("", " ", "-", "+"):
            if hunk is None:
                hunks.append(hunk := Hunk(number))
            hunk.lines.append(line or " ")
        else:
            signs = "a space (context), - (removed) or + (added)"
            raise _invalid(number, f"{line!r:.80} must start with {signs}")
    for hunk in hunks:
        if not hunk.lines:
            raise _invalid(hunk.number, "the hunk has no lines")
    return hunks


def _invalid(number: int, problem: str) -> ToolError:
    return ToolError(f"line {number} of the patch: {problem}")
