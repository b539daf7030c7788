"""A PowerPoint presentation's slides, through python-pptx."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, BinaryIO

from .document import Document, Part, Selection, assemble, markdown_table


def read_powerpoint(file: BinaryIO, selection: Selection) -> Document:
    from pptx import Presentation

    slides = Presentation(file).slides
    return assemble("slide", len(slides), lambda number: _slide(slides[number - 1]), selection)


def _slide(slide: Any) -> Part:
    title = slide.shapes.title
    blocks = list(_blocks(shape for shape in slide.shapes if shape != title))
    if title is not None and title.has_text_frame and title.text.strip():
        blocks.insert(0, f"# {' '.join(title.text.split())}")
    notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
    if notes is not None and notes.text.strip():
        blocks.append(f"Notes: {_paragraphs(notes)}")
    return Part("\n\n".join(filter(None, blocks)))


def _blocks(shapes: Iterable[Any]) -> Iterator[str]:
    from pptx.shapes.graphfrm import GraphicFrame
    from pptx.shapes.group import GroupShape
    from pptx.shapes.picture import Picture

    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _blocks(shape.shapes)
        elif isinstance(shape, Picture):
            yield "[image]"
        elif isinstance(shape, GraphicFrame):
            yield _graphic(shape)
        elif shape.has_text_frame:
            yield _paragraphs(shape.text_frame)


def _paragraphs(frame: Any) -> str:
    lines = ("  " * each.level + each.text for each in frame.paragraphs if each.text.strip())
    return "\n".join(lines).replace("\v", "\n")


def _graphic(frame: Any) -> str:
    if frame.has_table:
        return markdown_table([cell.text for cell in row.cells] for row in frame.table.rows)
    if frame.has_chart:
        return _chart(frame.chart)
    return "[a diagram or an embedded object, which is not read]"


def _chart(chart: Any) -> str:
    has_title = chart.has_title and chart.chart_title.has_text_frame
    heading = f"[chart: {chart.chart_title.text_frame.text}]" if has_title else "[chart]"
    try:
        tables = [markdown_table(_plot_rows(plot)) for plot in chart.plots]
    except (ValueError, NotImplementedError):  # a kind of chart that python-pptx doesn't know
        return heading
    return "\n\n".join([heading, *tables])


def _plot_rows(plot: Any) -> Iterator[list[str]]:
    yield ["", *(series.name for series in plot.series)]
    for category, *values in zip_longest(plot.categories, *(each.values for each in plot.series)):
        yield [category or "", *("" if value is None else f"{value:.15g}" for value in values)]
