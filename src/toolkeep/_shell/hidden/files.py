"""A hidden file, and what a command finds in its place."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from ..._policy.paths import PathRules, covers
from ..._policy.secrets import kinds, shapes
from ..._policy.secrets.filter import KnownSecrets
from ..._policy.secrets.formats import DOTENV, Format
from ..._policy.secrets.settings_file import Secret, SettingsFile, codec_of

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
_PLACES_OF_PASSWORDS = (
    (":", "@"),
    *((name + sign, "") for name in ("assword", "ASSWORD") for sign in ("=", ": ", '": "', "': '")),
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


def teach(
    known: KnownSecrets,
    settings: SettingsFile,
    secrets: Iterable[Secret],
    source: str,
    revealed: Collection[str] = (),
    names: Collection[str] = (),
) -> None:
    """Have these secrets of a file filtered. One that could be an ordinary word is replaced only
    where it stands as a secret does, unless it is revealed and none of the project's `names`."""
    values, in_context = [], []
    for secret in secrets:
        is_revealed = secret.value in revealed
        is_secret = secret.is_certain or (secret.is_recognised and settings.kind is DOTENV)
        if not is_secret or (is_revealed and secret.is_only_named):
            continue
        is_common = _COMMON.fullmatch(secret.value[:200]) or secret.raw in settings.plain_values
        shortest = 4 if is_revealed else 8 if secret.value.isalpha() else 6
        is_only_a_secret = (
            is_revealed and secret.value not in names and _is_unique(settings, secret)
        )
        if is_common or len(secret.value) < shortest:
            places = [_place_of(settings, secret)] if is_revealed else []
        elif shapes.is_words(secret.value) and not is_only_a_secret:
            places = [_place_of(settings, secret), *_PLACES_OF_PASSWORDS]
        else:
            values += [secret.raw, secret.value]
            continue
        in_context += [(before, secret.raw, after) for before, after in places if before]
    known.learn(values, source=source)
    known.learn_in_context(in_context, source)


def _is_unique(settings: SettingsFile, secret: Secret) -> bool:
    """A local database's password is often its name too, and the project's."""
    as_secret = sum(each.raw == secret.raw for each in settings.secrets)
    return settings.text.count(secret.raw) <= as_secret


def _place_of(settings: SettingsFile, secret: Secret) -> tuple[str, str]:
    before = settings.text[max(0, secret.start - 24) : secret.start].rpartition("\n")[2]
    if "://" in before:
        return before[before.rfind("://") :], ""
    return before.removeprefix("export ").lstrip() or f"{secret.name[-24:]}=", ""
