"""Makes bounded text of whatever a tool returns or raises."""

from collections.abc import Mapping
from dataclasses import is_dataclass, replace

from pydantic import BaseModel
from pydantic_core import to_json

from .._core.call import Result
from .._sandbox.shell import CommandResult

_MARK = "\n... [output truncated]"


def success(value: object, max_bytes: int) -> Result:
    if type(value) in (str, int):
        return Result(_bounded(str(value), max_bytes))
    if isinstance(value, Result):
        text = value.text.removeprefix("error: ")
        bounded = failure(text, max_bytes) if value.is_error else success(value.text, max_bytes)
        return replace(value, text=bounded.text)
    if value is None:
        text = "ok"
    elif isinstance(value, bytes):
        text = value.decode(errors="backslashreplace")
    elif isinstance(value, Mapping | list | tuple | BaseModel) or (
        is_dataclass(value) and not isinstance(value, CommandResult)
    ):
        try:
            text = to_json(value, fallback=str).decode()
        except ValueError:  # the tool has done its work, so this must not read as a failure
            text = str(value)
    else:
        text = str(value)
    return Result(_bounded(text, max_bytes))


def failure(message: str, max_bytes: int) -> Result:
    return Result("error: " + _bounded(message, max(1, max_bytes - len("error: "))), True)


def _bounded(text: str, max_bytes: int) -> str:
    # Providers refuse lone surrogates, and PostgreSQL, where agents keep their messages, NULs.
    data = text[: max_bytes + 1].replace("\0", "\\0").encode(errors="backslashreplace")
    if len(data) <= max_bytes:
        return data.decode()
    end = data.rfind(b"\n", 0, max_bytes + 1)
    return data[: end if end > 0 else max_bytes].decode(errors="ignore") + _MARK
