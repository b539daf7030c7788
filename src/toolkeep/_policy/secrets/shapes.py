"""The well-known shapes of keys, and whether a text looks random."""

import base64
import json
import re
import time
from collections.abc import Iterator

Span = tuple[int, int]

MAX_KEY_CHARACTERS = 16 << 10  # of a private key's block
_SESSION_SECONDS = 31 * 24 * 3600

# The public prefixes of vendors' keys, by what the rest is made of. A longer one comes first.
_PREFIXES = {
    r"[\w-]{16,}": (
        r"sk-(?:ant-[a-z]{3,5}\d\d-|proj-|svcacct-|admin-|or-v1-|lf-)?",
        r"[sr]k_(?:live|test|prod)_",
        r"gh[pousr]_|github_pat_|gl(?:pat|ptt|rt|dt|cbt|oas|sa)[-_]",
        r"xox[abeoprs]-|xapp-|shp(?:at|ca|pa|ss)_|sq0(?:atp|csp)-|whsec_",
        r"npm_|pypi-|rubygems_|CLOJARS_|dckr_pat_|hf_|api_org_|gsk_|xai-|pplx-|r8_|tvly-|nvapi-",
        r"lsv2_(?:pt|sk)_|do[opr]_v1_|lin_api_|ntn_|pnu_|pul-|PMAK-|NRAK-|sntryu_|sgp_|sbp_",
        r"sb_secret_|pscale_(?:tkn|pw|oauth)_|xkeysib-|GOCSPX-|ATATT3|AGE-SECRET-KEY-1",
    ),
    r"[\w-]{35}": (r"AIza", r"\d{8,10}:A"),
    r"[A-Z0-9]{16}\b": (r"A[KS]IA",),
    r"[0-9a-f]{32}\b": (r"SK|key-|dapi",),
    r"[\w-]{16,}(?:\.[\w-]{8,})*": (r"SG\.|ya29\.|hv[sb]\.|dp\.pt\.",),
    r"[\w+/-]{48,}=*": (r"ABSK|ops_|sntrys_|glc_",),
    r"[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}": (r"eyJ",),
    r"[\w/]{40,}": (r"hooks\.slack\.com/(?:services|workflows|triggers)/",),
}
PREFIX = "|".join(prefix for prefixes in _PREFIXES.values() for prefix in prefixes)
TOKEN = "|".join(f"(?:{'|'.join(prefixes)}){rest}" for rest, prefixes in _PREFIXES.items())
# Where a word starts, also after an escape or a colour.
WORD_START = r"(?:\b|\\[nrt]|\x1b\[[\d;]*m|%3D|%20)"
KEY_HEADER = r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"

_PREFIX = re.compile(PREFIX, re.ASCII)
_TOKEN = re.compile(f"{WORD_START}({TOKEN})", re.ASCII)
_KEY_HEADER = re.compile(KEY_HEADER)
# A `+` at the start may be a diff's. A letter after a backslash belongs to the escape.
_BASE64 = re.compile(r"\\[nr]|((?!\+)(?:[A-Za-z0-9+/]|\\/)++=*)")
_LINE_END = re.compile(r"""[ "'`,;+)]*+(?:[\r\n\\<&\x1b]|\Z)""")
_A_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_IN_ANY_OPENSSH_KEY = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAA"

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_UNSPOKEN = re.compile(r"[b-df-hj-np-tv-xz]{7}|\d{13}", re.IGNORECASE)
_ODD_LETTERS = re.compile(r"[^aeiouy]{5}|[jqvz][^aeiouy]|[^aeiouyn]x", re.IGNORECASE)
# Names start with these prefixes too.
_ALSO_WORDS = re.compile(r"sk-(?!ant-|proj-)|hf_|npm_|pypi-|xai-|api_|ops_|pul-|r8_|SG\.|hooks")
_WORDS = re.compile(r"[a-z\d_-]+|[A-Z\d]*[_-][A-Z\d_-]+")
_MADE_UP = re.compile(r"example|(.)\1{7}|abcdefgh|12345678", re.IGNORECASE)


