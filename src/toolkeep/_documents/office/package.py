"""The archive that holds an Office file's parts, and the relationships between them."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from io import BytesIO
from typing import IO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, iterparse

_USUAL_MAIN_PARTS = ("word/document.xml", "xl/workbook.xml", "ppt/presentation.xml")
_CHUNK_BYTES = 1 << 20
_MAX_TAG_BYTES = 100


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {_key(member.filename): member for member in archive.infolist()}
        self._parts: dict[str, Part] = {}

    @property
    def main(self) -> "Part | None":
        usual = (self.part(name) for name in _USUAL_MAIN_PARTS if self.has(name))
        return self.part("").related("officeDocument") or next(usual, None)

    def has(self, name: str) -> bool:
        return _key(name) in self._members

    def part(self, name: str) -> "Part":
        return self._parts.setdefault(_key(name), Part(self, name))

    def open(self, name: str) -> IO[bytes]:
        return self._archive.open(self._members[_key(name)])


def _key(name: str) -> str:
    """Names are URLs that ignore case, and some programs write them with backslashes."""
    return posixpath.normpath(unquote(name).replace("\\", "/").lower().lstrip("/"))


@dataclass(frozen=True)
class _Relationship:
    kind: str
    target: str
    is_external: bool  # such a target is shown, and never opened


class Part:
    """Its elements and attributes have local names, so the strict form reads as the usual one.
    Only an attribute that names a relationship keeps a prefix, as in `r:id`."""

    def __init__(self, package: Package, name: str) -> None:
        self._package, self.name = package, name

    @cached_property
    def root(self) -> Element:
        *_, root = self.elements()
        return root

    def elements(self) -> Iterator[Element]:
        """Each as it ends. The caller may clear those that it is done with."""
        with self._package.open(self.name) as file:
            yield from _parsed(file)

    def root_without(self, tag: str) -> Element:
        """What lies in that element is skipped unparsed, which is fifty times quicker."""
        starts = re.compile(rf"<(\w+:)?{tag}\s*>".encode())
        ends = re.compile(rf"</(\w+:)?{tag}\s*>".encode())
        with self._package.open(self.name) as file:
            head, rest = file.read(_CHUNK_BYTES), b""
            if start := starts.search(head):
                head, rest = head[: start.end()], head[start.end() :]
                while tag.encode() not in rest and (chunk := file.read(_CHUNK_BYTES)):
                    rest = rest[-_MAX_TAG_BYTES:] + chunk
            rest += file.read()
        end = ends.search(rest) if start else None
        *_, root = _parsed(BytesIO(head + rest[end.start() if end else 0 :]))
        return root

    def related(self, kind: str) -> "Part | None":
        return next(self.all_related(kind), None)

    def all_related(self, kind: str) -> Iterator["Part"]:
        for name, relationship in self._relationships.items():
            if relationship.kind == kind and (part := self.follow(name)):
                yield part

    def root_of(self, kind: str) -> Element:
        """An empty element if there is no such part."""
        return part.root if (part := self.related(kind)) else Element("")

    def follow(self, name: str | None) -> "Part | None":
        found = self._relationships.get(name or "")
        if not found or found.is_external:
            return None
        target = found.target.replace("\\", "/")
        path = posixpath.join(posixpath.dirname(self.name), target)
        there = (each for each in (path, target) if self._package.has(each))
        return next(map(self._package.part, there), None)

    def address(self, name: str | None) -> str:
        found = self._relationships.get(name or "")
        return found.target if found and found.is_external else ""

    @cached_property
    def _relationships(self) -> dict[str, _Relationship]:
        folder, name = posixpath.split(self.name.replace("\\", "/"))
        if not self._package.has(listing := f"{folder}/_rels/{name}.rels"):
            return {}
        return {
            each.get("Id", ""): _Relationship(
                each.get("Type", "").rpartition("/")[2],
                each.get("Target", ""),
                each.get("TargetMode") == "External",
            )
            for each in self._package.part(listing).root
        }


def _parsed(file: IO[bytes]) -> Iterator[Element]:
    for _, element in iterparse(file):
        element.tag = tag = _local(element.tag)
        if tag == "AlternateContent":  # the same thing, for new programs and for old ones
            del element[1:]
        elif "{" in "".join(element.keys()):
            element.attrib = {_local(name): value for name, value in element.items()}
        yield element


@cache
def _local(name: str) -> str:
    namespace, _, local = name.rpartition("}")
    is_reference = namespace.endswith("/relationships") and "/package/" not in namespace
    return f"r:{local}" if is_reference else local


def value_of(element: Element | None, path: str, attribute: str = "val") -> str:
    found = None if element is None else element.find(path)
    return "" if found is None else found.get(attribute, "")


def is_true(text: str | None) -> bool:
    return text in ("1", "true", "on")


def is_on(element: Element | None) -> bool:
    """For a property that holds by being there, unless it says otherwise."""
    return element is not None and element.get("val") not in ("0", "false", "off", "none")


def integer(text: str | None, default: int = 0) -> int:
    return int(text) if text and text.lstrip("-").isdecimal() else default
