"""Refs as git's files hold them."""

import os
import re
from collections.abc import Iterable

from .._fs.folder import Folder

Refs = dict[str, str]  # by path in the common folder: an object's name, or `ref: refs/…`

OBJECT_NAME = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_PACKED = re.compile(rf"^({OBJECT_NAME}) (.+)$", re.MULTILINE)
# The rules of git-check-ref-format.
_MALFORMED = re.compile(r"[\0- \x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|\Z)|[/.]\Z")
_MAX_REF_BYTES = 4096


def read_refs(common: Folder, prefix: str) -> Refs:
    """All that one worktree sees. Loose refs are read first, in case git is packing them."""
    paths = {f"{prefix}HEAD", *common.files("refs"), *common.files(f"{prefix}refs")}
    files = common.read_all((path for path in paths if not path.endswith(".lock")), _MAX_REF_BYTES)
    loose = {path: os.fsdecode(content).strip() for path, content in files.items() if content}
    packed = _PACKED.findall(os.fsdecode(common.read("packed-refs") or b""))
    return {name: value for value, name in packed} | loose


def write_refs(common: Folder, refs: Refs) -> None:
    """Fill a new repository, with as few files as git allows."""
    packed = []
    for path, value in refs.items():
        if path.startswith("refs/") and is_object_name(value):
            packed.append(f"{value} {path}\n")
        else:
            common.write(path, os.fsencode(f"{value}\n"))
    common.write("packed-refs", os.fsencode("".join(packed)))


def remove_packed(common: Folder, names: set[str]) -> None:
    """The caller holds `packed-refs.lock`."""
    before = os.fsdecode(common.read("packed-refs") or b"")
    entry = re.compile(rf"^{OBJECT_NAME} (.+)\n(\^{OBJECT_NAME}\n)?", re.MULTILINE)
    after = entry.sub(lambda found: "" if found[1] in names else found[0], before)
    if after != before:
        common.write("packed-refs", os.fsencode(after))


def is_object_name(value: str) -> bool:
    return bool(re.fullmatch(OBJECT_NAME, value))


def is_ref_name(name: str) -> bool:
    return name.startswith("refs/") and not _MALFORMED.search(name)


def is_value(value: str) -> bool:
    return is_object_name(value) or (value.startswith("ref: ") and is_ref_name(value[5:]))


def clash(refs: Refs, new: Iterable[str]) -> str | None:
    """A name that is both a ref and a folder of refs, where one of the two is new."""
    added = refs.keys() & new
    if not added:
        return None
    folders = {folder for ref in refs for folder in _folders(ref)}
    above = {folder for ref in added for folder in _folders(ref)}
    return min((added & folders) | (refs.keys() & above), default=None)


def _folders(ref: str) -> Iterable[str]:
    return (ref[: slash.start()] for slash in re.finditer("/", ref))


def tips(refs: Refs) -> set[str]:
    return set(filter(is_object_name, refs.values()))