def is_random(text: str) -> bool:
    """Whether any part of it is neither words nor a number of an ordinary size."""
    if UUID.search(text) or any(map(_is_random_run, _RUN.findall(text))):
        return True
    words = WORD.findall(text)
    is_mixed = text != text.lower() and text != text.upper()
    return is_mixed and " " not in text and len(words) >= 7 and _are_short(words)


def _is_random_run(run: str) -> bool:
    words = WORD.findall(run)
    if len(words) >= 4 and _are_short(words):
        return True
    if len(run) >= 16 and re.search(r"\d[A-Za-z]", run) and len(words) >= len(run) // 6 + 1:
        return True
    return any(len(word) > 24 or _UNSPOKEN.search(word) for word in words)


def _are_short(words: list[str]) -> bool:
    return sum(map(len, words)) < 3 * len(words)


def public_prefix(value: str) -> str:
    found = _PREFIX.match(value)
    return found[0] if found and len(value) - found.end() >= 8 else ""


def tokens(text: str) -> Iterator[Span]:
    """The vendors' keys in a text, with their prefixes."""
    for found in _TOKEN.finditer(text):
        rest = found[1].removeprefix(public_prefix(found[1]))
        is_key = is_random(rest) or not (_ALSO_WORDS.match(found[1]) or _WORDS.fullmatch(rest))
        if is_key and not (len(rest) < 64 and _MADE_UP.search(rest)):
            yield found.span(1)


def is_session_token(token: str) -> bool:
    """Whether it is a JSON Web Token that expires soon, as a test server gives at a login."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return bool(claims["exp"] < time.time() + _SESSION_SECONDS)
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def private_key_lines(text: str) -> Iterator[Span]:
    """The base64 of each private key, line by line, however its lines are quoted or indented."""
    headers = list(_KEY_HEADER.finditer(text))
    for header, following in zip(headers, [*headers[1:], None], strict=False):
        stop = min(following.start() if following else len(text), header.end() + MAX_KEY_CHARACTERS)
        end = text.find("-----END", header.end(), stop)
        yield from _key_lines(text[header.end() : stop if end < 0 else end], header.end(), end >= 0)


def _key_lines(body: str, offset: int, is_whole: bool) -> Iterator[Span]:
    """A key's last line can have any length. Other text can follow a key that is cut off."""
    end, margin, gap = 0, "", 0  # of the last long line; and the letters before it, as a path's
    for found in _BASE64.finditer(body):
        run = found[1] or ""
        is_next = bool(end and run) and _margin(body[end : found.start()]) in ("", margin)
        if len(run) >= 40 and (end or is_random(run) or "AAAA" in run):
            before = body[max(end, body.rfind("\n", 0, found.start())) : found.start()]
            end, margin, gap = found.end(), _margin(before), 0
            if not (run.startswith(_IN_ANY_OPENSSH_KEY) and len(run) <= 70):
                yield offset + found.start(), offset + end
        elif is_next and len(run) >= 4 and _LINE_END.match(body, found.end()):
            is_apart = body.count("\n", end, found.start()) > 1 or _A_WORD.fullmatch(run)
            if not run.isdigit() and (is_whole or not is_apart):
                yield offset + found.start(), offset + found.end()
                end = 0
        elif (gap := gap + len(run)) > 200:
            return


def _margin(text: str) -> str:
    return re.sub(r"\\[nr]|\x1b\[[\d;]*[mK]|[^A-Za-z]", "", text)


def is_words(text: str) -> bool:
    """Whether it could be the name of a project, a folder or a variable."""
    words = re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", re.sub(r"[_.-]v?\d\b", "", text))
    is_name = re.fullmatch(r"[A-Za-z]+(?:[_.-](?:[A-Za-z]+|v?\d))*", text)
    is_spoken = not any(len(word) > 15 or _ODD_LETTERS.search(word) for word in words)
    return bool(is_name) and len(words) <= 3 and is_spoken and not is_random(text)
