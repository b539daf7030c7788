"""An item's value: as JSON, as words to search, and as a filter judges it."""

import dataclasses
import datetime
import operator
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import partial
from typing import Any
from uuid import UUID

MAX_DEPTH = 100

Test = Callable[[Any], bool]

# Names that only say "here is the text". Any other, such as "allergy", is worth finding.
_PLAIN_FIELDS = {"", "content", "data", "memory", "text", "value"}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def as_json(value: object, what: str) -> dict[str, Any]:
    """A copy in JSON's own types. Dates, UUIDs, enums and dataclasses are converted."""
    if not isinstance(value, Mapping):
        raise ValueError(f"{what} must be a dict, not a {type(value).__name__}")
    plain: dict[str, Any] = _plain(value, what, MAX_DEPTH)
    return plain


def _plain(value: object, what: str, depth: int) -> Any:
    if depth < 0:
        raise ValueError(f"{what} is nested more than {MAX_DEPTH} deep, or holds itself")
    if isinstance(value, Enum):
        return _plain(value.value, what, depth - 1)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(each, what, depth - 1) for each in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if not isinstance(value, Mapping):
        raise ValueError(f"{what} holds a {type(value).__name__}; convert that to JSON's types")
    if not all(isinstance(name, str) for name in value):
        raise ValueError(f"{what} has a key that is not a string; convert it")
    return {name: _plain(each, what, depth - 1) for name, each in value.items()}


def text_of(value: dict[str, Any]) -> str:
    """A line to each field. JSON's own marks and escapes would only blur the words."""
    return "\n".join(_lines("", value)).strip() or "{}"


def _lines(name: str, value: Any) -> Iterator[str]:
    if not isinstance(value, dict | list):
        yield str(value) if name in _PLAIN_FIELDS else f"{name}: {value}"
        return
    if name not in _PLAIN_FIELDS:
        yield f"{name}:"
    fields = value.items() if isinstance(value, dict) else (("", each) for each in value)
    for inner, each in fields:
        yield from _lines(inner, each)


def filter_test(filter: object) -> Test:
    """Whether a value passes the filter. A field that is missing counts as None."""
    return _fields_test(as_json(filter, "the filter"))


def _fields_test(wanted: dict[str, Any]) -> Test:
    tests = {path: _field_test(each) for path, each in wanted.items()}
    return lambda value: (
        isinstance(value, dict) and all(test(_field(value, path)) for path, test in tests.items())
    )


def _field(value: Any, path: str) -> Any:
    if path in value:
        return value[path]
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _field_test(wanted: Any) -> Test:
    if not isinstance(wanted, dict):
        return partial(operator.eq, wanted)
    if not any(name.startswith("$") for name in wanted):
        return _fields_test(wanted)
    tests = [_operator_test(name, operand) for name, operand in wanted.items()]
    return lambda found: all(test(found) for test in tests)


def _operator_test(name: str, operand: Any) -> Test:
    if name == "$eq":
        return partial(operator.eq, operand)
    if name == "$ne":  # as in SQL, and so in LangGraph's databases, a missing field doesn't differ
        return lambda found: found is not None and found != operand
    if name not in _ORDERINGS:
        raise ValueError(
            f"a filter has no operator {name!r}; use $eq, $ne, {', '.join(_ORDERINGS)}"
        )
    if not isinstance(operand, str | int | float):
        raise ValueError(f"{name} takes a number or a string, not {type(operand).__name__}")
    return partial(_in_order, _ORDERINGS[name], operand)


def _in_order(compare: Callable[[Any, Any], bool], operand: Any, found: Any) -> bool:
    """Beside a number, a string counts as the number that it spells."""
    try:
        if isinstance(found, str) != isinstance(operand, str):
            return compare(float(found), float(operand))
        return compare(found, operand)
    except (TypeError, ValueError, OverflowError):
        return False
