"""Puts into a page's text what a browser draws from its attributes."""

import re
from typing import TYPE_CHECKING

from .._core.numerals import numeral

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_MAX_SPAN = 100
_MAX_ICON_PIXELS = 48
_MAX_HIDDEN_PHRASE = 200
_STYLES = {
    "text-decoration[^;]*line-through": ("~~", "~~"),
    "vertical-align:super": ("^", "^"),
    "vertical-align:sub": ("~", "~"),
}
_TAGS = {"sup": "^", "sub": "~", **dict.fromkeys(["s", "del", "strike"], "~~")}
_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:\s*([\w-]+)")
_NUMERALS = {
    **dict.fromkeys(["a", "lower-alpha", "lower-latin"], "lowerLetter"),
    **dict.fromkeys(["A", "upper-alpha", "upper-latin"], "upperLetter"),
    **dict.fromkeys(["i", "lower-roman"], "lowerRoman"),
    **dict.fromkeys(["I", "upper-roman"], "upperRoman"),
    "decimal-leading-zero": "decimalZero",
    "none": "none",
}
_WITH_VALUE = (
    "input[value]:not([type=hidden i], [type=password i], [type=checkbox i], [type=radio i])"
)


def name_icons(page: "LexborHTMLParser") -> None:
    """In a table, a tick is often an image or a glyph, and its words are all that a cell says."""
    for cell in page.css(":is(td, th):has(img, svg, [title], [aria-label]):not(:has(table))"):
        for icon in cell.css("svg:not(svg *)"):
            name = _name(icon) or "".join(map(_name, icon.css("title")[:1]))
            icon.replace_with(f" {name} ")
        is_empty = not cell.text().strip()
        for icon in cell.css("img, [title], [aria-label]" if is_empty else "a img"):
            if (name := _name(icon)) and name not in cell.text():
                put = icon.insert_child if icon.tag in ("a", "td", "th") else icon.replace_with
                put(f" {name} ")
    for image in page.css("svg[role=img]:not(a *, button *, [aria-hidden=true])"):
        if name := _name(image) or "".join(map(_name, image.css("title")[:1])):
            image.replace_with(f"[image: {name}]")


def show_styles(page: "LexborHTMLParser") -> None:
    """Those in an element's own attribute. Some sites hide their main text until a script runs."""
    for node in page.css("body :is([style], [hidden], dialog:not([open])):not(pre *)"):
        style = "".join((node.attrs.get("style") or "").lower().split())
        is_hidden = "hidden" in node.attrs or node.tag == "dialog" or "display:none" in style
        marks = [marks for rule, marks in _STYLES.items() if re.search(rule, style)]
        if is_hidden and node.tag == "tr":
            marks = [("[hidden row] ", "")]
        elif is_hidden:
            is_short = len(node.text().strip()) <= _MAX_HIDDEN_PHRASE
            marks = [("[hidden: ", "]") if is_short else ("[hidden at first] ", "")]
        for before, after in marks:
            _surround(node, before, after)


def _surround(node: "LexborNode", before: str, after: str = "") -> None:
    """Its words, wherever in it they begin and end."""
    inner = node.traverse(include_text=True)
    if texts := [each for each in inner if each.is_text_node and each.text().strip()]:
        texts[0].insert_before(before)
        texts[-1].insert_after(after)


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
        chosen = menu.css("option[selected]") or menu.css("select:not([multiple]) option")[:1]
        menu.replace_with("".join(f" [{each.text().strip()}] " for each in chosen))
    for field in page.css(_WITH_VALUE):
        field.replace_with(f" [{value}] " if (value := field.attrs.get("value")) else "")
    for box in page.css("input:is([type=radio i], [type=checkbox i]):not(li *, td *)"):
        box.replace_with(" [x] " if "checked" in box.attrs else " [ ] ")
    for button in page.css("input[type=radio i][checked]"):
        button.replace_with(" [x] ")
    for bar in page.css("progress[value], meter[value]"):
        bar.replace_with(f" [{bar.attrs.get('value')} of {bar.attrs.get('max') or 1}] ")


def label_list_items(page: "LexborHTMLParser") -> None:
    """Markdown can only count up in digits, and not in a table, so other labels become text."""
    in_tables = {each.mem_id for each in page.css(":is(td, th) ol")}
    for ordered in page.css("ol"):
        items = [item for item in ordered.iter() if item.tag == "li"]
        is_special = (
            ordered.mem_id in in_tables
            or "reversed" in ordered.attrs
            or any(_numerals(each) for each in (ordered, *items))
            or any("value" in item.attrs or "hidden" in item.attrs for item in items)
        )
        if not is_special:
            continue
        items = [item for item in items if "hidden" not in item.attrs]
        step = -1 if "reversed" in ordered.attrs else 1
        number = _number(ordered, "start", len(items) if step < 0 else 1)
        for item in items:
            number = _number(item, "value", number)
            if label := numeral(number, _numerals(item) or _numerals(ordered)):
                _surround(item, f"({label}) ")
            number += step
        plain = page.create_node("ul")
        for child in list(ordered.iter(include_text=True)):
            plain.insert_child(child, move=True)
        ordered.insert_before(plain, move=True)
        ordered.remove(recursive=False)


def _numerals(node: "LexborNode") -> str:
    named = _LIST_STYLE.search(node.attrs.get("style") or "")
    return _NUMERALS.get(named[1] if named else node.attrs.get("type") or "", "")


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


def _reach(cell: "LexborNode", column: int, row: int) -> dict[int, tuple[str, int]]:
    """What it covers, after which it covers nothing."""
    from .._documents.document import merged  # slow to import, and few pages need it

    spans = {name: _number(cell, name, 1) for name in ("colspan", "rowspan") if name in cell.attrs}
    for name in spans:
        del cell.attrs[name]
    label = merged(_marked_text(cell)) if spans else ""
    last_row = row + (spans.get("rowspan", 1) or 1 << 16) - 1  # 0 stands for all
    width = min(spans.get("colspan", 1), _MAX_SPAN)
    is_title = column == 0 and cell.parent is not None and len(list(cell.parent.iter())) == 1
    return dict.fromkeys(range(column, column + width), ("" if is_title else label, last_row))


def _marked_text(node: "LexborNode") -> str:
    if node.is_text_node:
        return node.text()
    mark = _TAGS.get(node.tag or "", " " if node.tag in ("br", "p", "div", "li") else "")
    return mark + "".join(map(_marked_text, node.iter(include_text=True))) + mark


def _number(node: "LexborNode", attribute: str, default: int) -> int:
    found = re.match(r"\s*(-?\d{1,9})(?!\d*%)", node.attrs.get(attribute) or "")
    return int(found[1]) if found else default
