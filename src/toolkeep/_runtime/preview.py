"""What a person is shown before they approve a call."""

import difflib
import json
import re

from .._values.call import Call

_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2066-\u2069]")


def preview(call: Call) -> str:
    """All of the call, since what is cut off could be the harmful part."""
    args = dict(call.args)
    blocks = []
    if isinstance(args.get("old_string"), str) and isinstance(args.get("new_string"), str):
        old, new = args.pop("old_string").split("\n"), args.pop("new_string").split("\n")
        blocks += list(difflib.unified_diff(old, new, lineterm="", n=len(old)))[3:]
    for name, value in list(args.items()):
        if isinstance(value, str) and ("\n" in value or name == "command"):
            blocks.append(f"{name}:\n{args.pop(name)}")
    rest = (f"{k}={json.dumps(v, ensure_ascii=False, default=str)}" for k, v in args.items())
    text = "\n".join([" ".join([call.name, *rest]), *blocks])
    # Control characters could redraw the approver's terminal and show another command.
    text = _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)
    return text.encode(errors="backslashreplace").decode()
