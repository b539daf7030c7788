"""Shapes, pictures, diagrams and equations, which all three programs store alike."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from xml.etree.ElementTree import Element

from ..._core.numerals import numeral
from ..document import markdown_table, merged
from . import spans
from .charts import chart_blocks
from .package import Part, integer, is_true, value_of
from .spans import Span, joined

_NUMBER_STYLES = {"alphaLc": "lowerLetter", "alphaUc": "upperLetter", "romanLc": "lowerRoman"}
_NUMBER_STYLES |= {"romanUc": "upperRoman", "circleNum": "decimalEnclosedCircle"}
_NUMBER_STYLES |= {"ea1": "chineseCounting", "hebrew2": "hebrew2"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}", "Minus": "{}-"}
_BULLETS = ("buNone", "buChar", "buBlip", "buAutoNum")
_EQUATIONS = {
    "f": "({num})/({den})",
    "sSup": "{e}^({sup})",
    "sSub": "{e}_({sub})",
    "sSubSup": "{e}_({sub})^({sup})",
    "sPre": "_({sub})^({sup}){e}",
    "rad": "√({e})",
    "nary": "{sign}_({sub})^({sup}) {e}",
    "limLow": "{e}_({lim})",
    "limUpp": "{e}^({lim})",
    "func": "{fName} {e}",
    "acc": "{e}{sign}",
    "bar": "bar({e})",
}
_USUAL_SIGNS = {"nary": "∫", "acc": "\u0302"}
_BETWEEN = {"m": "; ", "mr": ", ", "eqArr": "; ", "oMathPara": "; "}


class Drawings:
    """Those of one part."""

    def __init__(
        self,
        part: Part,
        inherited: Callable[[Element], Sequence[Element]] = lambda shape: (),
        text_box: Callable[[Element], str] = lambda content: "",
    ) -> None:
        """`inherited` gives a shape's list styles, the nearest first. `text_box` reads Word's."""
        self._part, self._inherited, self._text_box = part, inherited, text_box

    def blocks(self, element: Element, description: str = "") -> Iterator[str]:
        """Of all that is in the element, in the order in which a screen reader takes it."""
        about = _about(element)
        description = about.get("descr") or about.get("title") or about.get("alt") or description
        found = list(filter(None, self._content(element, " ".join(description.split()))))
        if found and (address := self._part.address(value_of(about, "hlinkClick", "r:id"))):
            found[-1] += f" <{address}>"
        for block in found:
            yield spans.marked(block, spans.HIDDEN) if is_true(about.get("hidden")) else block

    def _content(self, element: Element, description: str) -> Iterator[str]:
        named = f": {description}" if description else ""
        match element.tag:
            case "pic" | "imagedata":
                is_media = any(each.tag in ("videoFile", "audioFile") for each in element.iter())
                yield f"[{'video or sound' if is_media else 'image'}{named}]"
            case "sp" if (body := element.find("txBody")) is not None:
                text = self.text(body, self._inherited(element))
                yield text or (f"[shape{named}]" if description else "")
            case "txbxContent":
                yield spans.marked(self._text_box(element), ("[text box: ", "]"))
            case "textpath":
                yield element.get("string", "")
            case "tbl":
                yield self._table(element)
            case "chart" if chart := self._part.follow(element.get("r:id")):
                yield from chart_blocks(chart.root, Drawings(chart).text)
            case "relIds" if data := self._part.follow(element.get("r:dm")):
                yield "\n".join(["[diagram]", *Drawings(data).diagram(data.root)])
            case "oleObj" | "OLEObject":
                kind = element.get("progId") or element.get("ProgID") or "unknown"
                yield f"[an embedded object ({kind}), which is not read]"
            case "chart" | "relIds" | "contentPart" | "model3d" | "slicer" | "timeslicer":
                yield f"[a drawing{named}, which is not read]"
            case "spPr" | "style" | "bg":
                pass
            case _:
                for child in element:
                    yield from self.blocks(child, description)

    def text(self, body: Element, inherited: Sequence[Element] = ()) -> str:
        lists, lines = [*body.findall("lstStyle"), *inherited], []
        counts: dict[int, tuple[object, int]] = {}  # by level, with the scheme that it counts in
        for paragraph in body.findall("p"):
            if not (text := joined(self._spans(paragraph))).strip():
                continue
            level = min(integer(value_of(paragraph, "pPr", "lvl")), 8)
            styles = [*paragraph.findall("pPr")]
            styles += (style for each in lists for style in each.findall(f"lvl{level + 1}pPr"))
            bullet = next((e for style in styles for e in style if e.tag in _BULLETS), Element(""))
            scheme, count = counts.get(level, (None, 0))
            counts = {above: each for above, each in counts.items() if above < level}
            if bullet.tag == "buAutoNum":
                count = count + 1 if scheme == bullet.attrib else integer(bullet.get("startAt"), 1)
                counts[level] = bullet.attrib, count
                text = f"{_label(count, bullet.get('type', ''))} {text}"
            lines.append("  " * level + text)
        return "\n".join(lines)

    def _spans(self, element: Element) -> Iterator[Span]:
        for child in element:
            if child.tag in ("r", "fld"):
                style = next(child.iter("rPr"), Element(""))
                marks = spans.link_to(self._part.address(value_of(style, "hlinkClick", "r:id")))
                if style.get("strike", "noStrike") != "noStrike":
                    marks += (spans.STRUCK,)
                if height := style.get("baseline", "").lstrip("0%"):
                    marks += (spans.LOWERED if height.startswith("-") else spans.RAISED,)
                font = value_of(style, "latin", "typeface")
                yield Span(spans.in_font(child.findtext("t", ""), font), marks)
            elif child.tag == "br":
                yield Span("\n")
            elif child.tag in ("oMath", "oMathPara"):
                yield Span(f"${equation(child)}$")
            else:
                yield from self._spans(child)

    def _table(self, table: Element) -> str:
        rows: list[list[str]] = []
        for row in table.findall("tr"):
            cells: list[str] = []
            rows.append(cells)
            for cell in row.findall("tc"):
                if is_true(cell.get("vMerge")) and len(rows) > 1 and len(cells) < len(rows[-2]):
                    cells.append(merged(rows[-2][len(cells)]))
                elif is_true(cell.get("hMerge")) and cells:
                    cells.append(merged(cells[-1]))
                else:
                    cells.append("".join(map(self.text, cell.findall("txBody"))))
        return markdown_table(rows)

    def diagram(self, root: Element) -> Iterator[str]:
        """SmartArt, as an outline."""
        points = {point.get("modelId"): point for point in root.findall("ptLst/pt")}
        children = defaultdict(list)
        for link in sorted(root.iter("cxn"), key=lambda link: integer(link.get("srcOrd"))):
            if link.get("type", "parOf") == "parOf":
                children[link.get("srcId")].append(link.get("destId"))
        pending = [(key, -1) for key, point in points.items() if point.get("type") == "doc"]
        while pending:
            key, depth = pending.pop()
            if text := "".join(map(self.text, points.pop(key, Element("")).findall("t"))):
                yield f"{'  ' * min(depth, 8)}- {text}"
            pending += ((child, depth + 1) for child in reversed(children.pop(key, [])))


def _about(element: Element) -> Element:
    """What holds a shape's name, description and link."""
    for child in element:
        if child.tag in ("docPr", "cNvPr"):
            return Element("") if element.tag.startswith("nv") else child
        if child.tag.startswith("nv") and (found := child.find("cNvPr")) is not None:
            return found
    return element if element.tag == "shape" else Element("")


