"""Makes what stands in for a secret."""

import hashlib
import math
import re
import string
from collections.abc import Callable
from dataclasses import dataclass, field

from . import shapes

# Of the value's alphabet only this much shows. Signs are left out, since none needs quoting then.
_ALPHABETS = (
    string.digits,
    string.digits + "abcdef",
    string.digits + "ABCDEF",
    string.ascii_lowercase,
    string.ascii_uppercase + "234567",
    string.ascii_lowercase + string.digits,
    string.ascii_uppercase + string.digits,
)
_ANY = string.ascii_letters + string.digits
_LABEL = re.compile(r"(?:base64:|0x|django-insecure-|pk_(?:live|test)_)(?=.{16})")
_PADDING = re.compile(r"[\w+/-]{8,}?(={1,2})")
_TELLING_BITS = 36
# What JSON, TOML and YAML take without quotes, but for a whole number.
_NUMBER = re.compile(
    r"(?!\d+\Z)(?:0x[\da-f_]{1,15}|0[ob][\d_]+|[-+]?\d[\d_]*+(?:\.[\d_]++)?(?:e[-+]?\d{1,3})?)",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"(?:\d{4}-\d\d-\d\d[T ]?)?(?:\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SentSecret:
    name: str
    placeholder: str  # what commands have; ASCII, and at least as long as the value's UTF-8
    value: str = field(repr=False)
    hosts: tuple[str, ...]


def placeholder(key: bytes, value: str) -> str:
    """As long as the value's UTF-8. Without `key`, nobody can test a guess against it."""
    if _is_scalar(value):
        return _scalar(key, value)
    prefix = _prefix(value)
    padding = padded[1] if (padded := _PADDING.fullmatch(value, len(prefix))) else ""
    body = value[len(prefix) : len(value) - len(padding)]
    separator = _separator(prefix, body)
    alphabet = _alphabet(body.replace(separator, "") if separator else body)
    data = body.encode(errors="surrogateescape")
    noise = hashlib.shake_256(key + prefix.encode() + data + padding.encode()).digest(2 * len(data))
    numbers = memoryview(noise).cast("H")
    # The first character is one that no parser takes for a number's, or for a leading zero.
    first = alphabet.strip(string.digits) or alphabet[1:]
    characters = [
        separator if chr(byte) == separator else alphabet[number % len(alphabet)]
        for byte, number in zip(data, numbers, strict=True)
    ]
    characters[:1] = [first[number % len(first)] for number in numbers[:1]]
    if padding and alphabet is _ANY:  # strict decoders want the unused bits to be zero
        characters[-1] = "AQgw"[numbers[-1] % 4]
    return prefix + "".join(characters) + padding


def is_telling(placeholder: str) -> bool:
    """Whether it is too long to turn up in a file by chance."""
    return bits(placeholder) >= _TELLING_BITS


def bits(placeholder: str) -> float:
    """About how much of it is random."""
    body = placeholder.removeprefix(_prefix(placeholder))
    return len(body) * (1.5 if _is_scalar(body) else math.log2(len(_alphabet(body))))


def _is_scalar(value: str) -> bool:
    is_hex_key = re.fullmatch(r"\d{4,}[eE]\d+", value)
    return (
        value.isascii()
        and bool(_NUMBER.fullmatch(value) or _TIME.fullmatch(value))
        and not is_hex_key
    )


def _scalar(key: bytes, value: str) -> str:
    """Another number or time of the same form."""
    noise = iter(hashlib.shake_256(key + value.encode()).digest(len(value)))

    def drawn(digits: str) -> Callable[[re.Match[str]], str]:
        return lambda found: "".join(digits[next(noise) % len(digits)] for _ in found[0])

    if _TIME.fullmatch(value):  # 10 to 12 will do for a month, an hour and all else
        return re.sub(r"\d\d?", lambda found: f"1{next(noise) % 3}"[: len(found[0])], value)
    if digits := {"0x": "0123456789abcdef", "0o": "01234567", "0b": "01"}.get(value[:2].lower()):
        return value[:2] + re.sub(r"[^_]+", drawn(digits), value[2:])
    number, *exponent = re.split("([eE].*)", value)
    return "".join([re.sub(r"\d+", drawn("123456789"), number), *exponent])


def _prefix(value: str) -> str:
    return label[0] if (label := _LABEL.match(value)) else shapes.public_prefix(value)


def _separator(prefix: str, body: str) -> str:
    """The sign that a public format has between its fields."""
    if shapes.UUID.fullmatch(body):
        return "-"
    return "." if prefix in ("eyJ", "SG.") else ""


def _alphabet(body: str) -> str:
    characters = set(body)
    return next((each for each in _ALPHABETS if characters.issubset(each)), _ANY)
