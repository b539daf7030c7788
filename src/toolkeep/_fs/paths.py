"""Small questions about absolute paths."""

import os
from collections.abc import Container, Iterable, Iterator


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


def parents(path: str) -> Iterator[str]:
    """The folders above a path, the nearest first, without `/`."""
    while path := path.rpartition("/")[0]:
        yield path


def is_below(path: str, folders: Container[str]) -> bool:
    return any(parent in folders for parent in parents(path))


def resolve(path: str, links: dict[str, str]) -> str:
    """The real path. The links on the way are noted, so that the same spelling works inside."""
    real = ""
    for name in path.split("/"):
        if name == "..":
            real = real.rpartition("/")[0]
        elif name not in ("", "."):
            above, real = real, f"{real}/{name}"
            try:
                links[real] = target = os.readlink(real)
            except OSError:  # it is no link
                continue
            real = resolve(os.path.join(above or "/", target), links).removesuffix("/")
    return real or "/"
