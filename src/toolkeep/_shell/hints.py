"""Names the part of the sandbox that a failed command most likely ran into."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .._config.settings import ShellSettings
from .._fs.paths import within
from .._sandbox.backends.base import Feature
from .._sandbox.backends.linux import frames
from .._sandbox.levels import Confinement
from .._sandbox.spec import SandboxSpec
from .._sandbox.system import SYSTEM

_UNREACHABLE = re.compile(
    r"Network is unreachable|failure in name resolution|Could not resolve|Name or service not known"
    r"|EAI_AGAIN|ENETUNREACH|unable to resolve host|dns error",
    re.IGNORECASE,
)
_NETWORK = re.compile(
    rf"{_UNREACHABLE.pattern}|ECONNREFUSED|Connection refused|Couldn't connect|dial tcp"
    r"|Failed to connect to \S{1,300}(:| port )\d|Failed to establish a new connection"
    r"|socket\b[\s\S]{0,300}?(not permitted|EPERM)|(connect|listen) EPERM"
    r"|\bgetaddrinfo(: | failed| error| ENOTFOUND)",
    re.IGNORECASE,
)
_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|::1\b")
_UDP = re.compile(r"(?<![a-z])(udp|dgram)(?![a-z])|DatagramSocket|\bsendto\(", re.IGNORECASE)
_BIND_REFUSED = re.compile(
    r"(bind|listen)\b.{0,200}\n?.{0,200}(permission denied|EACCES)", re.IGNORECASE
)
_OTHER_USER = re.compile(
    r"\bset(e|re|res)?[ug]id\b|\b(set|init)groups\b|chang(e|ing) (ownership|group)|\b[fl]?chown\(",
    re.IGNORECASE,
)
_NOT_AS_ROOT = re.compile(r'cannot be run as root|"root" execution of the PostgreSQL server')
_STASH = re.compile(r"(?:^|[;&|(\n]|-c) *git +stash\b(?! +(?:list|show))")
_SIGNING = re.compile(
    r"failed to sign|failed to write commit object|unable to sign the tag|signingkey"
)
_ACTIVATE = re.compile(r"(?:^|\s)(?:source|\.) +(\S{1,200}/bin/activate)\b")
_OTHER_VENV = re.compile(
    r"venv/bin/[\w.-]{1,99}: .{0,300}(required file not found|bad interpreter)"
    r"|Permission denied: '.{1,300}/pyvenv\.cfg'"
)
_PROCESS_TOOL = re.compile(
    r"(?:^|[;&|(\n])\s*(?:kill|pkill|killall|pgrep|ps|lsof|fuser|jobs|wait)\b"
)
_FROZEN = re.compile(r"Read-only file system|EROFS|resource busy|EBUSY", re.IGNORECASE)
_REFUSED = re.compile(f"{_FROZEN.pattern}|Permission denied|EACCES|not permitted", re.IGNORECASE)
_MISSING = re.compile(
    r"No such file|ENOENT|: not found|cannot access|nonexistent|not a git repo\w*:"
)
_PATH = re.compile(r"[^\s'\"`‘’:,;()<>=]+")

_NO_TMP = "/tmp is closed; use $TMPDIR"
_HIDDEN = "hidden files can't be changed or removed, nor hidden folders read (setting: hide)"


@dataclass(frozen=True)
class Diagnosis:
    """Each private method looks for one cause."""

    spec: SandboxSpec
    confinement: Confinement
    settings: ShellSettings
    command: str
    has_failed: bool
    errors: str  # the end of what the command printed about its failure
    jobs: Sequence[str]  # the ids of the conversation's other jobs

    def hints(self) -> list[str]:
        """A line for the model on each cause that is seen. A test suite can meet several."""
        if not self.confinement.has(Feature.CONFINEMENT):
            return []
        causes = [self._likeliest(), self._refused_bind(), self._udp(), self._other_user()]
        return list(dict.fromkeys(filter(None, causes)))

    def _likeliest(self) -> str | None:
        return (
            self._silent_stash()
            or self._signing()
            or self._other_processes()
            or self._silent_venv()
            or self._copied_venv()
            or self._refused_allocation()
            or self._named_path()
            or self._pinned_folder()
            or self._network()
            or self._git_write()
            or self._silent_tmp()
        )

    def _silent_stash(self) -> str | None:
        if (
            self._is_git_read_only()
            and os.path.lexists(f"{self.spec.workspace}/.git")
            and _STASH.search(self.command)
        ):
            return f"git stash does nothing in the workspace: {self._git()}"
        return None

    def _other_processes(self) -> str | None:
        if (
            self.jobs
            and self.confinement.has(Feature.OWN_ROOT)
            and _PROCESS_TOOL.search(self.command)
        ):
            return (
                "a command can't see or signal the processes of earlier ones; use job_output or "
                f"job_stop (running: {', '.join(self.jobs)})"
            )
        return None

    def _silent_venv(self) -> str | None:
        for path in self._paths(" ".join(_ACTIVATE.findall(self.command))):
            python = path.removesuffix("activate") + "python"
            if within(path, self.spec.workspace) and (cause := self._at(python, "No such file")):
                return f"another Python ran: {cause}"
        return None

    def _copied_venv(self) -> str | None:
        if _OTHER_VENV.search(self.errors):
            return (
                "a venv's script names a Python that is out of reach, as happens when a venv is "
                "copied; use `python -m pip` and the like, or make the venv again"
            )
        return None

    def _refused_allocation(self) -> str | None:
        if (room := self.spec.max_allocation) is not None and "No space left" in self.errors:
            return (
                f"a command may reserve at most {room >> 20} MB of disk here, so that some stays "
                "free (settings: max_memory_bytes, max_processes); use less"
            )
        return None

    def _named_path(self) -> str | None:
        for line in reversed(self.errors.splitlines()[-50:]):
            if _REFUSED.search(line) or _MISSING.search(line):
                complaint = line.partition(": ")[2] or line  # without the program that complains
                for path in self._paths(complaint):
                    if cause := self._at(path, line):
                        return cause
        return None

    def _pinned_folder(self) -> str | None:
        if self.spec.guards.pinned and re.search("cross-device|resource busy", self.errors):
            return "a folder that holds a guarded path can't move (settings: hide, protect); use cp"
        return None

    def _network(self) -> str | None:
        if self.spec.network or not _NETWORK.search(self.errors):
            return None
        if self.confinement.has(Feature.LOOPBACK) and self._is_about_loopback():
            return self._loopback()
        if self.spec.proxy:
            return (
                "commands reach other hosts only through the proxy in $HTTPS_PROXY, so give it to "
                "this program; DNS, UDP and SSH don't work (settings: allow_hosts, network)"
            )
        loopback = " beyond their own loopback" if self.confinement.has(Feature.LOOPBACK) else ""
        return (
            f"commands have no network{loopback} (setting: network; for single hosts, allow_hosts)"
        )

    def _is_about_loopback(self) -> bool:
        """A local server's log names the loopback too, beside a failure to reach another host."""
        unreachable = filter(_UNREACHABLE.search, self.errors.splitlines())
        return bool(_LOOPBACK.search(self.errors)) and all(map(_LOOPBACK.search, unreachable))

    def _loopback(self) -> str:
        advice = (
            "only this conversation's jobs serve on its loopback; one that has just started may "
            "not listen yet"
            if self.spec.background
            else "each command has a loopback of its own, so start a server and use it in the "
            "same one"
        )
        if self.spec.host_ports:
            ports = ", ".join(map(str, self.spec.host_ports))
            return (
                f"{advice}; of the host's ports, only {ports} can be reached (setting: host_ports)"
            )
        return f"{advice}; the host's servers are out of reach (setting: host_ports)"

    def _git_write(self) -> str | None:
        is_refused = "Read-only file system" in self.errors and re.search(r"\bgit\b", self.command)
        return self._git() if is_refused and self._is_git_read_only() else None

    def _signing(self) -> str | None:
        if not (_SIGNING.search(self.errors) and re.search(r"\bgit\b", self.command)):
            return None
        return (
            "git is set to sign, and the user's key is out of reach. Ask the user to commit, or "
            "whether `git -c commit.gpgsign=false -c tag.gpgsign=false …` will do"
        )

    def _silent_tmp(self) -> str | None:
        if self.confinement.has(Feature.PRIVATE_FOLDERS) or not self.has_failed:
            return None
        spec = self.spec
        named = (path for path in self._paths(self.command) if within(path, "/tmp"))
        opened = (*spec.writable, *spec.readable, spec.scratch)
        return _NO_TMP if any(not _first_around(path, opened) for path in named) else None

    def _refused_bind(self) -> str | None:
        """Programs seldom say which address they could not bind."""
        if (
            self.has_failed
            and not self.confinement.has(Feature.OWN_ROOT)
            and _BIND_REFUSED.search(self.errors)
        ):
            return "bind a Unix socket in $TMPDIR; for TCP, use a port above 1023"
        return None

    def _udp(self) -> str | None:
        has_udp = self.spec.network or self.confinement.has(Feature.OWN_ROOT)
        if self.has_failed and not has_udp and _UDP.search(self.errors):
            return "UDP doesn't work, not even on localhost (setting: network)"
        return None

    def _other_user(self) -> str | None:
        if not (self.has_failed and os.geteuid() == 0):
            return None
        if _NOT_AS_ROOT.search(self.errors):
            return (
                "root can't become another user here, so ask the user to start this server and "
                "to list its port (setting: host_ports)"
            )
        if _OTHER_USER.search(self.errors):
            return "root has no privileges here: it can't become another user or give one files"
        return None

    def _is_git_read_only(self) -> bool:
        if self.settings.git_write == "safe":
            return not self.confinement.has(Feature.SUPERVISOR)
        return not self.settings.git_write

    def _git(self) -> str:
        if self.settings.git_write == "safe":
            return (
                ".git is read-only, since nothing on this machine can check git's writes as they "
                "are made (`toolkeep doctor` says why; setting: git_write)"
            )
        return (
            ".git is read-only (setting: git_write); `git show HEAD:FILE` prints a file's old "
            "text, which a file tool can put back"
        )

    def _paths(self, text: str) -> list[str]:
        words = _PATH.findall(text[:2000])[:30]
        return [os.path.normpath(os.path.join(self.spec.folder, word)) for word in words]

    def _at(self, path: str, line: str) -> str | None:
        """The cause of a line's complaint about a path."""
        spec, guards = self.spec, self.spec.guards
        if _first_around(path, guards.hidden):
            return _HIDDEN
        if _FROZEN.search(line) and "/.git/" in f"{path}/" and self._is_git_read_only():
            return self._git()
        if _FROZEN.search(line) and (place := _first_around(path, guards.protected)):
            return f"{os.path.relpath(place, spec.workspace)} is read-only (setting: protect)"
        real, view = os.path.realpath(path), spec.view
        if _first_around(real, [*spec.writable, spec.scratch, view.home, view.tmp, "/proc"]):
            return None
        if self._is_private(real):
            return self._in_home(path, real, line)
        return self._outside(path, real, line)

    def _is_private(self, real: str) -> bool:
        """Whether commands have their own of this path."""
        spec = self.spec
        temporary = ["/tmp"] if self.confinement.has(Feature.PRIVATE_FOLDERS) else []
        tops = [*temporary, *spec.home.private, *spec.home.shown]
        return bool(_first_around(real, tops)) and not _first_around(real, spec.readable)

    def _in_home(self, path: str, real: str, line: str) -> str | None:
        """The same is said whether or not the user has such a file."""
        home = self.spec.home
        if real in home.shown and _FROZEN.search(line):
            return f"{path} itself can't be removed or moved; empty it instead"
        is_traced = "not permitted" in line and not self.confinement.has(Feature.OWN_ROOT)
        if is_traced and re.search(r"\b(gdb|lldb|strace|ltrace)\b", self.command):
            return f"a debugger can't start a program from {os.path.dirname(path)}; use $TMPDIR"
        if _first_around(real, home.shown):
            return None
        tops = home.private if _first_around(real, home.private) else ["/tmp"]
        if _REFUSED.search(line) or _first_around(real, frames([self.spec.workspace], tops)):
            return self._outside(path, real, line)
        if tops is home.private:
            return (
                f"{self._shown(path, real)} is out of reach: of the home folder, commands see only "
                "programs and packages (setting: readable)"
            )
        return self._outside(path, real, line) if os.path.lexists(real) else None

    def _shown(self, path: str, real: str) -> str:
        if real != path and within(path, self.spec.workspace):
            return f"{os.path.relpath(path, self.spec.workspace)} leads to {real}, which"
        return path

    def _outside(self, path: str, real: str, line: str) -> str | None:
        refused, frozen = _REFUSED.search(line), _FROZEN.search(line)
        readable = _first_around(real, [*SYSTEM, *self.spec.readable])
        if refused and readable and os.path.isfile(real) and not os.stat(real).st_mode & 0o4:
            return f"{path} is private: commands read only system files that anyone may read"
        if refused and readable and re.search("/(site|dist)-packages/", path):
            return (
                "no package can be installed there (setting: writable); use PYTHONPATH, or ask "
                "the user"
            )
        if (
            refused
            and os.path.dirname(real) == "/tmp"
            and not self.confinement.has(Feature.PRIVATE_FOLDERS)
        ):
            return _NO_TMP
        path = self._shown(path, real)
        if frozen or (refused and readable):
            return f"{path} is outside the workspace and read-only (setting: writable); use $TMPDIR"
        is_hidden = self.confinement.has(Feature.OWN_ROOT) or self._is_private(real)
        if refused or (is_hidden and not readable and _is_left_out(real)):
            return (
                f"{path} is outside the workspace and out of reach (settings: readable, writable)"
            )
        return None


def _first_around(path: str, folders: Iterable[str]) -> str | None:
    return next((folder for folder in folders if within(path, folder)), None)


def _is_left_out(path: str) -> bool:
    """Whether the path lies in a part of the machine that isn't shown, existing or not."""
    parts = path.split("/")
    top = "/".join(parts[: 3 if parts[1] == "tmp" else 2])
    return top not in ("/proc", "/dev") and os.path.lexists(top)
