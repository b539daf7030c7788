"""The HTTP proxy through which commands reach the hosts that are allowed, and no others."""

from .server import CommandProxy, proxy_environment
from .upstream import Connection

__all__ = ["CommandProxy", "Connection", "proxy_environment"]
