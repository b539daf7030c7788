"""Which parts of a setting's value may be shown. Only what is plainly no secret is."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from urllib.parse import unquote

from . import shapes
from .names import Kind, is_for_browsers, kind_of

_MAX_CHARACTERS = 64 << 10  # a longer value is not taken apart

_SWITCH = re.compile(
    r"true|false|yes|no|on|off|null|none|nil|undefined|[01~]|\[\]|\{\}|[-+]?(?:nan|inf|infinity)",
    re.IGNORECASE,
)
_ERB_VARIABLE = r"""ENV(?:\[|\.fetch[( ])["']\w+["']"""
_REFERENCE = re.compile(
    rf"""\$\{{[A-Za-z_][\w.]*\}} | \$(?:HOME|PWD|USER|PATH)\b
    | \$(?!ECRET|ECURE|UPER|TRONG)(?P<bare>[A-Z][A-Z0-9_]*[A-Z])\b  # but `$` can stand for an S
    | <%=[ ]?(?:{_ERB_VARIABLE}|Rails\.)[A-Za-z_.:,()\[\] ]*+%>""",
    re.VERBOSE,
)
_ERB_WITH_DEFAULT = re.compile(
    rf"""<%= ?({_ERB_VARIABLE})[]) ,|{{]++["']?([^"'{{}}() ]*+)["']?[ )}}]*+(?:\.to_[is] ?)?%>"""
)
_COMMAND = re.compile(  # that fetches a secret from somewhere else
    r"\$\((?:<|(?:cat|head|op|pass|gopass|bw|vault|sops|gpg|security|secret-tool|keyring|doppler"
    r"|gh|glab|aws|gcloud|az|kubectl|heroku|terraform|git) )[^()<]*+\)"
)
_DRIVER = re.compile(r"driver=\{[\w .]{1,60}\}", re.IGNORECASE)
_PUBLISHABLE = re.compile(r"pk_(?:live|test)_\w+")
_WITH_DEFAULT = re.compile(r"\$\{(\w+):?[-=]([^{}]*)\}")
_SCHEME = re.compile(r"(?:[\w-]{1,40}: ?)?(?:bearer|basic|token|bot) +(?=\S+\Z)", re.I)
_FILE = re.compile(
    r"[\w./~-]+\.(?:pem|key|crt|json|txt|p8|p12|pfx|jks|ya?ml)|(?:\.{1,2}|~|/run|/etc)/[a-z_./-]+"
)
_QUANTITY = r"[-+]?\d{1,9}(?:[._]\d{1,12})*(?:e-?\d\d?)?"
_QUANTITY += r"[ ]?(?:[kmgt]i?b?|b|ms|[smhdwy]|%|(?:second|minute|hour|day)s?)?"
_HOST = (
    r"(?-i:[*.]{0,2}(?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,12}|localhost|[\d.]{7,15})(?:[:/]\d{1,5})?"
)
_PLAIN_FORMS = re.compile(
    rf"""{_QUANTITY} | v?\d{{1,4}}(?:\.\d{{1,4}}){{1,3}} | {_HOST} | :\d{{1,5}} | \*
    | [\w.+-]{{1,64}}@{_HOST} | \#[0-9a-f]{{3,8}} | [\d*/,-]{{1,9}}(?:[ ][\d*/,-]{{1,9}}){{4,5}}
    | \d{{4}}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[-+][\d:]+)?)? | \d\d?:\d\d
    | (?-i:[a-z]{{2}}(?:[-_][A-Z]{{2}})?|[A-Z]{{2,3}}) | [a-z]{{2}}-[a-z]{{4,9}}-\d
    | (?:Africa|America|Asia|Australia|Europe|Pacific)/[a-z_]{{3,20}}
    """,
    re.IGNORECASE | re.VERBOSE,
)
_COMMON_VALUES = frozenset(
    [
        "enabled",
        "disabled",
        "always",
        "never",
        "auto",
        "default",
        "all",
        "any",
        "production",
        "prod",
        "development",
        "dev",
        "staging",
        "test",
        "testing",
        "local",
        "sandbox",
        "live",
        "debug",
        "info",
        "warn",
        "warning",
        "error",
        "trace",
        "verbose",
        "silent",
        "json",
        "text",
        "http",
        "https",
        "tcp",
        "udp",
        "tls",
        "ssl",
        "smtp",
        "redis",
        "postgres",
        "postgresql",
        "mysql",
        "sqlite",
        "mongodb",
        "memory",
        "file",
        "database",
        "sync",
        "async",
        "public",
        "private",
        "internal",
        "strict",
        "lax",
        "require",
        "prefer",
        "disable",
        "optional",
        "low",
        "medium",
        "high",
        "small",
        "large",
        "light",
        "dark",
        "daily",
        "hourly",
        "weekly",
        "monthly",
        "main",
        "master",
        "latest",
        "stable",
        "utf-8",
        "utf8",
        "basic",
        "bearer",
        "oauth",
        "oidc",
        "saml",
        "ldap",
        "email",
        "mit",
        "sha256",
        "bcrypt",
        "argon2",
        "s3",
        "aws",
        "azure",
        "google",
        "openai",
        "docker",
        "cpu",
        "gpu",
        "cuda",
    ]
)
_PATH = re.compile(r"(?:\.{0,2}|~|[A-Z]:)[/\\][\w./\\ @*-]*")
_URL = re.compile(
    r"""(?P<scheme>(?<![\w+.:-])[\w+.:-]{1,40}://)
    (?:(?P<userinfo>(?:(?!://)[^\s"'])*
        |[\w.%-]*+:(?!\d{1,5}[/,;"'])(?:(?!://).){1,200})@)?  # a password with a space or a quote
    (?P<host>[^\s"'/?;\#]*)(?P<rest>(?:(?!,[a-z]{2,12}://)[^\s"'<>])*)""",
    re.VERBOSE,
)
# As Go's drivers and Oracle's have it. A package and its version look much the same.
_BARE_USERINFO = re.compile(
    r"(?!mailto:)(?:[\w.-]*+:|\w++/(?!.*?(?:/@|@(?:v?\d[\d.]{0,5}\Z|sha256:|latest|main))))"
    r"(?=\S*+\Z|\S.*@\w++[(:/])(.+)@[\w.(/-].*"
)
_OPTION = re.compile(
    r"""(?<!\S)(?:(?:-u\ ?|--(?:proxy-)?user[ =])["']?[\w.@-]*+:|(?P<short>-p)(?=\S)
    |--?(?P<name>[\w.-]{2,100}+)\ ++(?!-))
    (?:"(?P<double>[^"]*+)"|'(?P<single>[^']*+)'|(?P<bare>[^\s"']++))""",
    re.VERBOSE,
)
_BRACED = re.compile(r"\{((?:[^}]|\}\})*+)\}?")  # as ODBC quotes a value
_PAIR = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,100})(?:\\?["']\s*:\s*|=)
    (?:\\?"(?P<double>[^"]*?)\\?"|'(?P<single>[^']*)'|(?P<bare>[^\s;&,"'{}\[\]]*))""",
    re.VERBOSE,
)
_ITEM = re.compile(r"""[^\s,;|\[\]{}"'\\<>]+""")
_SECRET_PAIR_END = re.compile(r"[;&]|[ ,]\s*[\w.-]{1,100}=|\Z")
_TOLD = re.compile(r"(?<![\w.-])([\w.-]{2,100})(?: is:?| was:?| ?:| ?=|(?= +\S*\d)) *(?!//)(\S+)")
_PROGRAM = re.compile(r"[a-z]+-?\d{1,2}(?:\.\d{1,2}){1,2}")  # with its version
_LIKE_A_PASSWORD = re.compile(
    r"(?=.{6})(?=.*[A-Za-z])(?=.*(?:\d\d|[A-Za-z][\d!@$%^&*][A-Za-z]|\d[!@#$%^&*]))"
)


@dataclass(frozen=True)
class Part:
    """A stretch of text that is not shown."""

    start: int
    end: int
    is_certain: bool = True  # or it is only not plainly harmless
    in_url: bool = False  # so it is percent-encoded

    def moved(self, offset: int) -> "Part":
        return replace(self, start=self.start + offset, end=self.end + offset)


def secret_parts(name: str, value: str) -> list[Part]:
    """In order, and none overlaps another."""
    if len(value) > _MAX_CHARACTERS:
        return [Part(0, len(value), is_certain=False)]
    lines = [Part(*span) for span in shapes.private_key_lines(value)]
    if lines and not value.lstrip().startswith("{"):
        return lines
    tokens = (Part(*span) for span in shapes.tokens(value))
    parts = _in_value(name, value)
    if is_for_browsers(name):  # of which only a URL's password can be a slip
        parts = _in_fields(name, value)
        parts = (part for part in parts if part.in_url and value[part.start - 1] == ":")
    return apart([*lines, *parts, *tokens])


def is_harmless(value: str) -> bool:
    """Whether nothing in the value itself speaks for its being a secret."""
    return not (shapes.is_random(value) or _is_like_a_password(value))


def parts_in_prose(text: str) -> list[Part]:
    """For a comment, or a line that is no setting. People keep old keys in those."""
    if len(text) > _MAX_CHARACTERS:
        return [Part(0, len(text), is_certain=False)]
    parts = [Part(*span) for span in (*shapes.private_key_lines(text), *shapes.tokens(text))]
    for url in _URL.finditer(text):
        parts += _in_url(url)
    rest = _blanked(_URL, text)
    for told in _TOLD.finditer(rest):
        if kind_of(told[1]) is Kind.SECRET:
            parts += _moved(_in_value(told[1], told[2]), told.start(2), is_certain=False)
    for word in re.finditer(r"""[^\s"'`,;()]+""", rest):
        is_plain = _PLAIN_FORMS.fullmatch(word[0].rstrip(".:")) or _PROGRAM.fullmatch(word[0])
        if shapes.is_random(word[0]) or (_LIKE_A_PASSWORD.match(word[0]) and not is_plain):
            parts.append(Part(*word.span(), is_certain=False))
    return apart(parts)


def apart(parts: Iterable[Part]) -> list[Part]:
    """Those that overlap become one."""
    merged: list[Part] = []
    for part in sorted(parts, key=lambda part: (part.start, -part.end, not part.is_certain)):
        if merged and part.start < merged[-1].end:
            last = merged[-1]
            is_certain = last.is_certain or part.is_certain
            merged[-1] = replace(last, end=max(last.end, part.end), is_certain=is_certain)
        elif part.end > part.start:
            merged.append(part)
    return merged


def _moved(parts: Iterable[Part], offset: int, *, is_certain: bool = True) -> Iterator[Part]:
    for part in parts:
        yield replace(part.moved(offset), is_certain=is_certain and part.is_certain)


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: " " * len(found[0]), text)


