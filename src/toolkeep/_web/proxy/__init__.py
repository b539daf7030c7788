"""The HTTP proxy through which commands reach the hosts that are allowed, and no others."""

from .environment import proxy_environment
from .server import CommandProxy
from .upstream import Connection

__all__ = ["CommandProxy", "Connection", "proxy_environment"]
