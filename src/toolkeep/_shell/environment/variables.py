"""The variables that the user's own shell would give a command, as far as they concern tools."""

import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..._fs.paths import within

_OF_TOOLS = re.compile(
    r"""LANG(UAGE)? | LC_\w+ | TZ | USER | LOGNAME | SHELL | EMAIL | CI | NO_COLOR
    | GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL) | XDG_(CACHE|DATA|CONFIG|STATE)_HOME
    | (PIP|PIPX|UV|POETRY|PDM|HATCH|PYENV|CONDA|_CONDA|MAMBA|PIXI|PRE_COMMIT)_\w+ | CONDARC
    | VIRTUAL_ENV | WORKON_HOME | PYTHON(PATH|DONTWRITEBYTECODE|UTF8|HASHSEED|WARNINGS)
    | (?i:npm_config_|pnpm_)\w+ | (YARN|COREPACK|NVM|FNM|VOLTA|BUN|MISE|ASDF|SDKMAN|RBENV)_\w+
    | NODE_(OPTIONS|USE_SYSTEM_CA|TLS_REJECT_UNAUTHORIZED) | PLAYWRIGHT_BROWSERS_PATH
    | HF_HUB_CACHE
    | (CARGO|RUSTUP|RUSTC|RUST|SCCACHE|CCACHE|CGO|GOENV)_\w+ | RUST(DOC)?FLAGS | GO[A-Z0-9]+
    | (JAVA|JDK_JAVA|MAVEN|M2|GRADLE)_\w+ | GEM_(HOME|PATH) | DOTNET_ROOT
    | CC | CXX | (C|CXX|CPP|LD|MAKE)FLAGS | CPATH | (PKG_CONFIG|CMAKE_PREFIX|(LD_)?LIBRARY)_PATH
    | SSL_CERT_(FILE|DIR) | \w+_CA_(BUNDLE|CERTS) | GIT_SSL_CA(INFO|PATH) | NIX_SSL_CERT_FILE
    | DENO_CERT | GRPC_DEFAULT_SSL_ROOTS_FILE_PATH | (?i:(https?|all|no)_proxy)
    """,
    re.VERBOSE,
)
# What started the agent has set these, for the agent's own project.
_OF_THE_LAUNCHER = re.compile(
    r"UV_(RUN_\w+|PROJECT|WORKING_DIR\w*|INTERNAL\w+)|POETRY_ACTIVE|PYENV_(DIR|HOOK_PATH)"
    r"|npm_config_(local_prefix|user_agent)|CARGO_(MANIFEST|PKG)_\w+"
)
# Neither changes a result. In a terminal Python flushes each line, and a job's log must not wait.
# And a mere `git status` would otherwise write the index, which would be a step to undo.
_OWN = {"PYTHONUNBUFFERED": "1", "GIT_OPTIONAL_LOCKS": "0"}


def of_the_user(workspace: str) -> dict[str, str]:
    """They may still hold credentials."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if _OF_TOOLS.fullmatch(name) and not _OF_THE_LAUNCHER.fullmatch(name)
    }
    path = [entry for entry in os.environ.get("PATH", os.defpath).split(":") if entry[:1] == "/"]
    if "PYENV_DIR" in os.environ:  # a shim has chosen the agent's Python, whatever the project's
        variables.pop("PYENV_VERSION", None)
        chosen = f"{os.environ.get('PYENV_ROOT')}/versions"
        path = [entry for entry in path if not within(entry, chosen)]
    if "MISE_SHELL" in os.environ:  # which has chosen for the folder where the agent started
        data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
        path.insert(0, f"{os.environ.get('MISE_DATA_DIR') or data + '/mise'}/shims")
    own = f"{sys.prefix}/bin"
    if _is_only_the_agents(variables.get("VIRTUAL_ENV"), workspace):
        del variables["VIRTUAL_ENV"]
        path = [entry for entry in path if os.path.realpath(entry) != os.path.realpath(own)]
    # For a machine that has no other Python.
    return {**_OWN, **variables, "PATH": ":".join(dict.fromkeys([*path, own]))}


def _is_only_the_agents(active: str | None, workspace: str) -> bool:
    """An environment that a container starts with is the machine's."""
    if not active or os.path.realpath(active) != os.path.realpath(sys.prefix):
        return False
    is_the_machines = os.fsencode(f"VIRTUAL_ENV={active}") in _first_environment()
    return not (is_the_machines or within(os.path.realpath(active), workspace))


@cache
def _first_environment() -> list[bytes]:
    with suppress(OSError):
        return Path("/proc/1/environ").read_bytes().split(b"\0")
    return []
