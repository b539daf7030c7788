"""A hidden file, and what a command finds in its place."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from ..._policy.paths import PathRules, covers
from ..._policy.secrets import kinds
from ..._policy.secrets.formats import DOTENV, Format
from ..._policy.secrets.settings_file import Secret, codec_of

FILLER = "hidden by the sandbox (setting: hide)"
_MAX_FILLER_BYTES = 1 << 16

# What people put where they have no secret. Replacing these everywhere would garble all else.
_COMMON = re.compile(
    r"""(?:[\W_]|\d{1,6}(?!\d)|x+|pass(?:word|wd)?|pwd?|secret|token|key|api|admin|root|user|guest
    |test(?:ing)?|dev(?:elopment)?|local(?:host)?|prod(?:uction)?|example|sample|dummy|default|demo
    |change|me|this|it|my|app|db|database|super|not|a|real|fake|here|todo|none|placeholder|django
    |postgres(?:ql)?|mysql|mariadb|redis|mongo|minio|rabbitmq|docker|android|foo|bar|value)++
    |(?:your|<|change|replace|insert|enter|put)[a-z _<>-]*""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class HiddenFile:
    size: int
    head: bytes = field(repr=False)  # of the stand-in. The rest of a large one is zeros
    kind: Format | None = None  # None for filler
    names: tuple[str, ...] = ()  # of its settings
    replaced: tuple[str, ...] = ()  # the names of those that have a placeholder
    secrets: tuple[Secret, ...] = ()

    @classmethod
    def filler(cls, size: int, mark: str) -> "HiddenFile":
        """By the mark, a copy is told from that of another file."""
        line = f"#{mark} {FILLER}".encode().ljust(min(size, _MAX_FILLER_BYTES) - 1) + b"\n"
        return cls(size, line[:size])

    @property
    def is_unchanged(self) -> bool:
        return not self.size or (self.kind is not None and not self.replaced)

    def stands_as(self, content: bytes) -> bool:
        is_like = len(content) == self.size and content.startswith(self.head)
        return is_like and not content[len(self.head) :].strip(b"\0")


def format_of(rules: PathRules, path: str, content: bytes) -> Format | None:
    """None if nothing of the file may be shown."""
    if covers(rules.by_user, path):
        # A command could rename the folders above a file that is hidden by its name alone.
        is_fixed = covers(rules.by_place, path)
        return kinds.format_of_users_file(path if is_fixed else os.path.basename(path))
    codec, bom = codec_of(content)
    text = content[len(bom) : 1 << 16].decode(codec, "replace")
    return kinds.format_by_name(path) or kinds.format_by_content(text)


def values_to_filter(
    file: HiddenFile, plain_values: set[str], is_named: Callable[[Secret], bool]
) -> list[str]:
    """Those that can be told from ordinary words wherever they turn up."""
    values = []
    for secret in file.secrets:
        is_secret = secret.is_certain or (secret.is_recognised and file.kind is DOTENV)
        is_word = _COMMON.fullmatch(secret.value[:200]) or secret.raw in plain_values
        shortest = 4 if is_named(secret) else 8 if secret.value.isalpha() else 6
        if is_secret and not is_word and len(secret.value) >= shortest:
            values += [secret.raw, secret.value]
    return values
