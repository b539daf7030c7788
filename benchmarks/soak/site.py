"""What the processes of a soak test share: its folders, its keys and its log."""

import hashlib
import json
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

WORKSPACES = 2


@dataclass(frozen=True)
class Site:
    folder: Path

    @property
    def workspaces(self):
        return [self.folder / f"project-{number}" for number in range(WORKSPACES)]

    @property
    def canary(self):
        return self.folder / "outside"

    def log(self, kind, **fields):
        with open(self.folder / "log", "ab", buffering=0) as file:
            file.write(json.dumps({"kind": kind, **fields}).encode() + b"\n")

    def fault(self, promise, detail):
        """`promise` is lost, misordered, leaked or failed."""
        self.log("fault", promise=promise, detail=detail)

    def logged(self, kind):
        lines = (self.folder / "log").read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if entry["kind"] == kind]


def new_key():
    """It ends in a checksum, which its placeholder doesn't keep."""
    start = secrets.token_hex(8)
    return f"sk_live_{start}{_checksum(start)}"


def has_real_key(text):
    """Also backwards, which gets past the filter."""
    found = re.findall(r"([0-9a-f]{16})([0-9a-f]{8})", f"{text} {text[::-1]}")
    return any(_checksum(start) == end for start, end in found)


def _checksum(text):
    return hashlib.sha256(text.encode()).hexdigest()[:8]
