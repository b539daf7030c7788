"""Whether a repository holds some content. Git isn't asked, since it would also look in the
repositories that `alternates` names, which a command may have written."""

import hashlib
import os
import struct
from contextlib import suppress

from ..folder import Folder
from .host import hash_algorithm

_PACK_INDEX = b"\xfftOc\0\0\0\2"
_FANOUT = struct.Struct(">256I")
_MAX_BUCKET_BYTES = 64 << 20


def holds(common: Folder, content: bytes) -> bool:
    algorithm = hash_algorithm(common)
    # With `core.autocrlf`, git has the text with other line endings than the file.
    for text in {content, content.replace(b"\r\n", b"\n")}:
        name = hashlib.new(algorithm, b"blob %d\0%b" % (len(text), text)).digest()
        if common.status(f"objects/{name[:1].hex()}/{name[1:].hex()}") or _is_packed(common, name):
            return True
    large = hashlib.sha256(content).hexdigest()
    return bool(common.status(f"lfs/objects/{large[:2]}/{large[2:4]}/{large}"))


def _is_packed(common: Folder, name: bytes) -> bool:
    for index in (entry for entry in common.entries("objects/pack") if entry.endswith(".idx")):
        with suppress(OSError, struct.error), common.open(f"objects/pack/{index}") as file:
            if file.read(len(_PACK_INDEX)) != _PACK_INDEX:
                continue
            # How many of the sorted names begin with each byte or a lower one.
            counts = (0, *_FANOUT.unpack(file.read(_FANOUT.size)))
            first, end = counts[name[0]], counts[name[0] + 1]
            file.seek(first * len(name), os.SEEK_CUR)
            if name in file.read(min(max(end - first, 0) * len(name), _MAX_BUCKET_BYTES)):
                return True
    return False
