"""The oldest releases of the frameworks on which the adapters keep their promises."""

import re
from importlib import import_module, metadata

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


def missing_extra(extra: str, problem: str) -> ImportError:
    return ImportError(f"{problem}; install the extra with: pip install 'toolkeep[{extra}]'")


def is_older(package: str, version: str) -> bool:
    """Whether a release before `version` is installed."""
    try:
        return _numbers(metadata.version(package)) < _numbers(version)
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


def _numbers(version: str) -> list[int]:
    return [int(number) for number in [*re.findall(r"\d+", version), 0, 0, 0][:3]]
