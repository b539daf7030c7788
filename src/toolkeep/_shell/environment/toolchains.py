"""What a command needs from outside the workspace: an environment, and programs to run."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from ..._fs.paths import within
from ..._sandbox.spec import View
from ..._sandbox.system import SYSTEM

_QUIET = {
    **dict.fromkeys(["PAGER", "GIT_PAGER", "MANPAGER"], "cat"),
    **dict.fromkeys(["EDITOR", "VISUAL", "GIT_EDITOR"], "true"),
    **dict.fromkeys(["NO_COLOR", "PIP_NO_INPUT", "PYTHONUNBUFFERED", "CI"], "1"),
    # Python trusts a .pyc by size and whole seconds, so it would miss a quick edit of `-` to `+`.
    "PYTHONDONTWRITEBYTECODE": "1",
    "TERM": "dumb",
    "TAR_OPTIONS": "--no-same-owner",  # root can't give files away in there
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "LANG": "C.UTF-8",
}
_KEPT = ("LANG", "LC_ALL", "TZ", "USER", "LOGNAME", "VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME")
_KEPT_TOO = ("GOROOT", "PYENV_VERSION", "RUSTUP_TOOLCHAIN", "EMAIL")
_IDENTITY = [f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")]
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
# Version managers look for these under HOME, which for a command is the scratch folder.
_STORES = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
}
# A folder with one of these is a toolchain and nothing else.
_MARKS = ("pyvenv.cfg", "conda-meta", "shims", "jmods", "pkg/tool")
_SUPPORT = ("lib", "lib64", "libexec", "include", "share")


def environment(passed: Iterable[str]) -> dict[str, str]:
    """A clean environment: no keys or tokens, and nothing that pages or prompts."""
    path = [p for p in os.environ.get("PATH", os.defpath).split(":") if p.startswith("/")]
    own = os.path.join(sys.prefix, "bin")
    if sys.prefix != sys.base_prefix and own not in path:
        another_is_active = "VIRTUAL_ENV" in os.environ
        path.insert(len(path) if another_is_active else 0, own)
    home = os.path.expanduser("~")
    stores = {name: os.environ.get(name, f"{home}/{usual}") for name, usual in _STORES.items()}
    names = (*_KEPT, *_KEPT_TOO, *_IDENTITY, *_CERTIFICATES, *passed)
    return {
        **_QUIET,
        **{name: folder for name, folder in stores.items() if os.path.isdir(folder)},
        **{name: os.environ[name] for name in names if name in os.environ},
        "PATH": ":".join(path),
    }


def java_variables(view: View, reaches: Callable[[str], bool]) -> dict[str, str]:
    """Java takes its home from the password file, where a confined command finds nothing.

    `reaches` tells whether the user has opened a folder there after all.
    """
    variables = {}
    if not reaches(os.path.realpath(os.path.expanduser("~/.gradle"))):
        variables["GRADLE_USER_HOME"] = f"{view.home}/.gradle"
    has_own = reaches(os.path.realpath(os.path.expanduser("~/.m2/repository")))
    if not has_own and " " not in view.home:  # `mvn` splits its options at spaces
        variables["MAVEN_OPTS"] = f"-Duser.home={view.home} -Djava.io.tmpdir={view.tmp}"
    return variables


def toolchains(variables: dict[str, str], writable: tuple[str, ...]) -> tuple[str, ...]:
    """The folders that the programs on PATH, and the host's own Python, need to read."""
    stores = tuple(variables[name] for name in (*_STORES, "JAVA_HOME") if name in variables)
    return _toolchains(variables["PATH"], stores, os.path.expanduser("~"), writable)


@lru_cache(maxsize=64)
def _toolchains(
    path: str, stores: tuple[str, ...], home: str, writable: tuple[str, ...]
) -> tuple[str, ...]:
    user = _UserFolders(home, writable)
    found = [Path(folder) for folder in stores]
    for entry in (*path.split(":"), f"{sys.prefix}/bin", f"{sys.base_prefix}/bin"):
        programs = Path(os.path.normpath(entry))
        if not user.is_safe(programs) or _in_system(programs):
            continue
        found += user.around(programs)
        for target in _link_targets(programs, writable):
            if not _in_system(target):
                found += user.around(target.parent) if target.parent.name == "bin" else [target]
    return tuple(dict.fromkeys(str(folder) for folder in found if user.is_safe(folder)))


class _UserFolders:
    """Decides which folders of a toolchain can be opened without opening the user's own."""

    def __init__(self, home: str, writable: tuple[str, ...]) -> None:
        self._writable = writable
        self._precious = [os.path.realpath(home), *writable]

    def is_safe(self, folder: Path) -> bool:
        """Commands control what is in the writable folders, so nothing there may widen access."""
        spellings = {str(folder), os.path.realpath(folder)}
        return (
            os.path.exists(folder)
            and not any(within(s, place) for s in spellings for place in self._writable)
            and not any(within(place, s) for s in spellings for place in self._precious)
        )

    def around(self, programs: Path) -> Iterator[Path]:
        yield programs
        prefix = programs.parent
        if self.is_safe(prefix) and any(os.path.exists(prefix / mark) for mark in _MARKS):
            yield prefix
        elif programs.name in ("bin", "sbin") and str(prefix) not in self._precious:
            # ~/.local/share holds keyrings and histories, not toolchains.
            yield from (prefix / n for n in _SUPPORT if (prefix.name, n) != (".local", "share"))


def _link_targets(programs: Path, writable: tuple[str, ...]) -> Iterator[Path]:
    """Where a venv's python, or a program installed by pipx, really lives."""
    for name in os.listdir(programs) if os.access(f"{programs}/", os.R_OK) else ():
        link = programs / name
        for _ in range(8):
            if not os.path.islink(link) or any(within(str(link), place) for place in writable):
                break
            link = Path(os.path.normpath(link.parent / os.readlink(link)))
            if os.path.isfile(link) and os.access(link, os.X_OK):
                yield link


def _in_system(folder: Path) -> bool:
    return any(within(os.path.realpath(folder), top) for top in SYSTEM)
