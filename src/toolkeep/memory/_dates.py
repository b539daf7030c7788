"""Finds the days, months and years that a query names.

dateparser reads each phrase. Its own search for phrases is not used: it takes "we" for Wednesday
and a port for a year, and cuts "August 15 2023" in two.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from .._core.locks import fork_safe_lock
from ._terms import CODES

DAY = 86_400.0
MAX_PHRASES = 8  # that are read in one query
MAX_YEARS = 10  # the latest ones of a namespace, in which a date without a year is looked for

_MONTHS = "january february march april may june july august september october november december"
_UNITS = ("day", "week", "month", "year")
_LEAP_YEAR = 2000
_YEAR = r"(?:19|20)\d\d"
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.|º)?"

_parsing = fork_safe_lock()  # dateparser keeps its settings in shared objects


class Period(NamedTuple):
    """In seconds since 1970, without `stop` itself."""

    start: float
    stop: float


@dataclass(frozen=True)
class NamedDate:
    phrase: str
    date: datetime  # any moment in it
    unit: str  # one of _UNITS
    has_year: bool

    def periods(self, years: range) -> Iterator[Period]:
        """Without a year of its own, it has one in each of `years`."""
        for year in [self.date.year] if self.has_year else years[-MAX_YEARS:]:
            try:
                yield _period(self.date.replace(year=year), self.unit)
            except ValueError:  # 29 February, or the end of the calendar
                continue


def named_dates(query: str, language: str) -> list[NamedDate]:
    """Dates in English are read whatever the store's language is."""
    readers = [*map(_reader, dict.fromkeys([CODES.get(language, "en"), "en"]))]
    phrases = [(found, reader) for reader in readers for found in reader.phrases.finditer(query)]
    # Of two that overlap, the longer holds; of two that are the same, the store's language.
    phrases.sort(key=lambda pair: (pair[0].start(), -pair[0].end()))
    dates, reached = [], 0
    for found, reader in phrases[:MAX_PHRASES]:
        if found.start() >= reached and (date := reader.read(found)):
            dates.append(date)
            reached = found.end()
    return dates


def _period(date: datetime, unit: str) -> Period:
    start = datetime(date.year, date.month, date.day, tzinfo=UTC)
    if unit == "day":
        return Period(start.timestamp(), start.timestamp() + DAY)
    if unit == "week":
        monday = start.timestamp() - start.weekday() * DAY
        return Period(monday, monday + 7 * DAY)
    start = start.replace(day=1, month=date.month if unit == "month" else 1)
    if unit == "month" and start.month < 12:
        stop = start.replace(month=start.month + 1)
    else:
        stop = start.replace(year=start.year + 1, month=1)
    return Period(start.timestamp(), stop.timestamp())


class _Reader:
    """The phrases of one language, built from dateparser's words for it."""

    def __init__(self, code: str) -> None:
        from dateparser.date import DateDataParser
        from dateparser.languages.loader import LocaleDataLoader

        with _parsing:
            words = LocaleDataLoader().get_locale(code).info
            self._parser = DateDataParser([code], settings={"TIMEZONE": "UTC"})
            self._iso_parser = DateDataParser(["en"], settings={"DATE_ORDER": "YMD"})
        names = [[name.lower() for name in words[month]] for month in _MONTHS.split()]
        self._abbreviations = {
            name for month in names for name in month if _is_abbreviation(name, month)
        }
        past = re.compile(rf"\d+ ({'|'.join(_UNITS)}) ago")
        fixed = [p for key, ps in words["relative-type"].items() if past.match(key) for p in ps]
        unit = _any_of(word for unit in _UNITS for word in words[unit] if len(word) > 2)
        ago = _any_of(words.get("ago", []))
        month = _any_of(name for month in names for name in month)
        self.phrases = re.compile(
            rf"""(?<![\w./:-]) (?:
                (?P<iso> {_YEAR}-[01]\d (?P<iso_day>-[0-3]\d)? ) (?:T[\d:.]+Z?)?
              | (?P<numeric> \d\d?[./]\d\d?[./]{_YEAR} )
              | (?: (?P<day_before>{_DAY}) \s (?:(?:of|de)\s)? )? (?P<month>{month})
                (?: \.?\s (?P<day_after>{_DAY}) (?!\w) )?
                (?: [.,]?\s? (?:(?:of|de|del)\s)? (?P<year>{_YEAR}) )?
              | (?P<only_year> {_YEAR} )
              | (?P<relative> {_any_of(fixed)} | \w+\s{unit}\s{ago} | {ago}\s\w+\s{unit} )
            ) (?! \w | [./:-]\d )""",
            re.VERBOSE | re.IGNORECASE,
        )

    def read(self, found: re.Match[str]) -> NamedDate | None:
        if found["month"]:
            return self._with_month_name(found)
        if found["iso"]:
            return self._parse(
                found[0], found["iso"], "day" if found["iso_day"] else "month", iso=True
            )
        if found["only_year"]:
            return self._parse(found[0], found[0] + "-01", "year", iso=True)
        return self._parse(found[0], found[0], "day" if found["numeric"] else None)

    def _with_month_name(self, found: re.Match[str]) -> NamedDate | None:
        day, month, year = found["day_before"] or found["day_after"], found["month"], found["year"]
        is_verb = month == "may" or (month == "May" and found.start() == 0)
        if not (day or year) and (is_verb or month.lower() in self._abbreviations):
            return None
        number = re.sub(r"\D", "", day or "1")
        date = self._parse(
            found[0], f"{number} {month} {year or _LEAP_YEAR}", "day" if day else "month"
        )
        return date and replace(date, has_year=bool(year))

    def _parse(
        self, phrase: str, text: str, unit: str | None, *, iso: bool = False
    ) -> NamedDate | None:
        try:
            with _parsing:
                parsed = (self._iso_parser if iso else self._parser).get_date_data(text)
        except (ValueError, OverflowError):  # such as 99999 years ago
            return None
        if parsed.date_obj is None:
            return None
        return NamedDate(phrase, parsed.date_obj, unit or parsed.period, has_year=True)


_reader = cache(_Reader)


def _is_abbreviation(name: str, names: list[str]) -> bool:
    return any(len(other) > len(name) + 1 and other.startswith(name) for other in names)


def _any_of(words: Iterable[str]) -> str:
    longest_first = sorted(words, key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})"
