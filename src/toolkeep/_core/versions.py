"""The oldest releases of the frameworks on which the adapters keep their promises."""

import shlex
from importlib import import_module, metadata
from importlib.util import find_spec

from packaging.requirements import Requirement
from packaging.version import Version

from .errors import ConfigError

# By extra. pyproject.toml has the same bounds, but a framework may be installed without our extra.
OLDEST = {
    "langchain": {
        "langchain-core": "1.2.1",
        "langchain": "1.2.0",
        "langgraph": "1.0.2",
        "langgraph-prebuilt": "1.0.5",
    },
    "llamaindex": {"llama-index-core": "0.14.12", "llama-index-workflows": "2.11.5"},
    "deepagents": {"deepagents": "0.7.32"},
}


def version_problems() -> list[str]:
    """A sentence for each framework that is installed and too old."""
    return [problem for extra in OLDEST if (problem := _problem(extra))]


def require_extra(extra: str, module: str, package: str) -> None:
    """Raises unless the adapter's framework is installed, and new enough."""
    if extra in OLDEST and (problem := _problem(extra)):
        raise ConfigError(problem)
    try:
        import_module(module)
    except ImportError as error:
        raise missing_extra(extra, f"toolkeep.{extra} needs {package}") from error


def require_modules(extra: str, user: str, *modules: str) -> None:
    """For those that are imported only later, so that the error comes at set-up."""
    if absent := [name for name in modules if not find_spec(name)]:
        raise missing_extra(extra, f"{user} needs {absent[0]}")


def missing_extra(extra: str, problem: str) -> ImportError:
    return ImportError(f"{problem}; run: {install_command(extra)}")


def requirements_of(extra: str) -> list[Requirement]:
    listed = map(Requirement, metadata.requires("toolkeep") or ())
    return [each for each in listed if each.marker and each.marker.evaluate({"extra": extra})]


def install_command(extra: str) -> str:
    """It names the extra's packages, since toolkeep itself is in no index."""
    packages = (str(each).partition(";")[0] for each in requirements_of(extra))
    return shlex.join(["pip", "install", *packages])


def is_older(package: str, version: str) -> bool:
    """Whether a release before `version` is installed."""
    try:
        return Version(Version(metadata.version(package)).base_version) < Version(version)
    except metadata.PackageNotFoundError:
        return False


def _problem(extra: str) -> str | None:
    old = {name: oldest for name, oldest in OLDEST[extra].items() if is_older(name, oldest)}
    if not old:
        return None
    needs = ", ".join(
        f"{name} {oldest} or later (found {metadata.version(name)})" for name, oldest in old.items()
    )
    wanted = " ".join(f"'{name}>={oldest}'" for name, oldest in old.items())
    return f"toolkeep.{extra} needs {needs}; upgrade with: pip install {wanted}"
