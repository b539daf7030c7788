"""Shapes, pictures, charts, diagrams and equations, which all three programs store alike."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from xml.etree.ElementTree import Element

from ..._core.numerals import numeral
from ..document import markdown_table, merged
from . import spans
from .number_formats import formatted
from .package import Part, integer, is_on, is_true, value_of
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
_NUMBER = re.compile(r"-?\d+\.?\d*(E[+-]?\d+)?", re.IGNORECASE)

Points = dict[int, str]
ReadText = Callable[[Element], str]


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


def chart_blocks(root: Element, text: ReadText) -> Iterator[str]:
    plots = [each for each in root.findall("chart/plotArea/*") if each.tag.endswith("Chart")]
    kinds = " and ".join(dict.fromkeys(re.sub("(3D)?Chart", "", each.tag) for each in plots))
    heading = f"{kinds} chart".lstrip()
    for before, path in ((": ", "chart/title"), ("; axes: ", "chart/plotArea/*/title")):
        if titles := ", ".join(filter(None, (_title(each, text) for each in root.findall(path)))):
            heading += before + titles
    tables: dict[tuple[tuple[int, str], ...], list[tuple[str, Points]]] = {}  # by their labels
    for plot in plots:
        for series in plot.findall("ser"):
            name, labels = series.findtext("tx//v", ""), _labels(series)
            columns = tables.setdefault(tuple(labels.items()), [])
            columns.append((name, _values(root, plot, series, text)))
            if sizes := _points(series.find("bubbleSize")):
                columns.append((f"{name} (size)", sizes))
    if not any(values for columns in tables.values() for _, values in columns):
        yield f"[{heading}; its data is not read]"
        return
    yield f"[{heading}]"
    for categories, columns in tables.items():
        points = [dict(categories), *(values for _, values in columns)]
        indexes = sorted({index for each in points for index in each})
        rows = ([each.get(index, "") for each in points] for index in indexes)
        yield markdown_table([["", *(name for name, _ in columns)], *rows])


def _title(title: Element, text: ReadText) -> str:
    return " ".join(("".join(map(text, title.iter("rich"))) or title.findtext(".//v", "")).split())


def _labels(series: Element) -> Points:
    """A group's name is stored only with its first member."""
    inner, *groups = map(
        _points, series.findall("cat//lvl") or series.findall("cat") or [Element("")]
    )
    for names in groups:
        name = ""
        for index in sorted(inner):
            name = names.get(index, name)
            inner[index] = f"{name}: {inner[index]}"
    return inner or _points(series.find("xVal"))


def _values(root: Element, plot: Element, series: Element, text: ReadText) -> Points:
    """In the format of their labels or their axis, with shares and what was typed for a point."""
    data = next(iter(series.findall("val") + series.findall("yVal")), None)
    shown = [*series.findall("dLbls"), *plot.findall("dLbls")]
    own_axes = {each.get("val") for each in plot.findall("axId")}
    axes = [each for each in root.iter("valAx") if value_of(each, "axId") in own_axes][-1:]
    formats = (found for each in (*shown, *axes) for found in each.findall("numFmt"))
    codes = [
        each.get("formatCode", "") for each in formats if not is_true(each.get("sourceLinked"))
    ]
    has_shares = any(is_on(each.find("showPercent")) for each in shown[:1])
    is_of_shares = has_shares or value_of(plot, "grouping") == "percentStacked"
    values = _points(data, "" if is_of_shares else next(iter(codes), ""))
    if has_shares:
        plain = _points(data, "General").items()
        sizes = {index: abs(float(each)) for index, each in plain if _NUMBER.fullmatch(each)}
        total = sum(sizes.values()) or 1
        values |= {index: f"{values[index]} ({size / total:.0%})" for index, size in sizes.items()}
    for label in series.iter("dLbl"):
        index = integer(value_of(label, "idx"))
        if label.find(".//fld") is None and (typed := _title(label, text)):
            values[index] = f"{values.get(index, '')} ({typed})"
    return values


def _points(data: Element | None, code: str = "") -> Points:
    if data is None:
        return {}
    usual, is_numeric = data.findtext(".//formatCode", ""), data.find("numRef") is not None
    points = {}
    for point in data.iter("pt"):
        value = point.findtext("v", "")
        if is_numeric and _NUMBER.fullmatch(value):
            value = formatted(float(value), code or point.get("formatCode", usual))[0]
        points[integer(point.get("idx"))] = value
    return points