def _label(number: int, scheme: str) -> str:
    style = next((style for name, style in _NUMBER_STYLES.items() if scheme.startswith(name)), "")
    form = next((form for name, form in _PUNCTUATION.items() if scheme.endswith(name)), "{}.")
    return form.format(numeral(number, style))


def equation(element: Element) -> str:
    """On one line, as a page's formulas are."""
    tag = element.tag
    if tag == "t":
        return element.text or ""
    parts = [(each.tag, equation(each)) for each in element if not each.tag.endswith("Pr")]
    texts, named = [text for _, text in parts], defaultdict(str, parts)
    if tag == "d":
        signs = {each.tag: each.get("val", "") for each in element.findall("dPr/*")}
        inner = signs.get("sepChr", "|").join(texts)
        return signs.get("begChr", "(") + inner + signs.get("endChr", ")")
    if tag == "rad" and named["deg"]:
        return f"({named['e']})^(1/{named['deg']})"
    if tag == "f" and value_of(element, "fPr/type") == "noBar":
        return "; ".join(texts)
    if tag in _EQUATIONS:
        named["sign"] = value_of(element, f"{tag}Pr/chr") or _USUAL_SIGNS.get(tag, "")
        return _EQUATIONS[tag].format_map(named).replace("_()", "").replace("^()", "")
    return _BETWEEN.get(tag, "").join(texts)
