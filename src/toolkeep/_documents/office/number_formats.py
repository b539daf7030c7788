"""A number as a spreadsheet's format code shows it."""

import operator
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import cache

_DATE_TIME = "yyyy-mm-dd hh:mm"
BUILT_IN = {
    **dict.fromkeys([*range(14, 17), *range(27, 32), *range(34, 37), *range(50, 59)], "yyyy-mm-dd"),
    **dict.fromkeys([3, 37, 38, 41], "#,##0"),
    **dict.fromkeys([4, 39, 40, 43], "#,##0.00"),
    **dict.fromkeys([5, 6, 42], "$#,##0"),  # Excel spells these out for any other currency
    **dict.fromkeys([7, 8, 44], "$#,##0.00"),
    1: "0",
    2: "0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    22: _DATE_TIME,
    32: "h:mm",
    33: "h:mm:ss",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
}
EPOCH_1900, EPOCH_1904 = datetime(1899, 12, 30), datetime(1904, 1, 1)
NOTABLE_ROUNDING = 0.01  # of the value; beyond it, the exact one is shown too

_TOKEN = re.compile(r'"[^"]*"?|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|.', re.I | re.S)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d*\.?\d+)\]")
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARE |= {"=": operator.eq, "<>": operator.ne}
_TIME_PART = re.compile(r"\[[hms]+\]|am/pm|a/p|y+|m+|d+|h+|s+(?:\.0+)?")
_FRACTION = re.compile(r"(?:([#0?,]+)([^#0?/]+))?[#0?]+/([1-9]\d*|[#0?]+)")
_SCIENTIFIC = re.compile(r"([#0?.,]+)e([+-])([#0]+)")
_PLACES = re.compile(r"[#0?]")
_PRIVATE_USE = 0xF0000
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)
_SECONDS = {"h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class _Section:
    pattern: str  # in lower case, with one private character for each piece of plain text
    texts: dict[int, str]
    condition: tuple[str, float] | None

    def holds(self, value: float) -> bool:
        return not self.condition or _COMPARE[self.condition[0]](value, self.condition[1])

    def filled(self, shown: str) -> str:
        return " ".join(shown.translate(self.texts).split())


def formatted(value: float, code: str, epoch: datetime = EPOCH_1900) -> tuple[str, bool]:
    """The text, and whether it is rounded. What the format conceals follows in brackets."""
    exact = f"{value:.15g}"
    if code in ("", "General", "@") or exact in ("nan", "inf", "-inf"):
        return exact, False
    try:
        text, is_rounded = _formatted(value, exact, code, epoch)
    except (ArithmeticError, ValueError):  # such as a date that no calendar has
        return exact, False
    return text or (exact if value else ""), is_rounded


def _formatted(value: float, exact: str, code: str, epoch: datetime) -> tuple[str, bool]:
    section, sign = _section_for(value, code)
    pattern, amount = section.pattern, Decimal(exact).copy_abs()
    if "general" in pattern or "@" in pattern:
        return section.filled(sign + re.sub("general|@", exact.lstrip("-"), pattern)), False
    if _TIME_PART.search(pattern):
        return section.filled(_time(value, pattern, epoch)), False
    if not _PLACES.search(pattern):
        text = section.filled(pattern)
        return (f"{text} ({exact})".lstrip() if value else text), False
    for commas in re.findall(r"(?<=[#0?]),+(?![#0?,])", pattern):
        amount = amount.scaleb(-3 * len(commas))
    amount = amount.scaleb(2 * pattern.count("%"))
    text, shown = _number(amount, re.sub(r"(?<=[#0?]),+(?![#0?,])", "", pattern))
    text, error = section.filled(sign * bool(shown) + text), abs(float(shown) - float(amount))
    if error > NOTABLE_ROUNDING * float(amount):
        return f"{text} ({exact})", False
    return text, error > 1e-12 * float(amount)


def formatted_text(text: str, code: str) -> str:
    if "@" not in code or code == "@":
        return text
    section = next((each for each in _sections(code) if "@" in each.pattern), None)
    return section.filled(section.pattern).replace("@", text) if section else text


def _section_for(value: float, code: str) -> tuple[_Section, str]:
    """With the sign to put before it. A section for negative numbers alone has its own."""
    sections = _sections(code)[:3]
    sections = [each for each in sections if "@" not in each.pattern] or sections
    sign = "-" * (value < 0)
    if any(each.condition for each in sections):
        found = next((each for each in sections if each.holds(value)), sections[-1])
        return found, "" if {*"-−("} & {*found.filled(found.pattern)} else sign
    if value < 0 and len(sections) > 1:
        # If only its colour tells it from the first, the text needs a sign.
        positive, negative = ({*each.filled(each.pattern)} for each in sections[:2])
        return sections[1], "" if negative - positive - {*"#0?,.% "} else sign
    return sections[2 if value == 0 and len(sections) > 2 else 0], sign


@cache
def _sections(code: str) -> list[_Section]:
    sections, pattern, condition = [], "", None
    texts: dict[int, str] = {}
    tokens = _TOKEN.findall(code)
    is_numeric = "#" in tokens or ("0" in tokens and "s.0" not in code.lower())
    for token in [*tokens, ";"]:
        if token == ";":
            sections.append(_Section(pattern, texts, condition))
            pattern, condition = "", None
        elif found := _CONDITION.fullmatch(token):
            condition = found[1], float(found[2])
        elif (text := _plain_text(token, is_numeric)) is not None:
            pattern += chr(key := _PRIVATE_USE + len(texts))
            texts[key] = text
        else:
            pattern += token.lower()
    return sections


def _plain_text(token: str, is_numeric: bool) -> str | None:
    if token[0] in '"\\':
        return token[1:].removesuffix('"') if token[0] == '"' else token[1:]
    if token.startswith("[$"):  # a currency and its locale
        return token[2:-1].partition("-")[0]
    if token[0] in "_*[" and not _TIME_PART.fullmatch(token.lower()):  # padding and colours
        return ""
    is_letter = len(token) == 1 and token.isalpha()
    return token if is_letter and (is_numeric or token not in "ymdhsYMDHS") else None


def _number(amount: Decimal, pattern: str) -> tuple[str, Decimal | Fraction]:
    """The text, and the amount that it stands for."""
    if found := _FRACTION.search(pattern):
        text, near = _fraction(Fraction(amount), found[1] and found[2], found[3])
        return pattern.replace(found[0], text), near
    if found := _SCIENTIFIC.search(pattern):
        step = max(len(found[1].partition(".")[0]), 1)
        exponent = amount.adjusted() // step * step if amount else 0
        text, shown = _digits(amount.scaleb(-exponent), found[1])
        if shown >= 10**step:  # rounding has added a digit
            return _number(shown.scaleb(exponent), pattern)
        sign = "-" if exponent < 0 else found[2].strip("-")
        text += f"E{sign}{abs(exponent):0{len(found[3])}}"
        return pattern.replace(found[0], text), shown.scaleb(exponent)
    return _digits(amount, pattern)


def _fraction(amount: Fraction, gap: str | None, below: str) -> tuple[str, Fraction]:
    """`gap` follows the whole part, if that is written apart."""
    if below[0] in "#0?":
        near = amount.limit_denominator(10 ** len(below) - 1)
        denominator = near.denominator
    else:
        denominator = int(below)
        near = Fraction(round(amount * denominator), denominator)
    whole, rest = divmod(near, 1) if gap else (0, near)
    fraction = f"{rest * denominator}/{denominator}"
    return (f"{whole or ''}{gap or ''}{fraction}" if rest else str(whole)), near


def _digits(amount: Decimal, pattern: str) -> tuple[str, Decimal]:
    before, point, after = pattern.partition(".")
    places = len(_PLACES.findall(after))
    shown = amount.quantize(Decimal(1).scaleb(-places), context=_EXACT)
    whole, _, decimals = f"{shown:f}".partition(".")
    whole = whole.lstrip("0").zfill(
        len(_PLACES.findall(before.partition("0")[2])) + ("0" in before)
    )
    if re.search(r"[#0?],[#0?]", before):
        grouped = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
        before = re.sub(r"[#0?](.*[#0?])?", grouped, before, count=1)
    else:
        first, *others = _PLACES.split(before)
        digits, before = list(whole), ""
        for text in reversed(others):  # from the right; the first place takes what is left
            before = "".join(digits[-1:]) + text + before
            del digits[-1:]
        before = first + "".join(digits) + before
    needed = len(_PLACES.findall(after.rpartition("0")[0])) + ("0" in after)
    kept = iter(decimals.rstrip("0").ljust(needed, "0"))
    return before + point + _PLACES.sub(lambda _: next(kept, ""), after), shown


def _time(value: float, pattern: str, epoch: datetime) -> str:
    """A whole date is written year first, since 03/01 is another day in another country."""
    parts = _TIME_PART.findall(pattern)
    kinds = {part[0] for part in parts}
    seconds = round(abs(value) * 86400, 3 if "s.0" in pattern else 0)
    is_early = epoch == EPOCH_1900 and value < 60  # Excel counts a 29 February 1900
    moment = epoch + timedelta(days=is_early, seconds=seconds)
    whole = str(moment).removesuffix(" 00:00:00")
    if value < 0 and kinds & {"y", "d"}:
        raise ValueError("no date")
    if kinds >= {"y", "d"}:
        return f"{moment:%A} {whole}" if "ddd" in pattern else whole
    minutes = {n + 1 for n, part in enumerate(parts) if "h" in part}
    minutes |= {n - 1 for n, part in enumerate(parts) if "s" in part}
    has_half_days = "a" in kinds
    texts = [
        _time_part(part, moment, seconds, n in minutes, has_half_days)
        for n, part in enumerate(parts)
    ]
    text = "-" * (value < 0) + _TIME_PART.sub(lambda _: texts.pop(0), pattern)
    return text if "[" in kinds or abs(value) < 1 else f"{text} ({whole})"


def _time_part(
    part: str, moment: datetime, seconds: float, is_minute: bool, has_half_days: bool
) -> str:
    letters, _, decimals = part.strip("[]").partition(".")
    width = len(letters)
    match part[0]:
        case "[":
            return f"{int(seconds // _SECONDS[letters[0]]):0{width}}"
        case "a":
            return "AM" if moment.hour < 12 else "PM"
        case "y":
            return f"{moment:%Y}" if width > 2 else f"{moment:%y}"
        case "m" | "d" if width > 2:
            return moment.strftime(
                {"mmm": "%b", "ddd": "%a"}.get(part, "%B" if "m" in part else "%A")
            )
        case "s" if decimals:
            return f"{seconds % 60:0{len(part)}.{len(decimals)}f}"
    hour = (moment.hour - 1) % 12 + 1 if has_half_days else moment.hour
    month = moment.minute if is_minute else moment.month
    numbers = {"h": hour, "m": month, "d": moment.day, "s": moment.second}
    return f"{numbers[part[0]]:0{width}}"
