"""Every back end, by the name of its level."""

from .basic import Basic
from .full import Full
from .off import Off, Wrapper

BACKENDS = {backend.level: backend for backend in (Full, Basic, Off, Wrapper)}
