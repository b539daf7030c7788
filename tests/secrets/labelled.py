"""Scores the placeholders on settings from public projects' example env files.

Each line of the two sets has a project, the name of one of its settings, and a made-up value with
`<<` and `>>` around its secret parts. They are model-labelled, by a model that had not seen the
rules. The rules were adjusted on `tuning.jsonl` alone, but for the one on tokens for browsers.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from tests.secrets.samples import expand
from toolkeep._policy.secrets import formats
from toolkeep._policy.secrets.placeholders import placeholder
from toolkeep._policy.secrets.settings_file import SettingsFile


@dataclass
class Score:
    secrets: int = 0
    plain: int = 0
    shown: list = field(default_factory=list)
    replaced: list = field(default_factory=list)


def score(name, seed=0):
    result = Score()
    for line in Path(__file__).with_name(f"{name}.jsonl").read_text().splitlines():
        setting = json.loads(line)
        marked = expand(setting["value"], f"{seed} {setting['name']}")
        quote = "'" if re.search(r"""[\s#"]""", marked) else ""
        marked = f"{setting['name']}={quote}{marked}{quote}\n"
        content = re.sub("<<|>>", "", marked).encode()
        file = SettingsFile(content, formats.DOTENV)
        served = file.with_placeholders(lambda secret: placeholder(b"key", secret.raw))
        if "<<" not in marked:
            result.plain += 1
            result.replaced += [content.decode()] if served != content else []
            continue
        result.secrets += 1
        for number, part in enumerate(re.finditer("<<(.*?)>>", marked, re.DOTALL)):
            start = len(marked[: part.start()].encode()) - 4 * number
            if _is_shown(part[1].encode(), served[start:]):
                result.shown.append(f"{marked}{served.decode()}")
                break
    return result


def _is_shown(secret, served):
    """If six of its characters in a row are in their place, or all of a shorter one."""
    size = min(6, len(secret))
    ends = range(size, len(secret) + 1)
    return any(secret[end - size : end] == served[end - size : end] for end in ends)
