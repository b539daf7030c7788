"""Checks an object that is to be added, since a wrong one would hide the right one."""

import hashlib
import os
import re
import zlib
from io import BufferedReader
from typing import cast

from .._fs.folder import Folder
from .host import GitError, plumbing

_BLOCK = 1 << 20
_PARENTS = re.compile(rb"commit \d+\0tree \w+\n((parent \w+\n)*)")


def check_object(common: Folder, source: str, path: str) -> list[str]:
    """The file `source` is to become `path`. Returns the parents, if it is a loose commit."""
    if path.lower().startswith("objects/pack/"):
        _check_pack(common, source, path)
        return []
    name, start = os.path.basename(path), b""
    if path.lower().startswith("lfs/"):
        with common.open(source) as file:
            digest = hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
    else:
        name = "".join(path.split("/")[1:])
        digest, start = _inflated_hash(common, source, "sha1" if len(name) == 40 else "sha256")
    if digest != name:
        raise GitError("its content doesn't match its name")
    found = _PARENTS.match(start)
    return found[1].decode().split()[1::2] if found else []


def _inflated_hash(common: Folder, path: str, algorithm: str) -> tuple[str, bytes]:
    """Also the start of the object."""
    digest, inflater, start = hashlib.new(algorithm), zlib.decompressobj(), b""
    with common.open(path) as file:
        try:
            while not inflater.eof and (data := inflater.unconsumed_tail or file.read(_BLOCK)):
                digest.update(text := inflater.decompress(data, _BLOCK))
                start = start or text
            digest.update(inflater.flush())
        except zlib.error:
            return "", b""
        is_whole = inflater.eof and not (inflater.unused_data or file.read(1))
    return digest.hexdigest() if is_whole else "", start


def _check_pack(common: Folder, source: str, path: str) -> None:
    """Git uses a pack once both of its files are there."""
    stem, ending = os.path.splitext(path)
    files = {".pack": f"{stem}.pack", ".idx": f"{stem}.idx", ending.lower(): source}
    if all(map(common.status, files.values())):
        with plumbing(common) as git:
            git.borrow(files[".idx"], "new.idx")
            git.run("index-pack", "--verify", git.borrow(files[".pack"], "new.pack"))
