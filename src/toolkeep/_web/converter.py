"""A program that turns the HTML on its input into Markdown. It imports nothing of toolkeep's.

The first line of input is the page's URL, which may hold a key and so is kept out of `ps`.
Its arguments are limits in seconds and in bytes of output, and the folders of its libraries.
"""

import resource
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

DEEPEST = 200  # the converter drops what lies very deep, and is slow on the way there
_NOT_PROSE = ["title", "script", "style", "svg", "noembed", "select", "datalist"]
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


def markdown(html: str, url: str) -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html)  # as a browser would, however broken or cut the page is
    title = " ".join(node.text().split()) if (node := page.css_first("title:not(svg *)")) else ""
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
    return f"# {title}\n\n{text}".strip() if title and not page.css_first("h1") else text


def _tidy(page: "LexborHTMLParser") -> None:
    page.strip_tags(_NOT_PROSE)
    level = [page.root] if page.root else []
    for _ in range(DEEPEST):
        level = [child for node in level for child in node.iter()]
    for node in level:
        node.replace_with(f" {node.text(separator=' ')} ")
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
    if any(cell.tag == "th" for cell in cells):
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


def main(seconds: str, max_bytes: str, *folders: str) -> None:
    limits = {
        resource.RLIMIT_AS: (128 << 20) + 64 * int(max_bytes),
        resource.RLIMIT_CPU: int(seconds),  # in case the host dies first
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # it is lower already, or this is macOS
            resource.setrlimit(kind, (limit, limit))
    sys.path += folders
    url, _, html = sys.stdin.buffer.read().decode().partition("\n")
    text = markdown(html, url).encode()
    if len(text) > int(max_bytes):
        sys.exit("the Markdown is far longer than the page")
    sys.stdout.buffer.write(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
