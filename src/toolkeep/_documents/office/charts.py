"""A chart, as the table of the values that it was last drawn with."""

import re
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

from ..document import markdown_table
from .number_formats import formatted
from .package import integer, is_on, is_true, value_of

_NUMBER = re.compile(r"-?\d+\.?\d*(E[+-]?\d+)?", re.IGNORECASE)

Points = dict[int, str]
ReadText = Callable[[Element], str]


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
