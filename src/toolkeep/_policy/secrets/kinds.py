"""Which files hold secrets, by name and by content, and in which format each is written."""

import re

from ..globs import BACKUP
from . import formats, shapes
from .formats import Format

# These are hidden whatever they hold.
KEYS = (
    *(".env", ".env.*", ".envrc", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_*_sk"),
    *("*.key", "*.p12", "*.pfx", "*.pem", "*.p8", "*.ppk", "*.jks", "*.keystore", "*.kdbx"),
    *(".ssh", ".gnupg", ".aws", ".netrc", ".pgpass", ".pypirc", ".git-credentials"),
    *(".vault-token", ".vault_pass*", ".htpasswd", ".httr-oauth", "*.keytab"),
    *(".bash_history", ".zsh_history", "**/.config/gh/hosts.yml", "**/.local/share/keyrings"),
)
# These are hidden unless each of their values is plainly no secret.
SETTINGS = (
    *("*.env", ".env-*", ".env_*", ".dev.vars", ".secrets", "*.env.json", "auth.toml"),
    *("**/.docker/config.json", ".dockercfg", "**/.kube/config", "kubeconfig"),
    *("*.tfvars", "*.tfvars.json", "*.tfstate", "*.tfstate.*", ".terraformrc", "*.tfrc.json"),
    *(f"{name}.{suffix}" for name in ("secrets", "credentials") for suffix in ("toml", "json")),
    *(f"{name}.{suffix}" for name in ("secrets", "credentials") for suffix in ("yml", "yaml")),
    *(".secrets.*", "secrets.ini", "credentials.ini", "client_secret*.json", "token.json"),
    *("key.properties", "keystore.properties", "secrets.properties", "export_credentials.cfg"),
    *(".my.cnf", ".s3cfg", ".boto", "rclone.conf", "_netrc", "*.publishsettings"),
)
# Most of these hold no secret, so they are hidden only while one is recognised in them.
CONFIGURATION = (
    *(".npmrc", ".yarnrc.yml", "pip.conf", "auth.json", "nuget.config", "**/.bundle/config"),
    *("gradle.properties", "local.properties", "**/.m2/settings.xml", "*.pubxml", ".flaskenv"),
    *("sentry.properties", ".sentryclirc", "local.settings.json", "appsettings.*.json"),
    "database.yml",
)
_EXAMPLES = ("example", "sample", "template", "dist", "tpl", "tmpl")
# Bundles of public certificates, without which a venv in the workspace can't speak TLS.
_BUNDLES = ("cacert.pem", "cert.pem", "roots.pem", "ca-bundle.pem")
DEFAULT_HIDDEN = (
    *KEYS,
    *SETTINGS,
    *CONFIGURATION,
    *(f"!*.{word}" for word in _EXAMPLES),
    *(f"!{name}" for word in _EXAMPLES[:3] for name in (f".env[-_]{word}", f".env.{word}.*")),
    *(f"!{name}.env" for word in _EXAMPLES[:3] for name in (word, f"*[-_.]{word}")),
    *(f"!{name}" for name in _BUNDLES),
)

_FORMATS = (
    (r"\.(json|jsonc|tfstate)|\.dockercfg$", formats.JSON),
    (r"\.toml", formats.TOML),
    (r"\.ya?ml|(kubeconfig|condarc|mambarc)$|\.(kube|bundle)/config$", formats.YAML),
    (r"\.(tfvars|hcl|terraformrc)", formats.HCL),
    (r"(^|[/.])(env|envrc|flaskenv|dev\.vars|secrets)([-_.][^/]*)?$", formats.DOTENV),
    (r"\.(xml|pubxml|publishsettings)|nuget\.config$", formats.XML),
    (r"[._]netrc$", formats.NETRC),
    (r"\.pgpass$", formats.PGPASS),
    (r"\.(ini|cfg|cnf|conf|properties|npmrc|pypirc|s3cfg|boto|sentryclirc)", formats.INI),
    (r"\.aws/(credentials|config)$|etc/npmrc$", formats.INI),
    (r"\.(key|pem|p8)|id_\w+$|\.(git-credentials|vault-token)$", formats.LINES),
)
_BACKUP = re.compile(rf"{BACKUP}\Z", re.IGNORECASE)
_EXAMPLE = re.compile(rf"(?:^|[-_./])(?:{'|'.join(_EXAMPLES)})s?(?:[-_.][^/]*)?\Z", re.IGNORECASE)
_SETTINGS_WORD = re.compile(
    r"conf|cfg|setting|secret|cred|env|auth|token|key|values|vars|prod|stag|local|database|tfstate"
)

MIN_KEY_BYTES, MAX_KEY_BYTES = 64, 32 << 10
_KEY_WORDS = ("key", "rsa", "dsa", "ed25519", "priv", "secret", "cred")
_KEY_SUFFIXES = (
    *("json", "yml", "yaml", "txt", "pem", "asc", "gpg", "pgp", "pk", "pk8", "ssh", "conf"),
    *("ovpn", "crt", "bak", "backup", "old", "orig"),
)
# A key has one of these names, or one without a suffix, and holds one of these marks.
KEY_NAMES = (*(f"*{word}*" for word in _KEY_WORDS), *(f"*.{end}" for end in _KEY_SUFFIXES))
KEY_MARKS = (
    *("PRIVATE KEY", "PuTTY-User", "AGE-SECRET", "client_secret", "PrivateKey"),
    *("kind: Config", "kind: Secret"),
)
_MAY_BE_A_KEY = re.compile(
    rf"""(?:^|/)(?:\.?[^./]+|[^/]*(?:{"|".join(_KEY_WORDS)})[^/]*
    |[^/]*\.(?:{"|".join(_KEY_SUFFIXES)}))\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_NOT_SEARCHED = re.compile(
    r"(?:^|/)(?:\.git|node_modules|(?:site|dist)-packages|__pycache__)/"
    r"|(?:example|sample|template)[^/]*\Z"
)
_FIXTURES = re.compile(r"(?:^|/)(?:tests?|specs?|testdata|_*fixtures?_*)/", re.IGNORECASE)
_HINT = re.compile("|".join(KEY_MARKS).encode())
_KEY_FILE = re.compile(
    rf"""\A(?:\#.*\n|\s)*+(?:PuTTY-User-Key-File-|AGE-SECRET-KEY-1\w{{58}})
    | "private_key":\s*"(?-x:{shapes.KEY_HEADER}).{{100}}
    | \A\s*\{{\s*"(?:installed|web)":(?s:.*)"client_secret":\s*"[\w-]{{20}}
    | \A(?=(?s:.*)"client_secret":)(?s:.*)"refresh_token":\s*"[\w/-]{{30}}
    | \A(?=(?s:.*)^kind:[ ]Config\s)(?s:.*)^[ ]+(?:client-key-data|token):[ ]\S{{20}}
    | \A(?=(?s:.*)^kind:[ ]Secret\s)(?s:.*)^(?:data|stringData):\s+[\w.-]+:[ ]["']?[\w+/]{{8}}
    | ^PrivateKey[ ]?=[ ]?[\w+/]{{43}}=""",
    re.VERBOSE | re.MULTILINE,
)
# Comments, what OpenSSL writes there, or an OpenVPN profile.
_BEFORE_A_KEY = re.compile(
    r"(?:\s|#.*)*+(?:(?:Bag Attributes|-----BEGIN EC PARAMETERS)(?s:.*))?|(?s:.*)\n<key>\s*"
)


def may_be_a_key(path: str) -> bool:
    """Whether a file with this path is judged by its content."""
    return bool(_MAY_BE_A_KEY.search(path)) and not _NOT_SEARCHED.search(path)


def is_test_key(path: str) -> bool:
    """By its place and its name. A test's settings often hold real keys, so they don't count."""
    return bool(_FIXTURES.search(path)) and format_by_name(path) in (formats.LINES, None)


def is_key(content: bytes) -> bool:
    """Whether the file is a key or a credential, and not something that merely quotes one."""
    if len(content) > MAX_KEY_BYTES or not _HINT.search(content):
        return False
    text = content.decode("utf-8-sig", "replace")
    if _KEY_FILE.search(text):
        return True
    text = formats.PUBLIC_BLOCK.sub("", text)
    before = re.split(shapes.KEY_HEADER, text, maxsplit=1)[0]
    return bool(_BEFORE_A_KEY.fullmatch(before) and any(shapes.private_key_lines(text)))


def is_certificate(content: bytes) -> bool:
    """Whether it holds certificates or public keys, and nothing else."""
    rest, count = formats.PUBLIC_BLOCK.subn("", content.decode("utf-8-sig", "replace"))
    return count > 0 and not re.sub(r"(?m)^(#|subject=|issuer=).*", "", rest).strip()


def is_example(path: str) -> bool:
    return bool(_EXAMPLE.search(path))


def without_backup_ending(path: str) -> str:
    return _BACKUP.sub("", path)


def format_by_name(path: str) -> Format | None:
    end = without_backup_ending("/".join(path.lower().split("/")[-2:]))
    return next(
        (kind for pattern, kind in _FORMATS if re.search(rf"(?:{pattern})(\.\d+)?$", end)), None
    )


def format_by_content(text: str) -> Format | None:
    if text.lstrip().startswith("{"):
        return formats.JSON
    if re.search(r"(?m)^kind: ", text):
        return formats.YAML
    if "PRIVATE KEY" in text or "AGE-SECRET-KEY" in text:
        return formats.LINES
    if re.match(r"\s*\[", text):
        return formats.INI
    return formats.DOTENV if re.search(r"(?m)^(export )?[A-Z][A-Z0-9_]*=", text) else None


def format_of_users_file(path: str) -> Format | None:
    """For a file that the user has hidden. JSON, YAML and XML are just as often private data."""
    kind = format_by_name(path)
    may_be_data = kind in (formats.JSON, formats.YAML, formats.XML)
    return None if may_be_data and not _SETTINGS_WORD.search(path.lower()) else kind
