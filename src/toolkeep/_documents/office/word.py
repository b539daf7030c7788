"""A Word document, as Markdown."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from xml.etree.ElementTree import Element

from ..._core.numerals import numeral
from ..document import Document, Selection, comment, markdown_table, merged
from . import spans
from .drawings import Drawings, equation
from .package import Part, integer, is_on, is_true, value_of
from .spans import Mark, Span, joined
from .word_lists import Lists, Properties, Styles

_CHANGES = {"ins": "inserted", "del": "deleted", "moveTo": "moved here", "moveFrom": "moved away"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_EFFECTS = {"vanish": spans.HIDDEN, "strike": spans.STRUCK, "dstrike": spans.STRUCK}
_EMPHASES = {"highlight": spans.HIGHLIGHTED, "b": spans.BOLD, "i": spans.ITALIC}
_NOTE_NUMERALS = {"footnote": "decimal", "endnote": "lowerRoman"}
_MAX_COLUMNS = 64  # as in Word
_ARGUMENT = re.compile(r'"((?:[^"\\]|\\.)*)"|(\S+)')


def read_word(main: Part, selection: Selection) -> Document:
    document = _Document(main)
    blocks = [_Story(document, main).text(main.root), *document.notes]
    for kind in ("header", "footer"):
        parts = dict.fromkeys(filter(None, map(main.follow, _in_use(main, f"{kind}Reference"))))
        texts = dict.fromkeys(_Story(document, part).text(part.root) for part in parts)
        blocks += (f"[{kind}]\n{text}" for text in texts if text)
    if not (text := "\n\n".join(filter(None, blocks))):
        return Document("", notes=("the document has no text",))
    whole = "a Word document has no fixed pages, so this is all of it"
    return Document(text, notes=(whole,) if selection.ranges else ())


def _in_use(main: Part, tag: str) -> Iterator[str | None]:
    """A header for first or even pages stays in the file when it is switched off."""
    has_even = is_on(main.root_of("settings").find("evenAndOddHeaders"))
    names: dict[str | None, str | None] = {}  # a section has those of the one before it
    for section in main.root.iter("sectPr"):
        names |= {each.get("type"): each.get("r:id") for each in section.findall(tag)}
        is_off = {"first": not is_on(section.find("titlePg")), "even": not has_even}
        yield from (name for kind, name in names.items() if not is_off.get(kind or ""))


class _Document:
    """What all its texts share."""

    def __init__(self, main: Part) -> None:
        self._main = main
        self.styles = Styles(main.root_of("styles"))
        self.lists = Lists(main.root_of("numbering"), self.styles)
        self.notes: list[str] = []
        self._counts: Counter[str] = Counter()
        self._numberings = {kind: self._numbering(kind) for kind in _NOTE_NUMERALS}
        self._annotations = {
            (each.tag, each.get("id")): (part, each)
            for kind in ("footnotes", "endnotes", "comments")
            for part in main.all_related(kind)
            for each in part.root
        }

    def note(self, kind: str, reference: Element) -> str:
        """The mark of a footnote or an endnote, whose text is kept for the end."""
        if is_true(reference.get("customMarkFollows")):
            self._counts["marked"] += 1
            mark = f"[^marked-{self._counts['marked']}]"
        else:
            start, style = self._numberings[kind]
            is_alike = kind == "endnote" and style == self._numberings["footnote"][1]
            mark = f"[^{'end-' * is_alike}{numeral(start + self._counts[kind], style)}]"
            self._counts[kind] += 1
        self.notes.append(f"{mark}: {self._take(kind, reference)[1]}")
        return mark

    def comment(self, reference: Element) -> str:
        return comment(*self._take("comment", reference))

    def _take(self, kind: str, reference: Element) -> tuple[str, str]:
        """Its author and text. Each is read once, so none can hold itself."""
        if not (found := self._annotations.pop((kind, reference.get("id")), None)):
            return "", ""
        part, element = found
        return element.get("author", ""), _Story(self, part).text(element)

    def _numbering(self, kind: str) -> tuple[int, str]:
        given = next(self._main.root.iter(f"{kind}Pr"), None)
        style = value_of(given, "numFmt") or _NOTE_NUMERALS[kind]
        return integer(value_of(given, "numStart"), 1), style


@dataclass
class _Field:
    instruction: str = ""
    marks: tuple[Mark, ...] | None = None  # of its result; None until that begins


class _Story:
    """The body, or a header, note, comment or text box. Unknown elements are looked into."""

    def __init__(self, document: _Document, part: Part) -> None:
        self._document, self._part, self._styles = document, part, document.styles
        self._fields: list[_Field] = []  # those that have begun; one can span paragraphs

    def text(self, element: Element, between: str = "\n\n") -> str:
        pieces: list[str] = []
        was_item = False
        for text, is_item in self._blocks(element):
            if text.strip():
                pieces += ("\n" if is_item and was_item else between, text)
                was_item = is_item
        return "".join(pieces[1:])

    def _blocks(self, element: Element) -> Iterator[tuple[str, bool]]:
        """Each with whether it is an item of a list."""
        for child in element:
            if child.tag == "p":
                yield self._paragraph(child)
            elif child.tag == "tbl":
                yield self._table(child), False
            elif child.tag == "altChunk":
                yield "[an embedded document, which is not read]", False
            else:
                yield from self._blocks(child)

    def _paragraph(self, paragraph: Element) -> tuple[str, bool]:
        style = value_of(paragraph, "pPr/pStyle") or self._styles.default
        own = {each.tag: each for each in paragraph.findall("pPr/rPr/*")}
        is_gone = "del" in own or "moveFrom" in own
        depth, label = (0, "") if is_gone else self._document.lists.next_label(paragraph, style)
        inherited = self._styles.properties(style, "rPr/*")
        effects = {tag: each for tag, each in inherited.items() if tag not in _EMPHASES}
        text = joined(self._spans(paragraph, (), effects)).strip()
        if label and (text or not (label == "-" or is_on(own.get("vanish")))):
            text = f"{label} {text}".rstrip()
        if text and (level := self._heading_level(paragraph, style)):
            return f"{'#' * level} {' '.join(text.split())}", False
        return "  " * depth + text, bool(label)

    def _heading_level(self, paragraph: Element, style: str) -> int:
        outline = value_of(paragraph, "pPr/outlineLvl")
        for each in self._styles.chain(style):
            name = value_of(each, "name").lower().replace("title", "heading 1")
            named = re.fullmatch(r"heading ([1-9])", name)
            by_name = str(int(named[1]) - 1) if named else ""
            outline = outline or value_of(each, "pPr/outlineLvl") or by_name
        level = integer(outline, 9) + 1
        return min(level, 6) if 0 < level <= 9 else 0

    def _spans(
        self, element: Element, marks: tuple[Mark, ...], style: Properties
    ) -> Iterator[Span]:
        for child in element:
            tag = child.tag
            if tag == "r":
                yield from self._run(child, marks, style)
            elif tag in ("oMath", "oMathPara"):
                yield Span(f"${equation(child)}$", marks)
            elif not tag.endswith("Pr"):
                yield from self._spans(child, (*marks, *self._marks_around(child)), style)

    def _marks_around(self, element: Element) -> tuple[Mark, ...]:
        if change := _CHANGES.get(element.tag):
            author = element.get("author")
            return ((f"[{change}{f' by {author}' if author else ''}: ", "]"),)
        if element.tag == "hyperlink" and (address := self._part.address(element.get("r:id"))):
            anchor = element.get("anchor")
            return spans.link_to(f"{address.partition('#')[0]}#{anchor}" if anchor else address)
        return _link_of(element.get("instr", "")) if element.tag == "fldSimple" else ()

    def _run(self, run: Element, around: tuple[Mark, ...], style: Properties) -> Iterator[Span]:
        if own := {each.tag: each for each in run.findall("rPr/*")}:
            named = own["rStyle"].get("val", "") if "rStyle" in own else ""
            style = style | self._styles.properties(named, "rPr/*") | own
        marks = [mark for tag, mark in (_EFFECTS | _EMPHASES).items() if is_on(style.get(tag))]
        if "vertAlign" in style and (
            mark := spans.POSITIONS.get(style["vertAlign"].get("val", ""))
        ):
            marks.append(mark)
        font = style["rFonts"].get("ascii", "") if "rFonts" in style else ""
        for child in run:
            if child.tag in ("fldChar", "instrText", "delInstrText"):
                yield Span(self._field(child), around)
            elif all(field.marks is not None for field in self._fields):
                outer = (*around, *(mark for field in self._fields for mark in field.marks or ()))
                if child.tag in ("t", "delText"):
                    yield Span(spans.in_font(child.text or "", font), (*outer, *marks))
                elif text := self._object(child):
                    yield Span(text, outer)

    def _object(self, element: Element) -> str:
        match element.tag:
            case "footnoteReference" | "endnoteReference":
                return self._document.note(element.tag.removesuffix("Reference"), element)
            case "commentReference":
                return self._document.comment(element)
            case "sym" | "symEx":
                text = spans.in_font(
                    chr(int(element.get("char", "20"), 16)), element.get("font", "")
                )
                return text if text.isprintable() else "[symbol]"
            case "drawing" | "pict" | "object":
                box = _Story(self._document, self._part).text
                return "\n\n".join(Drawings(self._part, text_box=box).blocks(element))
            case "ruby":
                base, above = (element.findall(f"{tag}//t") for tag in ("rubyBase", "rt"))
                return "{}({})".format(*("".join(t.text or "" for t in e) for e in (base, above)))
            case "AlternateContent" | "Choice" | "Fallback":
                return "".join(map(self._object, element))
        return _CHARACTERS.get(element.tag, "")

    def _field(self, element: Element) -> str:
        """What a field shows, where that is not stored as its result."""
        kind, fields = element.get("fldCharType"), self._fields
        if kind == "begin":
            fields.append(_Field())
            return _form_value(element)
        if fields and kind == "end":
            field = fields.pop()
            is_number = field.marks is None and re.match(r"\s*(AUTO|LIST)NUM", field.instruction)
            return "[automatic number]" if is_number else ""
        if fields and kind == "separate":
            fields[-1].marks = _link_of(fields[-1].instruction)
        elif fields:
            fields[-1].instruction += element.text or ""
        return ""

    def _table(self, table: Element) -> str:
        rows: list[list[str]] = []
        for row in _within(table, "tr"):
            cells = [""] * min(integer(value_of(row, "trPr/gridBefore")), _MAX_COLUMNS)
            above = rows[-1] if rows else []
            for cell in _within(row, "tc"):
                text = self.text(cell, "\n")
                if not text and _continues(cell, "vMerge") and len(cells) < len(above):
                    text = merged(above[len(cells)])
                elif not text and _continues(cell, "hMerge") and cells:
                    text = merged(cells[-1])
                span = min(integer(value_of(cell, "tcPr/gridSpan"), 1), _MAX_COLUMNS)
                cells += [text, *[merged(text)] * (span - 1)]
            rows.append(cells)
        return markdown_table(rows)


def _within(element: Element, tag: str) -> Iterator[Element]:
    """Rows and cells may be wrapped, as in a content control."""
    for child in element:
        yield from [child] if child.tag == tag else _within(child, tag)


def _continues(cell: Element, tag: str) -> bool:
    return any(each.get("val") != "restart" for each in cell.findall(f"tcPr/{tag}"))


def _link_of(instruction: str) -> tuple[Mark, ...]:
    r"""Of `HYPERLINK "address" \l "anchor" \o "tip"`."""
    words = [
        re.sub(r"\\(.)", r"\1", quoted) or bare for quoted, bare in _ARGUMENT.findall(instruction)
    ]
    if len(words) < 2 or words[0].upper() != "HYPERLINK" or re.fullmatch(r"\\\w", words[1]):
        return ()
    anchor = dict(pairwise(words)).get("\\l")
    return spans.link_to(f"{words[1]}#{anchor}" if anchor else words[1])


def _form_value(start: Element) -> str:
    if (box := start.find("ffData/checkBox")) is not None:
        states = [*box.findall("checked"), *box.findall("default"), None]
        return "☒" if is_on(states[0]) else "☐"
    choices = start.findall("ffData/ddList/listEntry")
    chosen = integer(value_of(start, "ffData/ddList/result"))
    return choices[chosen].get("val", "") if 0 <= chosen < len(choices) else ""
