"""`toolkeep doctor`."""

import shutil
from collections.abc import Sequence
from importlib import metadata

from .._config.settings import ShellSettings
from .._sandbox import selftest
from .._sandbox.shell import Confinement
from .command import Answer, Command, Exit, Invocation

_EXTRAS = {
    "langchain": ("langchain", "langchain-core"),
    "llamaindex": ("llama-index-core",),
    "deepagents": ("deepagents",),
    "embeddings": ("onnxruntime", "tokenizers", "huggingface-hub"),
    "postgres": ("psycopg", "psycopg-pool"),
}
_LEVELS = {
    "full": "the self-test passed: commands are confined, and hidden and protected paths hold",
    "basic": "commands are confined, but can read hidden paths and write protected ones",
    "off": "commands are not confined",
    "wrapper": "commands go through your wrapper, which toolkeep doesn't test",
}
_REMEDIES = {
    "basic": "allow user namespaces (Docker's default profile and Ubuntu's AppArmor refuse them)",
    "off": "use Linux 5.13 or later with Landlock on, or set a wrapper",
}


def _run(invocation: Invocation) -> Answer:
    registry = invocation.registry
    tools = invocation.settings.tools
    here, best = Confinement.available(tools.shell), Confinement.available(ShellSettings()).level
    extras = {name: _installed(packages) for name, packages in _EXTRAS.items()}
    problems = []
    if "shell_exec" in registry and here.shortfall:
        problems.append(
            "the sandbox is below its setting, so each command needs approval. Get a better one, "
            f'or accept the risk with sandbox = "{best}" under [tools.shell]'
        )
    if (
        tools.shell.wrapper
        and "{" not in (name := tools.shell.wrapper[0])
        and not shutil.which(name)
    ):
        problems.append(f"the wrapper {name} was not found; install it, or give its full path")
    if tools.memory and tools.memory.embedder and not extras["embeddings"]:
        problems.append("the embedder needs an extra: pip install 'toolkeep[embeddings]'")
    return Exit.PROBLEM if problems else Exit.OK, {
        "version": metadata.version("toolkeep"),
        **invocation.heading(),
        "sandbox": {
            "level": here.level,
            "means": _LEVELS[here.level],
            "setting": tools.shell.sandbox,
            "best_available": best,
            "why_not_full": selftest.verdict("full", selftest.landlock_abi()).reason,
            "to_get_more": _REMEDIES.get(best, ""),
        },
        "extras": {
            name: {
                "installed": bool(found),
                "about": found or f"not installed: pip install 'toolkeep[{name}]'",
            }
            for name, found in extras.items()
        },
        "problems": problems,
    }


def _installed(packages: Sequence[str]) -> str:
    try:
        return ", ".join(f"{package} {metadata.version(package)}" for package in packages)
    except metadata.PackageNotFoundError:
        return ""


COMMAND = Command(
    name="doctor",
    summary="Show the sandbox on this machine, the extras, and whether the config is valid.",
    exit_codes="0 all is well, 1 a problem was found",
    run=_run,
)
