"""Makes a workspace's path rules, which depend on its files as well as on the settings."""

from collections.abc import Sequence

from .._config.settings import Settings
from .._policy.paths import PathRules
from .git.user import UserGit
from .hidden.exemptions import PublicFiles
from .ledger import Ledger


def path_rules(
    root: str,
    settings: Settings,
    *,
    defaults: Sequence[str],
    hide: Sequence[str],
    protect: Sequence[str],
) -> PathRules:
    writable = settings.tools.shell.writable
    is_private = settings.tools.files.hide_defaults == "private"
    return PathRules(
        hide,
        protect,
        defaults=defaults,
        exemptions=PublicFiles(root, Ledger(root, writable)) if is_private else None,
        git=UserGit(root, writable),
        watches_auto_run=settings.preset == "developer",
    )
