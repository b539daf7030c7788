"""Adds the objects that a command made to the real repository. None is removed or replaced."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ..._fs.folder import Folder
from ..._git.host import GitError, Plumbing

_LOOSE = re.compile(r"objects/([0-9a-f]{2})/([0-9a-f]{38}|[0-9a-f]{62})")
_PACK = re.compile(r"objects/pack/pack-[0-9a-f]+\.pack")
_LARGE_FILE = re.compile(r"lfs/objects/([0-9a-f]{2})/([0-9a-f]{2})/(\1\2[0-9a-f]{60})")
_CHUNK = 1 << 20


def import_objects(private: Folder, real: Folder, git: Plumbing) -> None:
    """Each object's name is checked against its content, so none can pose as another."""
    for path in private.files("objects"):
        if _PACK.fullmatch(path) and not real.status(path):
            real.folder("objects/pack", create=True).close()  # git would follow a link
            is_partial = private.status(path.removesuffix("pack") + "promisor")
            with private.open(path) as pack:
                git.run("index-pack", "--stdin", *["--promisor"] if is_partial else [], stdin=pack)
        elif (loose := _LOOSE.fullmatch(path)) and not real.status(path):
            with private.open(path) as source, real.replacing(path, 0o444) as target:
                _check(_inflated(_copied(source, target)), git.algorithm, loose[1] + loose[2])
    for path in private.files("lfs/objects"):
        if (large := _LARGE_FILE.fullmatch(path)) and not real.status(path):
            with private.open(path) as source, real.replacing(path) as target:
                _check(_copied(source, target), "sha256", large[3])


def require_complete(git: Plumbing, new: set[str], old: set[str], *, partial: bool) -> None:
    """Refuse commits of which a parent, a tree or a file is missing."""
    if not new - old:
        return
    lines = [*(new - old), *(f"^{name}" for name in git.kinds(list(old)))]
    missing = "--missing=allow-any" if partial else "--missing=error"
    git.ask("rev-list", "--objects", "--quiet", missing, "--stdin", lines=lines)


def _copied(source: BinaryIO, target: BinaryIO) -> Iterator[bytes]:
    while chunk := source.read(_CHUNK):
        target.write(chunk)
        yield chunk


def _inflated(chunks: Iterable[bytes]) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    try:
        for chunk in chunks:
            while chunk and not stream.unused_data:
                yield stream.decompress(chunk, _CHUNK)
                chunk = stream.unconsumed_tail
            if stream.unused_data:
                break
        yield stream.flush()
    except zlib.error as error:
        raise GitError(f"an object is damaged ({error})") from None
    if not stream.eof or stream.unused_data:
        raise GitError("an object is damaged")


def _check(chunks: Iterable[bytes], algorithm: str, name: str) -> None:
    digest = hashlib.new(algorithm)
    for chunk in chunks:
        digest.update(chunk)
    if digest.hexdigest() != name:
        raise GitError(f"the object {name} does not hold what its name says")
