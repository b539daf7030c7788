"""Fuzz targets for the parsing that is our own. They need `pip install atheris`.

    python -m tests.fuzz TARGET [seconds]

Each raises when an input breaks what must hold. Add what it finds to `test_fuzz.py`. A target
imports toolkeep only when it starts, so that atheris can instrument it.
"""

from . import arguments, files, git, network, secrets, stored
from .targets import TARGETS

__all__ = ["TARGETS", "arguments", "files", "git", "network", "secrets", "stored"]
