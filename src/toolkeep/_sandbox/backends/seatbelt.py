"""Level guarded on macOS: the command runs under `sandbox-exec`, with a profile made for it.

The profile denies by default, and the last rule that matches wins.
No path is part of the profile's text. Each is a parameter, so none needs quoting.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..launcher.init import PROXY_PORT
from ..launcher.plans import Plan
from ..spec import SandboxSpec
from .base import Backend, Feature

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/private/etc", "/private/var/select", "/private/var/db/timezone"),
    *("/private/var/db/dyld", "/private/var/db/xcode_select_link", "/nix/store"),
    # Not all of /System, since /System/Volumes/Data is another way to the users' files.
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
    *("/Library/Preferences/com.apple.dt.Xcode.plist", "/Applications/Xcode.app"),
    # Homebrew, without its `var`, where databases keep their data.
    *(
        f"/opt/homebrew/{part}"
        for part in ("Cellar", "bin", "etc", "include", "lib", "opt", "share")
    ),
)
_XCODE_SELECT = "/var/db/xcode_select_link"
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/dtracehelper")
# Any other service could act for the command: Launch Services and Apple Events start programs.
_SERVICES = (
    *("com.apple.system.opendirectoryd.libinfo", "com.apple.system.notification_center"),
    "com.apple.bsd.dirhelper",  # xcrun, and so /usr/bin/git, asks it for the temporary folder
)
# For TLS, and for Python's look-up of the system's proxy; needed behind our proxy too.
_CLIENT_SERVICES = ("com.apple.trustd.agent", "com.apple.SystemConfiguration.configd")
_NETWORK_SERVICES = ("com.apple.SystemConfiguration.DNSConfiguration", "com.apple.networkd")
# Not kern.procargs2, which holds other processes' environments.
_FACTS = (
    *("hw.", "machdep.cpu.", "vm.loadavg", "sysctl.proc_", "kern.os", "kern.version"),
    *("kern.hostname", "kern.argmax", "kern.max", "kern.ngroups", "kern.usrstack", "kern.boottime"),
    *("kern.secure_kernel", "kern.ipc.somaxconn", "kern.sysv.sem"),
    *("kern.iossupportversion", "kern.willshutdown", "kern.bootargs", "kern.tcsm_", "kern.hv_"),
    *("kern.proc.pid.", "kern.proc.pgrp.", "machdep.ptrauth_enabled", "net.routetable."),
    "security.mac.lockdown_mode_state",
)
_READ = "allow file-read* file-map-executable file-clone"
_WRITE = f"{_READ} file-write* file-link"
_BASE = """(version 1)
(deny default)
(allow process-fork process-exec)
(deny process-info* file-link file-clone)
(allow process-info* signal (target same-sandbox))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* file-write-data (subpath "/dev/fd"))
(allow ipc-posix-sem)
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))"""
_NETWORK = """(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))"""


@dataclass(frozen=True)
class Seatbelt(Backend):
    level = "guarded"

    @property
    def missing(self) -> frozenset[Feature]:
        # A profile can't tell the command's servers from the host's.
        return frozenset(
            {Feature.SUPERVISOR, Feature.OWN_ROOT, Feature.PRIVATE_FOLDERS, Feature.LOOPBACK}
        )

    def plan(self, spec: SandboxSpec) -> Plan:
        profile = make_profile(spec, PROXY_PORT)
        definitions = [word for pair in profile.paths.items() for word in ("-D", "=".join(pair))]
        argv = [SANDBOX_EXEC, "-p", profile.text, *definitions, "--", *spec.argv]
        return super().plan(replace(spec, argv=argv))


class Profile:
    def __init__(self) -> None:
        self.paths: dict[str, str] = {}  # by the name of the parameter
        self._rules = [_BASE]

    @property
    def text(self) -> str:
        return "\n".join(self._rules)

    def add(self, rule: str) -> None:
        self._rules.append(rule)

    def add_for_names(self, action: str, test: str, names: Iterable[str]) -> None:
        """Only for our own constants."""
        self._rules += (f'({action} ({test} "{name}"))' for name in names)

    def add_for_paths(self, action: str, test: str, paths: Iterable[str]) -> None:
        """A rule for each path, since one with no test at all would match everything."""
        for path in dict.fromkeys(paths):
            name = f"P{len(self.paths)}"
            self.paths[name] = path
            self._rules.append(f'({action} ({test} (param "{name}")))')


def make_profile(spec: SandboxSpec, proxy_port: str) -> Profile:
    """Seatbelt sees only real paths, such as /private/tmp for /tmp."""
    view = spec.view
    readable = map(os.path.realpath, (*spec.readable, *_xcode(), view.settings, view.output))
    scratch = [os.path.realpath(path) for path in (view.tmp, view.home)]
    writable = [*map(os.path.realpath, spec.writable), *scratch]

    profile = Profile()
    profile.add_for_names("allow sysctl-read", "sysctl-name-prefix", _FACTS)
    profile.add_for_names("allow mach-lookup", "global-name", _SERVICES)
    profile.add_for_names("allow file-read* file-write-data file-ioctl", "literal", _DEVICES)
    profile.add_for_paths(_READ, "subpath", (*_SYSTEM, *readable))
    profile.add_for_paths(_WRITE, "subpath", writable)
    profile.add_for_paths("allow network-bind network-inbound network-outbound", "subpath", scratch)
    if spec.network or spec.proxy:
        profile.add_for_names("allow mach-lookup", "global-name", _CLIENT_SERVICES)
    if spec.network:
        profile.add(_NETWORK)
        profile.add_for_names("allow mach-lookup", "global-name", _NETWORK_SERVICES)
    elif spec.proxy:
        profile.add(f'(allow network-outbound (remote ip "localhost:{proxy_port}"))')
    for port in spec.host_ports:
        profile.add(f'(allow network-outbound (remote ip "localhost:{port:d}"))')
    _add_guards(profile, spec, writable)
    return profile


def _xcode() -> list[str]:
    """The bundle that `xcode-select` names, whatever it is called."""
    bundle, is_bundle, _ = os.path.realpath(_XCODE_SELECT).partition(".app/")
    return [f"{bundle}.app"] if is_bundle else []


def _add_guards(profile: Profile, spec: SandboxSpec, writable: list[str]) -> None:
    hidden, protected = spec.guards.hidden, spec.guards.protected
    profile.add_for_paths("deny file-write* file-link", "subpath", (*protected, *hidden))
    profile.add_for_paths("deny file-read-data file-read-xattr file-clone", "subpath", hidden)
    # A rule holds for a path, not for a file, so no folder above a guarded path may move.
    fixed = sorted({*writable, *spec.pinned_folders()})
    profile.add_for_paths("deny file-write-unlink file-write-create", "literal", fixed)
