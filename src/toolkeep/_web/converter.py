"""Turns HTML into Markdown, or into bare text.

The converter runs in a capped child, and imports its libraries only there.
"""

import html
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import urljoin

from .._core.errors import ToolError
from . import rendering

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

MAX_DEPTH = 200  # the converter drops what lies very deep, and is slow on the way there
LITTLE_TEXT = 200  # letters
NO_TEXT = 15  # as in "Loading..."
_CODE = ["script", "style"]
_NOT_PROSE = ["title", "svg", "noembed", "datalist"]
_MENUS = (
    "nav, [role=navigation], [role=menu], [role=menubar], "
    ":is(header, footer, aside):not(article *, main *)"
)
_FORMULAS = {
    "mfrac": "({})/({})",
    "mroot": "({})^(1/{})",
    **dict.fromkeys(["msup", "mover"], "{}^({})"),
    **dict.fromkeys(["msub", "munder"], "{}_({})"),
    **dict.fromkeys(["msubsup", "munderover"], "{}_({})^({})"),
}
_AROUND = {"msqrt": "√({})", "mfenced": "({})"}
_BETWEEN = {"mtable": "; ", "mtr": ", ", "mfenced": ", "}

_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1[^<>]*>|\Z)", re.I | re.S)
_BREAK = re.compile(r"(?:</?(?:p|div|br|li|tr|td|h\d|pre|blockquote)\b[^<>]*+>\s*)++", re.I)
_TAG = re.compile(r"(?:<[a-z/!?][^<>]*+>)++", re.I)
_ENTITY = re.compile(r"&#?\w{1,32};")


@dataclass(frozen=True)
class Converted:
    markdown: str
    note: str | None  # why there is next to nothing


def convert_page(file: BinaryIO, url: str, max_characters: int) -> Converted:
    converted = to_markdown(file.read().decode(), url)
    if len(converted.markdown) > max_characters:
        raise ToolError("the Markdown is far longer than the page")
    return converted


def to_markdown(html: str, url: str) -> Converted:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html)  # as a browser would, however broken or cut the page is
    title = " ".join(node.text().split()) if (node := page.css_first("title:not(svg *)")) else ""
    note = _why_nearly_empty(page, url)
    _tidy(page)
    options = ConversionOptions(
        base_url=url,
        br_in_tables=True,
        compact_tables=True,
        extract_metadata=False,
        hidden_content="reachable",  # where some sites stream their main text
        skip_images=True,
        sub_symbol="~",
        sup_symbol="^",  # or 10² would read as 102
        preprocessing=PreprocessingOptions(remove_forms=False, remove_navigation=False),
    )
    text = (convert(page.html or "", options).content or "").strip()
    if title and not page.css_first("h1"):
        text = f"# {title}\n\n{text}".strip()
    return Converted(text, note)


def _why_nearly_empty(page: "LexborHTMLParser", url: str) -> str | None:
    unseen = page.css("body :is(script, style, noscript):not(noscript *)")
    letters = (_letters(page.body) if page.body else 0) - sum(map(_letters, unseen))
    if letters >= LITTLE_TEXT:
        return None
    frames = page.css(":is(frame, iframe)[src]:not(noscript *)")
    scripts = page.css("script")
    code = sum(LITTLE_TEXT if "src" in each.attrs else _letters(each) for each in scripts)
    if frames:
        sources = (f"{urljoin(url, frame.attrs['src']):.500}" for frame in frames[:5])
        why = f"its content is in frames: {', '.join(sources)}"
    elif scripts and letters < max(NO_TEXT, code):
        why = "it may need JavaScript, which is not run"
    elif letters < NO_TEXT and page.css_first("img, svg, video, canvas, embed, object"):
        why = "it has pictures or other media, which are left out"
    elif not letters:
        why = "send raw=true to see its HTML"
    else:
        return None
    return f"the page has {'little' if letters else 'no'} text; {why}"


