"""Whether an installed package ships a file."""

import base64
import hashlib
import os
import re

from ..._fs.folder import Folder

_SITE = re.compile(r"(.*/)?(site|dist)-packages/", re.DOTALL)
_NODE_PACKAGE = re.compile(r"(.*/)?node_modules/(@[^/]+/)?[^/.][^/]*/", re.DOTALL)
_UNPACK_SECONDS = 60


def python_ships(root: Folder, path: str, content: bytes) -> bool:
    """A wheel lists the hash of each file, which nobody can add who doesn't know the content."""
    site = _SITE.match(path)
    if not site:
        return False
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    records = (name for name in root.entries(site[0]) if name.endswith(".dist-info"))
    return any(digest in (root.read(f"{site[0]}{name}/RECORD") or b"") for name in records)


def node_ships(root: Folder, path: str, status: os.stat_result) -> bool:
    """npm keeps no hash of a file. So it must have arrived along with its package's manifest,
    in a folder that has not been moved there since."""
    package = _NODE_PACKAGE.match(path)
    manifest = package and root.status(f"{package[0]}package.json")
    folder = package and root.status(package[0].rstrip("/"))
    if not (manifest and folder):
        return False
    arrived_together = abs(manifest.st_ctime - status.st_ctime) < _UNPACK_SECONDS
    return arrived_together and folder.st_ctime < status.st_ctime + _UNPACK_SECONDS
