"""Every back end, by the name of its level."""

import sys

from .full import Full
from .guarded import Guarded
from .off import Off, Wrapper
from .seatbelt import Seatbelt

_GUARDED = Seatbelt if sys.platform == "darwin" else Guarded
BACKENDS = {backend.level: backend for backend in (Full, _GUARDED, Off, Wrapper)}


def unmet_requirement(level: str, abi: int) -> str | None:
    """Why a level is not worth trying here."""
    backend = BACKENDS[level]
    if backend is Seatbelt:
        return None
    if not abi:
        return "it needs Linux on x86_64 or aarch64, with Landlock on"
    if backend is Guarded and abi < 2:  # before that, a signal could make a call run twice
        return "it needs Linux 5.19 or later"
    return None
