"""Reads settings from a file or a mapping, and words what is wrong with them."""

import codecs
import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from .._core.errors import ConfigError
from .presets import with_preset
from .settings import AgentSettings, Settings, Table

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None
_MAX_BYTES = 1 << 20


def load_settings(config: ConfigSource, preset: str | None) -> tuple[Settings, Path | None]:
    """The settings, and the file they came from."""
    if config is None or isinstance(config, Mapping):
        file, table = None, dict(config or {})
    else:
        file, table = _read(config)
    if preset is not None:
        table["preset"] = preset
    folder = file.parent if file else ""  # which relative paths start from
    try:
        return Settings.model_validate(with_preset(table), context=folder), file
    except ValidationError as error:
        raise invalid(file, *map(_describe, error.errors())) from None


def _read(path: str | os.PathLike[str]) -> tuple[Path, dict[str, Any]]:
    try:
        file = Path(path).expanduser().absolute()
        with file.open("rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ValueError(f"it is over {_MAX_BYTES} bytes")
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # PowerShell's
        return file, tomllib.loads(data.decode("utf-16" if is_wide else "utf-8-sig"))
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ConfigError(f"can't read the config file {path}: {error}") from error


def invalid(file: Path | None, *problems: str) -> ConfigError:
    return ConfigError(f"invalid settings in {file or 'config'}: {'; '.join(problems)}")


def nearest(word: object, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A hint to end a message with, or nothing."""
    spellings = {name.lower().replace("-", "_"): name for name in known}
    close = difflib.get_close_matches(
        f"{word!s:.200}".lower().replace("-", "_"), spellings, 1, cutoff
    )
    return f" (did you mean {spellings[close[0]]}?)" if close else ""


def setting_keys(table: type[Table], above: str = "") -> Iterator[str]:
    for name, field in table.model_fields.items():
        yield above + name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Table):
                place = f"{name}.NAME" if kind is AgentSettings else name
                yield from setting_keys(kind, f"{above}{place}.")


def _describe(error: Mapping[str, Any]) -> str:
    *above, last = map(str, error["loc"])
    place, kind = ".".join([*above, last]), error["type"]
    if kind == "extra_forbidden":
        table = "agents.NAME" if above[:1] == ["agents"] else ".".join(above)
        keys = [key.rpartition(".") for key in setting_keys(Settings)]
        here = [name for parent, _, name in keys if parent == table]
        elsewhere = [f"{parent}.{name}".lstrip(".") for parent, _, name in keys if name == last]
        hint = nearest(last, here, 0.8) or nearest(place, elsewhere, 0) or nearest(last, here, 0.5)
        return f"unknown key {place}{hint}; known here: {', '.join(here)}"
    message = error["msg"].removeprefix("Value error, ").replace("tuple", "list")
    if kind in ("model_type", "dict_type"):
        message = "Input should be a table"
    elif kind == "string_pattern_mismatch":  # the proxy's, whose value may hold a password
        message = "Input should be an http:// or https:// URL"
    elif kind == "literal_error":
        message += nearest(error["input"], re.findall("'(.*?)'", message))
    return f"{place}: {message}"