def _in_value(name: str, value: str) -> Iterator[Part]:
    kind = kind_of(name)
    if not _without_references(value, kind).strip() or _SWITCH.fullmatch(value):
        return
    if _PUBLISHABLE.fullmatch(value) and "secret" not in name.lower():
        return
    if default := _WITH_DEFAULT.fullmatch(value) or _ERB_WITH_DEFAULT.fullmatch(value):
        yield from _moved(_in_value(name, default[2]), default.start(2))
    elif _COMMAND.fullmatch(value):
        yield from (*parts_in_prose(value[:-1]), *_in_options(value[:-1]))
    elif scheme := _SCHEME.match(value):
        token = value[scheme.end() :]
        if kind is Kind.SECRET or shapes.is_random(token):
            yield from _moved(_whole(token), scheme.end())
        elif kind is Kind.UNKNOWN:
            yield Part(0, len(value), is_certain=False)
    elif kind is Kind.SECRET and not value.startswith('{"'):
        is_about_it = _FILE.fullmatch(value) and not shapes.is_random(value)
        yield from () if is_about_it else _whole(value)
    elif _URL.search(value) or _has_fields(value):
        yield from _in_fields(name, value)
    elif userinfo := _BARE_USERINFO.fullmatch(value):
        yield from _moved(_whole(userinfo[1]), userinfo.start(1))
    elif value.startswith("-") and kind is Kind.PLAIN:
        yield from _in_fields(name, value)
    elif not _is_plain(kind, value):
        yield Part(0, len(value), is_certain=False)
    else:
        yield from _in_options(value)


