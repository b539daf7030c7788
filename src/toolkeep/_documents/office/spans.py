"""Runs of text with their marks, as Markdown."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

Mark = tuple[str, str]  # what stands before the text, and after it

BOLD: Mark = ("**", "**")
ITALIC: Mark = ("*", "*")
STRUCK: Mark = ("~~", "~~")
HIGHLIGHTED: Mark = ("==", "==")
RAISED: Mark = ("^", "^")  # or 10² would read as 102
LOWERED: Mark = ("~", "~")
HIDDEN: Mark = ("[hidden: ", "]")
POSITIONS = {"superscript": RAISED, "subscript": LOWERED}

# What these fonts draw for the characters that people use them for.
_GREEK = "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖαβχδεφγηιϕκλμνοπθρστυϖωξψζ"
_LATIN = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_SYMBOL_FONTS = {
    "Symbol": str.maketrans(f"{_LATIN}£³´¸¹»¥®¬«·Öå¶ÒÓÔ", f"{_GREEK}≤≥×÷≠≈∞→←↔•√∑∂®©™"),
    "Wingdings": str.maketrans("üûþýx¨oqnl§¡JKLàßèçéê«", "✓✗☑☒☒☐☐☐■●▪○☺😐☹→←→←↑↓★"),
    "Wingdings 2": str.maketrans("POQRST£", "✓✗☒☑☒☒☐"),
    "Webdings": str.maketrans("ar", "✓✗"),
}
_FROM_PRIVATE_USE = {0xF000 + code: code for code in range(32, 256)}


class Span(NamedTuple):
    text: str
    marks: tuple[Mark, ...] = ()  # the outermost first


def joined(spans: Iterable[Span]) -> str:
    """Neighbours share their marks, since editors split a run anywhere, even in a word."""
    pieces = []
    for outer, group in groupby(spans, lambda span: span.marks[:1]):
        if outer:
            inner = joined(Span(span.text, span.marks[1:]) for span in group)
            pieces.append(marked(inner, *outer))
        else:
            pieces += (span.text for span in group)
    return "".join(pieces)


def marked(text: str, mark: Mark) -> str:
    if not (core := text.strip()):
        return text
    return text.replace(core, f"{mark[0]}{core}{mark[1]}", 1)


def link_to(address: str) -> tuple[Mark, ...]:
    if any(character in address for character in " ()"):
        address = f"<{address}>"
    return (("[", f"]({address})"),) if address else ()


def in_font(text: str, font: str) -> str:
    """A tick in a symbol font is stored as a letter."""
    table = _SYMBOL_FONTS.get(font)
    return text.translate(_FROM_PRIVATE_USE).translate(table) if table else text
