"""Puts into a page's text what a browser draws from its attributes."""

import re
from typing import TYPE_CHECKING

from .._core.numerals import numeral
from .._documents.document import merged

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_MAX_SPAN = 100
_MAX_ICON_PIXELS = 48
_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:\s*([\w-]+)")
_NUMERALS = {
    **dict.fromkeys(["a", "lower-alpha", "lower-latin"], "lowerLetter"),
    **dict.fromkeys(["A", "upper-alpha", "upper-latin"], "upperLetter"),
    **dict.fromkeys(["i", "lower-roman"], "lowerRoman"),
    **dict.fromkeys(["I", "upper-roman"], "upperRoman"),
    "decimal-leading-zero": "decimalZero",
}
_WITH_VALUE = (
    "input[value]:not([type=hidden i], [type=password i], [type=checkbox i], [type=radio i])"
)


def name_icons(page: "LexborHTMLParser") -> None:
    """In a table, a tick is often an image or a glyph, and its words are all that a cell says."""
    for cell in page.css(":is(td, th):has(img, svg, [title], [aria-label]):not(:has(table))"):
        titles = cell.css("svg title")
        if "".join(cell.text().split()) == "".join("".join(each.text() for each in titles).split()):
            icons = cell.css("[alt], [title], [aria-label], svg:not([aria-label]) title")
            names = map(_name, icons)
            if words := " ".join(dict.fromkeys(filter(None, names))):
                for child in cell.css("img, svg"):
                    child.remove(recursive=False)
                (cell.css_first("a") or cell).insert_child(words)
    for image in page.css("svg[role=img]:not(a *, button *, [aria-hidden=true])"):
        if name := _name(image) or "".join(map(_name, image.css("title")[:1])):
            image.replace_with(f"[image: {name}]")


def _name(node: "LexborNode") -> str:
    names = (node.attrs.get(name) for name in ("alt", "aria-label", "title"))
    text = node.text() if node.tag == "title" else next(filter(None, names), "")
    return " ".join(text.split())


def name_images(page: "LexborHTMLParser") -> None:
    """An empty `alt` says that the image is decoration."""
    for image in page.css("img:not([aria-hidden=true], pre *, a *)"):
        name, width = _name(image), _number(image, "width", _MAX_ICON_PIXELS + 1)
        if name:
            image.replace_with(f"[image: {name}]" if any(map(str.isalnum, name)) else name)
        elif "alt" not in image.attrs and width > _MAX_ICON_PIXELS:
            image.replace_with("[image]")


def show_form_values(page: "LexborHTMLParser") -> None:
    for menu in page.css("select"):
        chosen = menu.css("option[selected]")
        menu.replace_with("".join(f" [{each.text().strip()}] " for each in chosen))
    for field in page.css(_WITH_VALUE):
        field.replace_with(f" [{value}] " if (value := field.attrs.get("value")) else "")
    for button in page.css("input[type=radio i][checked]"):
        button.replace_with("(x) ")
    for bar in page.css("progress[value], meter[value]"):
        bar.replace_with(f" [{bar.attrs.get('value')} of {bar.attrs.get('max') or 1}] ")


def label_list_items(page: "LexborHTMLParser") -> None:
    """Markdown can only count up in digits, so other labels become a part of the item."""
    for ordered in page.css("ol"):
        items = [item for item in ordered.iter() if item.tag == "li"]
        named = _LIST_STYLE.search(ordered.attrs.get("style") or "")
        style = _NUMERALS.get(named[1] if named else ordered.attrs.get("type") or "")
        step = -1 if "reversed" in ordered.attrs else 1
        if not (style or step < 0 or any("value" in item.attrs for item in items)):
            continue
        number = _number(ordered, "start", len(items) if step < 0 else 1)
        plain = page.create_node("ul")
        for item in items:
            number = _number(item, "value", number)
            children = item.iter(include_text=True)
            first = next((child for child in children if child.text().strip()), None)
            while first and first.tag in ("p", "div") and first.first_child:
                first = first.first_child
            if first:
                first.insert_before(f"({numeral(number, style or '')}) ")
            number += step
        for child in list(ordered.iter(include_text=True)):
            plain.insert_child(child, move=True)
        ordered.insert_before(plain, move=True)
        ordered.remove(recursive=False)


def repeat_merged_cells(page: "LexborHTMLParser") -> None:
    """So that each row has its label, and each column its heading."""
    for group in page.css(":is(thead, tbody, tfoot):has(> tr > :is([rowspan], [colspan]))"):
        reaching: dict[int, tuple[str, int]] = {}  # by column: the label, and its last row
        for number, row in enumerate(each for each in group.iter() if each.tag == "tr"):
            cells = [cell for cell in row.iter() if cell.tag in ("td", "th")][::-1]
            reaching = {column: each for column, each in reaching.items() if each[1] >= number}
            column = 0
            while cells or column in reaching:
                if column in reaching:
                    cell = page.create_node("td")
                    cell.insert_child(reaching[column][0])
                else:
                    cell = cells.pop()
                    reaching |= _reach(cell, column, number)
                row.insert_child(cell, move=True)
                column += 1
    for row in page.css("tr:is([hidden], [style*='display:none'], [style*='display: none'])"):
        if (first := row.css_first("td, th")) and first.first_child:
            first.first_child.insert_before("[hidden row] ")


def _reach(cell: "LexborNode", column: int, row: int) -> dict[int, tuple[str, int]]:
    """What it covers, after which it covers nothing."""
    spans = {name: _number(cell, name, 1) for name in ("colspan", "rowspan") if name in cell.attrs}
    for name in spans:
        del cell.attrs[name]
    label = merged(cell.text(separator=" ")) if spans else ""
    last_row = row + (spans.get("rowspan", 1) or 1 << 16) - 1  # 0 stands for all
    width = min(spans.get("colspan", 1), _MAX_SPAN)
    is_title = column == 0 and cell.parent is not None and len(list(cell.parent.iter())) == 1
    return dict.fromkeys(range(column, column + width), ("" if is_title else label, last_row))


def _number(node: "LexborNode", attribute: str, default: int) -> int:
    found = re.match(r"\s*(-?\d{1,9})(?!\d*%)", node.attrs.get(attribute) or "")
    return int(found[1]) if found else default