def _without_references(value: str, kind: Kind) -> str:
    """A password can start with `$`, so the name after it must be a likely one."""

    def rest(found: re.Match[str]) -> str:
        if not (name := found["bare"]) or kind_of(name) is Kind.SECRET:
            return ""
        is_name = "_" in name or kind_of(name) is not Kind.UNKNOWN
        return "" if is_name and kind is not Kind.SECRET else found[0]

    return _REFERENCE.sub(rest, value)


def _whole(value: str, *, in_url: bool = False) -> Iterator[Part]:
    if _without_references(value, Kind.SECRET):
        yield Part(0, len(value), in_url=in_url)


def _has_fields(value: str) -> bool:
    """JSON, options, or a connection string. The `=` that ends base64 doesn't count."""
    return value.startswith(("[", "{")) or bool(re.search(r"[A-Za-z]=[^=\s]", value))


def _in_fields(name: str, value: str) -> Iterator[Part]:
    for url in _URL.finditer(value):
        yield from _in_url(url)
    rest = _blanked(_DRIVER, _blanked(_URL, value))
    yield from _in_options(rest)
    yield from _in_pairs(rest)
    rest = _blanked(_PAIR, rest)
    for item in _ITEM.finditer(rest):
        is_option = re.fullmatch(r"--?[a-z-]+|\W+|User|Data|Initial", item[0])
        if userinfo := _BARE_USERINFO.fullmatch(item[0]):
            yield from _moved(_whole(userinfo[1]), item.start() + userinfo.start(1))
        elif not (is_option or _is_plain(kind_of(name), item[0])):
            yield Part(*item.span(), is_certain=False)


