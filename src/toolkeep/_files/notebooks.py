"""Reads and edits a Jupyter notebook as its cells.

Only the JSON of the cells that an edit changes is written anew.
"""

from dataclasses import replace

from .._core.errors import ToolError
from .notebook_json import NotebookJson, Unreadable
from .notebook_view import NotebookView
from .splice import Edit, Spliced, splice
from .text import Text

MAX_NOTEBOOK_BYTES = 64 << 20


class NotebookText(Text):
    """A notebook as its cells."""

    def __init__(self, stored: Text) -> None:
        notebook = _parsed(stored)
        view = NotebookView(notebook)
        super().__init__(view.text.encode(errors="replace"), stored.shown, stored.deadline, "utf-8")
        self.notes.append(f"a notebook: with edit_file, {view.how_to_edit}")
        cells = enumerate(notebook.cells, 1)
        self.images = [(number, image) for number, cell in cells for image in cell.images]


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def as_shown(text: Text) -> Text:
    """The cells, if this is a notebook. One that can't be parsed is shown as it is stored."""
    if not is_notebook(text.shown) or not text.size:
        return text
    try:
        return NotebookText(text)
    except Unreadable as error:
        text.notes.append(f"shown as it is stored, since {error}")
        return text


def check_write(path: str, content: str, appended_to: Text | None) -> None:
    """Refuse a write that would leave something else under a notebook's name."""
    if not is_notebook(path) or not content.strip():
        return
    if appended_to:
        if _is_valid(appended_to):
            raise ToolError(f"{path} was not changed: it is a notebook. Add a cell with edit_file")
        return
    try:
        NotebookJson(content.removeprefix("\ufeff"))
    except Unreadable as error:
        raise ToolError(
            f"{path} was not written, since {error}. Send a whole notebook as JSON, or change "
            "its cells with edit_file"
        ) from None


def edited(text: Text, edit: Edit) -> Spliced:
    """An edit of the cells as they are shown; failing that, of the JSON, which must stay valid."""
    encoding = text.final_encoding()
    try:
        notebook = _parsed(text)
        view = NotebookView(notebook)
    except Unreadable:
        return splice(text.whole(), encoding, edit)
    old, new = (part.replace("\r\n", "\n") for part in (edit.old, edit.new))
    in_view = replace(edit, old=old, new=new).as_stored_in(view.text)
    if in_view.old not in view.text and old in notebook.text.replace("\r\n", "\n"):
        return _edited_json(text, edit)
    starts = list(in_view.starts_in(view.text))
    # What a cell printed often repeats its code, and is not what is meant.
    in_source = [at for at in starts if view.is_source(at, at + len(in_view.old))]
    starts = in_source or starts
    in_view.check(view.text, starts, text.size, encoding.codec)
    ends = [0, *(at + len(in_view.old) for at in starts)]
    kept = (view.text[end:at] for end, at in zip(ends, [*starts, None], strict=True))
    stored = notebook.with_cells(view.cells_in(in_view.new.join(kept), edit.shown))
    line = view.text.count("\n", 0, starts[0]) + 1
    return Spliced(encoding.bom + encoding.encode(stored, edit.shown), len(starts), line, encoding)


def _edited_json(text: Text, edit: Edit) -> Spliced:
    result = splice(text.whole(), text.final_encoding(), edit)
    try:
        NotebookJson(result.encoding.decode(result.data))
    except Unreadable as error:
        raise ToolError(
            f"{edit.shown} was not changed: after this edit {error}. Edit the cells as read_file "
            "shows them"
        ) from None
    return result


def _parsed(text: Text) -> NotebookJson:
    if text.size > MAX_NOTEBOOK_BYTES:
        raise Unreadable(f"it has over {MAX_NOTEBOOK_BYTES >> 20} MB")
    try:
        return NotebookJson(text.final_encoding().decode(text.whole(), "strict"))
    except UnicodeDecodeError as error:
        raise Unreadable(f"it is not valid {error.encoding}") from None


def _is_valid(text: Text) -> bool:
    try:
        _parsed(text)
    except Unreadable:
        return False
    return True
