"""A PowerPoint presentation's slides."""

from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element

from ..document import Document, Page, Selection, assemble, comment
from .drawings import Drawings
from .package import Part, value_of

_TITLES = ("title", "ctrTitle")
_OFF = ("0", "false")


def read_powerpoint(main: Part, selection: Selection) -> Document:
    slides = [main.follow(each.get("r:id")) for each in main.root.findall("sldIdLst/sldId")]
    people = [*main.root_of("commentAuthors"), *main.root_of("authors")]
    authors = {each.get("id"): each.get("name", "") for each in people}
    told: set[str] = set()

    def read(number: int) -> Page:
        if not (slide := slides[number - 1]):
            return Page("", notes=(f"slide {number} is damaged",))
        backdrop = [text for text in dict.fromkeys(_backdrop(slide)) if text not in told]
        told.update(backdrop)
        blocks = [
            *_shapes(slide),
            *(f"[on this slide and others of its layout: {text}]" for text in backdrop),
            *_notes(slide),
            *_comments(slide, authors),
        ]
        return Page("\n\n".join(blocks), "hidden" if slide.root.get("show") in _OFF else "")

    return assemble("slide", len(slides), read, selection)


def _shapes(slide: Part) -> Iterator[str]:
    drawings, shapes = Drawings(slide, partial(_list_styles, slide)), _shapes_of(slide)
    for shape in sorted(shapes, key=lambda shape: _kind(shape) not in _TITLES):
        for block in drawings.blocks(shape):
            yield f"# {' '.join(block.split())}" if _kind(shape) in _TITLES else block
    labels = {
        value_of(shape, "nvSpPr/cNvPr", "id"): " ".join(" ".join(drawings.blocks(shape)).split())
        for shape in (slide.root.iter("sp") if slide.root.find(".//stCxn") is not None else ())
    }
    for line in slide.root.iter("cxnSp"):
        start, end = (labels.get(value_of(line, f".//{at}Cxn", "id")) for at in ("st", "end"))
        head, tail = (value_of(line, f".//{at}End", "type") or "none" for at in ("head", "tail"))
        if start and end:
            yield f"[{start:.80} {'<' * (head != 'none')}--{'>' * (tail != 'none')} {end:.80}]"


def _shapes_of(part: Part) -> list[Element]:
    return part.root.findall("cSld/spTree/*")


def _placeholder(shape: Element) -> Element | None:
    return shape.find("*/nvPr/ph")


def _kind(shape: Element) -> str | None:
    found = _placeholder(shape)
    return None if found is None else found.get("type", "body")


def _templates(slide: Part) -> Iterator[Part]:
    if layout := slide.related("slideLayout"):
        yield layout
        yield from layout.all_related("slideMaster")


def _list_styles(slide: Part, shape: Element) -> list[Element]:
    """A placeholder's numbering may be set in the layout or in the master."""
    own, styles = _placeholder(shape), []
    if own is None:
        return []
    for template in _templates(slide):
        is_master = template.root.tag == "sldMaster"
        for other in _shapes_of(template):
            has_index = value_of(other, "*/nvPr/ph", "idx") == own.get("idx", "")
            if _kind(other) == _kind(shape) if is_master else _kind(other) and has_index:
                styles += other.findall("txBody/lstStyle")
        if _kind(shape) == "body":
            styles += template.root.findall("txStyles/bodyStyle")
    return styles


def _backdrop(slide: Part) -> Iterator[str]:
    """Words that the layout and the master put on the slide, such as "Confidential"."""
    above = slide
    for template in _templates(slide):
        if above.root.get("showMasterSp") in _OFF:
            return
        above, drawings = template, Drawings(template)
        for shape in _shapes_of(template):
            if not _kind(shape) and shape.find(".//r") is not None:
                yield from drawings.blocks(shape)


def _notes(slide: Part) -> Iterator[str]:
    for notes in slide.all_related("notesSlide"):
        shapes = (each for each in _shapes_of(notes) if _kind(each) in ("body", None))
        if text := "\n".join(block for each in shapes for block in Drawings(notes).blocks(each)):
            yield f"Notes: {text}"


def _comments(slide: Part, authors: dict[str | None, str]) -> Iterator[str]:
    for part in slide.all_related("comments"):
        for each in (each for each in part.root.iter() if each.tag in ("cm", "reply")):
            text = "".join(map(Drawings(part).text, each.findall("txBody")))
            yield comment(authors.get(each.get("authorId"), ""), text or each.findtext("text", ""))
