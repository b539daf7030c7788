"""What a setting's name says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache

from .shapes import WORD


class Kind(Enum):
    SECRET = auto()
    IDENTIFIER = auto()  # public, although it may look random
    USER = auto()
    PLAIN = auto()
    UNKNOWN = auto()


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SECRET = re.compile(
    r"\w*(passw(or[dt]|d)?s?|pa?swd?|pwo?rd|pwd|passphrase|passcode|secrets?|token|apikeys?)"
    r"|(?!bypass|compass)\w*pass|pw|psk|pin|pat|otp|masterauth|kennwort|senha|contrasena|mdp"
    r"|(|access|private|priv|secret|master|auth|app|license|write)keys?|salts?|pepper|mnemonic"
)
# These name a secret only at the end: `AUTH` is one, and `AUTH_DRIVER` is not.
_SECRET_AT_THE_END = _words(
    "auth authorization credential credentials cred creds cookie signature hash license licence"
    " tokens bearer jwt phrase extraheader private session"
)
_SECRET_CODES = _words("access invite invitation auth recovery backup admin verification signup")
# After a secret's name, these name something about it: `TOKEN_URL`, `PASSWORD_MIN_LENGTH`.
_ABOUT = _words(
    "url uri endpoint host port path file dir name prefix header type algorithm alg method"
    " provider driver backend store length size min max limit count rounds cost ttl lifetime age"
    " timeout expiry expire expires expiration duration validity valid interval seconds minutes"
    " hours days enabled disabled required reset rotation issuer audience scope scopes region"
    " policy location format"
)
_PUBLIC_KEYS = _words("public pub publishable anon site sort partition primary cache routing")
_IDENTIFIERS = _words(
    "sha commit revision version release arn sid fingerprint address bucket tenant model analytics"
)
_PRIVATE_IDS = _words("session role access secret check ping")
_USERS = _words("user users username login account")
_PLAIN = _ABOUT | _words(
    "env environment stage mode level debug log logging logger hostname hosts server servers domain"
    " domains origin origins addr ip bind listen proxy directory folder root home base database db"
    " dbname schema table collection index namespace queue topic channel group project app"
    " application service site title label description brand company org organization team tenant"
    " owner repo repository branch tag image model models engine adapter connection client protocol"
    " scheme transport mailer encryption encoding charset collation locale locales lang language"
    " languages timezone tz zone country currency theme color colour email mail from to sender"
    " subject profile platform runtime target strategy storage disk cache deployment cluster realm"
    " feature features flag flags plugins modules module class package registry template style"
    " default allowed enable disable use rate ratio price plan tier unit schedule cron workers"
    " network chain voice prompt message text suffix pattern options opts args command filename"
    " extensions types methods headers sslmode samesite dialect source dataset volume container"
    " urls paths names emails providers role roles status state city phone editor browser linker"
    " workspace instance agent subdomain slug contact support layout mirror cipher"
    " jvmargs"
)

# Bundlers put these into the code that every visitor gets.
_FOR_BROWSERS = re.compile(
    r"(?:VITE|(?:NEXT_|NUXT_|EXPO_)?PUBLIC|(?:REACT|VUE)_APP|GATSBY|STORYBOOK)_"
    r"(?!.*(?:SECRET|PASS|PS?WD|PWORD|PRIVATE|TOKEN))"
)


def is_for_browsers(name: str) -> bool:
    return bool(_FOR_BROWSERS.match(name))


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind:
    """A nested setting's name has those of its tables before it."""
    words = [word.lower() for word in WORD.findall(name[-200:]) if not word.isdigit()]
    if words[-1:] == ["value"]:
        words.pop()
    if not words:
        return Kind.UNKNOWN
    before, last = ["", *words][-2:]
    if (last == "key" and before in _PUBLIC_KEYS) or last == "sitekey":
        is_public = not any(map(_SECRET.fullmatch, words[:-1])) and "private" not in words
        return Kind.IDENTIFIER if is_public else Kind.SECRET
    if _names_a_secret(words):
        return Kind.SECRET
    if last in ("id", "ids", "clientid", "appid"):
        return Kind.SECRET if before in _PRIVATE_IDS else Kind.IDENTIFIER
    if last in _IDENTIFIERS:
        return Kind.IDENTIFIER
    if last in _USERS:
        return Kind.USER
    own_words = {word.lower() for word in WORD.findall(name.rpartition(".")[2][-200:])}
    own_words |= {word.removesuffix("s") for word in own_words}
    is_run_together = last.startswith("pg") and last[2:] in _PLAIN | _USERS  # as in PGHOST
    return Kind.PLAIN if is_run_together or not _PLAIN.isdisjoint(own_words) else Kind.UNKNOWN


def _names_a_secret(words: list[str]) -> bool:
    before, last = ["", *words][-2:]
    if last == "tokens" and not {"max", "min", "num", "limit", "budget"}.isdisjoint(words):
        return False
    if last in _SECRET_AT_THE_END or (last in ("code", "codes") and before in _SECRET_CODES):
        return True
    for word in reversed(words[:-1] if last == "reset" else words):  # a secret for resets
        if _SECRET.fullmatch(word):
            return True
        if word in _ABOUT:
            return False
    return False
