"""What the parser finds in a script."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto

UNKNOWN = "\0"  # stands in a word's text for a part that only the running shell knows

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(?:\[.*\])?\+?=", re.DOTALL | re.ASCII)


@dataclass(frozen=True)
class Word:
    text: str  # without its quotes
    raw: str = ""  # as written
    pattern: bool = False  # holds an unquoted glob, brace list or tilde

    @property
    def literal(self) -> bool:
        return not self.pattern and UNKNOWN not in self.text

    @property
    def assigns(self) -> str | None:
        """The variable's name, if the word has the form NAME=value."""
        found = _ASSIGNMENT.match(self.raw.replace("\\\n", ""))
        return found[1] if found else None


COMPUTED = Word(UNKNOWN)


@dataclass
class Input:
    """The text of a here-string, or of a here-document once its lines have been read."""

    text: str = ""


@dataclass(frozen=True)
class Command:
    words: tuple[Word, ...]  # assignments included
    stdin: Input | None = None


class Feature(Enum):
    """Something that only a shell can do."""

    SEQUENCE = auto()
    SECOND_LINE = auto()
    BACKGROUND = auto()
    PIPE = auto()
    INPUT = auto()
    OUTPUT = auto()
    EXPANSION = auto()
    COMPOUND = auto()


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    features: dict[Feature, str] = field(default_factory=dict)  # each as it is first written

    def uses(self, feature: Feature, written: str) -> None:
        self.features.setdefault(feature, written)
