"""Word's styles, and the numbers that it works out for paragraphs. It stores none of those."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from ..._core.numerals import numeral
from .package import integer, is_on, is_true, value_of
from .spans import in_font

_LEVELS = 9
_TICKS = {*"☐☑☒✓✔✗✘"}  # bullets that say something
Properties = dict[str, Element]  # by tag


class Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {style.get("styleId", ""): style for style in root.findall("style")}
        defaults = root.findall("style[@type='paragraph']")
        self.default = next(
            (e.get("styleId", "") for e in defaults if is_true(e.get("default"))), ""
        )
        self._known: dict[tuple[str, str], Properties] = {}

    def chain(self, name: str) -> list[Element]:
        """A style, and those that it is based on."""
        found: dict[str, Element] = {}
        while name in self._styles and name not in found:
            found[name] = self._styles[name]
            name = value_of(found[name], "basedOn")
        return list(found.values())

    def properties(self, name: str, path: str) -> Properties:
        if (name, path) not in self._known:
            found = (each for style in self.chain(name)[::-1] for each in style.findall(path))
            self._known[name, path] = {each.tag: each for each in found}
        return self._known[name, path]


class Lists:
    """It counts the paragraphs in the order in which it is asked of them."""

    def __init__(self, root: Element, styles: Styles) -> None:
        self._styles = styles
        self._definitions = {e.get("abstractNumId", ""): e for e in root.findall("abstractNum")}
        self._lists = {each.get("numId", ""): each for each in root.findall("num")}
        self._levels: dict[str, dict[int, Element]] = {}
        # Lists that share a definition go on from each other.
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[str, int]] = set()

    def next_label(self, paragraph: Element, style: str) -> tuple[int, str]:
        """The paragraph's level and label. That is "-" for a bullet, and empty outside a list."""
        own = {each.tag: each for each in paragraph.findall("pPr/numPr/*")}
        given = self._styles.properties(style, "pPr/numPr/*") | own
        name = given["numId"].get("val", "") if "numId" in given else ""
        if name not in self._lists:
            return 0, ""
        levels = self._levels_of(name)
        depth = integer(given["ilvl"].get("val")) if "ilvl" in given else 0
        if "ilvl" not in own:
            linked = (n for n, level in levels.items() if value_of(level, "pStyle") == style != "")
            depth = next(linked, depth)
        if depth not in levels:
            return 0, ""
        counts = self._count(name, depth)
        if value_of(levels[depth], "numFmt") == "bullet":
            font = value_of(levels[depth], "rPr/rFonts", "ascii")
            bullet = in_font(value_of(levels[depth], "lvlText"), font)
            return depth, f"- {bullet}" if bullet in _TICKS else "-"

        def number(found: re.Match[str]) -> str:
            level = int(found[1]) - 1
            kind = value_of(levels.get(level), ".//numFmt")
            if is_on(levels[depth].find("isLgl")) and kind != "decimalZero":
                kind = "decimal"
            return numeral(counts.get(level, self._start(name, level)), kind)

        return depth, re.sub(r"%([1-9])", number, value_of(levels[depth], "lvlText"))

    def _count(self, name: str, depth: int) -> dict[int, int]:
        counts = self._counts[self._definition_of(name)]
        for level in range(depth + 1):
            if (name, level) not in self._begun and self._override(name, level):
                counts.pop(level, None)
            self._begun.add((name, level))
            is_next = level == depth and level in counts
            counts[level] = counts.get(level, self._start(name, level)) + is_next
        for level, definition in self._levels_of(name).items():
            if depth < min(level, integer(value_of(definition, "lvlRestart"), _LEVELS)):
                counts.pop(level, None)
        return counts

    def _start(self, name: str, level: int) -> int:
        usual = value_of(self._levels_of(name).get(level), "start")
        return integer(self._override(name, level) or usual)

    def _override(self, name: str, level: int) -> str:
        return value_of(self._lists[name], f"lvlOverride[@ilvl='{level}']/startOverride")

    def _definition_of(self, name: str) -> str:
        own = value_of(self._lists[name], "abstractNumId")
        style = self._styles.chain(value_of(self._definitions.get(own), "numStyleLink"))
        linked = self._lists.get(value_of(style[0], "pPr/numPr/numId")) if style else None
        return value_of(linked, "abstractNumId") or own

    def _levels_of(self, name: str) -> dict[int, Element]:
        if name not in self._levels:
            definition = self._definitions.get(self._definition_of(name), Element(""))
            found = (*definition.findall("lvl"), *self._lists[name].findall("lvlOverride/lvl"))
            levels = {integer(level.get("ilvl")): level for level in found}
            self._levels[name] = {n: level for n, level in levels.items() if 0 <= n < _LEVELS}
        return self._levels[name]