def _in_options(text: str) -> Iterator[Part]:
    """Of a command line: `--password x`, `-u user:x`, and MySQL's `-px`."""
    has_user = re.search(r"(?<!\S)(?:-u|--user|-h|--host)", text)
    for option in _OPTION.finditer(text):
        group = str(option.lastgroup)
        if option["name"]:
            is_secret = kind_of(option["name"]) is Kind.SECRET and not _FILE.fullmatch(
                option[group]
            )
        else:  # `-pthread` and `-p8080` are none
            is_usual = re.fullmatch(r"[a-z=-]+|[\d:]{1,11}", option[group])
            is_secret = not (is_usual and option["short"] and not has_user)
        if is_secret and not _SWITCH.fullmatch(option[group]):
            yield from _moved(_whole(option[group]), option.start(group))


def _in_pairs(text: str) -> Iterator[Part]:
    end = 0
    for pair in _PAIR.finditer(text):
        group = str(pair.lastgroup)
        start, value = pair.start(group), pair[group]
        if start < end:
            continue
        if shapes.is_random(pair["name"]):
            yield Part(*pair.span(), is_certain=False)
        elif kind_of(pair["name"]) is Kind.SECRET:
            if text[start - 1] == "=" and (braced := _BRACED.match(text, start)):
                (start, end), value = braced.span(1), braced[1]
            elif group == "bare" and text[start - 1] == "=":  # a password can hold any sign
                end = next(_SECRET_PAIR_END.finditer(text, start)).start()
                value = text[start:end].rstrip()
            yield from _moved(() if _SWITCH.fullmatch(value) else _whole(value), start)
        elif not _is_plain(Kind.IDENTIFIER if _is_identifier(pair) else Kind.PLAIN, value):
            yield Part(start, start + len(value), is_certain=False)


def _is_identifier(pair: re.Match[str]) -> bool:
    return kind_of(pair["name"]) is Kind.IDENTIFIER


def _in_url(url: re.Match[str]) -> Iterator[Part]:
    userinfo, is_web = url["userinfo"] or "", url["scheme"].endswith(("http://", "https://"))
    is_oracles = "oracle" in url["scheme"] and ":" not in userinfo
    user, has_password, password = userinfo.partition("/" if is_oracles else ":")
    # After a port, the `@` lies in the path or the query. But a password can start like a port.
    is_port = re.match(r"\d{1,5}[/?]", password) and (
        re.search(r"/\Z|\?\w+=", password) or (is_web and re.fullmatch(_HOST, user))
    )
    if is_port or ("/" in user and not shapes.is_random(user)):
        rest_start = url.start("userinfo") + len(re.split("[/?]", userinfo)[0])
    else:
        rest_start, start = url.start("rest"), url.start("userinfo")
        if shapes.is_random(user) or (is_web and not has_password and len(user) >= 16):
            yield from _moved(_whole(user, in_url=True), start)
        if unquote(password) != "x-oauth-basic":
            yield from _moved(_whole(password, in_url=True), start + len(user) + 1)
    rest = url.string[rest_start : url.end()]
    path = re.split("[?;#]", rest, maxsplit=1)[0]
    for segment in re.finditer(r"[^/]+", path):
        if shapes.is_random(segment[0]):
            yield Part(*segment.span(), is_certain=False, in_url=True).moved(rest_start)
    query = rest[len(path) :]
    for part in _in_pairs(query):
        yield replace(part.moved(rest_start + len(path)), in_url=True)
    for item in re.finditer(r"[^?;#&\s]+", _blanked(_PAIR, query)):
        if shapes.is_random(item[0]):
            yield Part(*item.span(), is_certain=False).moved(rest_start + len(path))


def _is_plain(kind: Kind, value: str) -> bool:
    value = _without_references(value, kind)
    items = _ITEM.findall(value)
    if not items or _PLAIN_FORMS.fullmatch(value) or all(map(_is_plain_anywhere, items)):
        return True
    if kind is Kind.IDENTIFIER:
        return True
    if kind is Kind.USER and re.search("[:/]", value):  # perhaps with its password
        return False
    if kind is Kind.PLAIN and any(map(_is_like_a_password, items)):
        return False
    is_named = kind in (Kind.PLAIN, Kind.USER) or _PATH.fullmatch(value)
    return bool(is_named) and not any(map(shapes.is_random, items))


def _is_like_a_password(item: str) -> bool:
    """Stricter than in a comment, since names such as `shop2024` and `Llama-70B` are common."""
    is_mixed = re.search("[A-Z]", item) and re.search("[a-z]{2}", item)
    if re.search("[/._:-]", item) or not re.search(r"\d", item):
        return False
    return bool(_LIKE_A_PASSWORD.match(item) and (is_mixed or re.search("[!@#$^&*]", item)))


def _is_plain_anywhere(item: str) -> bool:
    is_common = item.lower() in _COMMON_VALUES or _SWITCH.fullmatch(item)
    return bool(is_common or _PLAIN_FORMS.fullmatch(item))
