"""Makes what stands in for a secret."""

import hashlib
import math
import re
import string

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


def placeholder(key: bytes, value: str) -> str:
    """As long as the value's UTF-8. Without `key`, nobody can test a guess against it."""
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
    body = placeholder.removeprefix(_prefix(placeholder))
    return len(body) * math.log2(len(_alphabet(body))) >= _TELLING_BITS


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