def _tidy(page: "LexborHTMLParser") -> None:
    page.strip_tags(_CODE)
    level = [page.root] if page.root else []
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.iter()]
    for node in level:
        node.replace_with(f" {node.text(separator=' ')} ")
    rendering.name_icons(page)
    page.strip_tags(_NOT_PROSE)
    for node in page.css("noscript iframe"):  # trackers
        node.remove(recursive=False)
    for node in page.css("noscript"):  # no script runs here, so this is the page
        node.unwrap()
    _drop_menus(page)
    for node in page.css("math:not(math math)"):
        tex = node.css_first("annotation[encoding*=tex i]")
        formula = tex.text() if tex else node.attrs.get("alttext") or _formula(node)
        node.replace_with(f"${formula.strip()}$")
    for node in page.css("pre br"):
        node.replace_with("\n")
    for node in page.css("a"):
        _tidy_link(node)
    for node in page.css("pre a, pre b, pre strong, pre i, pre em, pre sup, pre sub"):
        node.unwrap()  # their Markdown would become a part of the code
    for table in page.css("table:has(pre, table, h1, h2)"):
        _take_apart(table, page)
    rendering.name_images(page)
    rendering.show_styles(page)
    rendering.show_form_values(page)
    rendering.label_list_items(page)
    rendering.repeat_merged_cells(page)


def _drop_menus(page: "LexborHTMLParser") -> None:
    """A menu is mostly links. One that was never closed, or that is all the page has, stays."""
    whole = _letters(page.body) if page.body else 0
    for node in page.css(_MENUS):
        linked = sum(map(_letters, node.css("a, button")))
        if _letters(node) < min(2 * linked, whole) and not node.css_first("main, article, h1"):
            node.remove(recursive=False)


def _letters(node: "LexborNode") -> int:
    return len("".join(node.text().split()))


def _take_apart(table: "LexborNode", page: "LexborHTMLParser") -> None:
    """A row of Markdown is one line, which won't do for a table that lays out a page or code."""
    parts = list(table.iter())
    cells = [
        cell for part in parts if part.tag != "caption" for r in part.iter() for cell in r.iter()
    ]
    is_small = not table.css_first("pre, h1, table table") and _letters(table) < LITTLE_TEXT * 10
    if any(cell.tag == "th" for cell in cells) or (is_small and len(table.css("tr")) > 1):
        return
    for cell in (*(part for part in parts if part.tag == "caption"), *cells):
        block = page.create_node("div")
        for child in list(cell.iter(include_text=True)):
            block.insert_child(child, move=True)
        table.insert_before(block, move=True)
    table.remove(recursive=False)


def _tidy_link(link: "LexborNode") -> None:
    """Keep a link only if it has words and leads to another page."""
    target = (link.attrs.get("href") or "#").strip().lower()
    if not link.text().strip() and (image := link.css_first("img[alt]")):
        image.replace_with(image.attrs.get("alt") or "")
    if target.startswith(("#", "javascript:", "data:")) or not link.text().strip():
        link.unwrap(delete_empty=True)
    elif "title" in link.attrs:
        del link.attrs["title"]


def _formula(node: "LexborNode") -> str:
    """MathML on one line. The converter runs its parts together: a/b times x comes out as a/bx."""
    children = [c for c in node.iter(include_text=True) if c.is_element_node or c.text().strip()]
    tag, parts = node.tag or "", [_formula(child) for child in children]
    if (form := _FORMULAS.get(tag)) and form.count("{}") == len(parts):
        return form.format(*parts)
    return _AROUND.get(tag, "{}").format(_BETWEEN.get(tag, " ").join(parts) or node.text().strip())


def bare_text(page: str) -> str:
    """The words alone, in linear time."""
    text = _TAG.sub("", _BREAK.sub("\n", _UNSEEN.sub("", page)))
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text).strip()
