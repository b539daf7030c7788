"""Whom commands trust beside the proxy, and whom the proxy trusts in their place."""

import glob
import os
import re
import shutil
import ssl
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

import certifi

from ...._core.errors import ConfigError
from ...._fs.ctimes import version_at
from ...._fs.paths import within
from ...._sandbox.spec import SandboxSpec
from ...._sandbox.system import SYSTEM

BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",  # OpenSSL, and so Python, httpx and Ruby; also uv and Go
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",  # a `cafile` in any npmrc would overrule the one above
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "AWS_CA_BUNDLE",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
)
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_SYSTEM_CONFIGS = ("/etc/npmrc", "/etc/pip.conf", "/etc/gitconfig")
_PROJECT_CONFIGS = (".npmrc", ".git/config", ".cargo/config.toml", ".venv/pip.conf")
_NAMES_A_BUNDLE = re.compile(rb"(?im)^[ \t]*(?:cafile|cert|(?:ssl)?cainfo) *= *\"?([^\"\r\n\0]+)")
_MAX_NAMED = 8  # in one config file
_MAX_FILE_BYTES = 8 << 20
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")

Certificates = tuple[bytes, ...]


def bundle(authority: bytes, spec: SandboxSpec) -> bytes:
    """The authority, and all that any of the command's clients trusted."""
    named = [os.path.join(spec.folder, path) for path in _named_in(spec.environment)]
    named += _configured(spec)
    return b"\n".join([authority.strip(), *_certificates([*named, *_usual()]), b""])


def client_context(ca_bundle: str | None) -> ssl.SSLContext:
    """As everywhere, `SSL_CERT_FILE` takes the place of the usual authorities."""
    paths = _named_in(os.environ)
    if not os.environ.get("SSL_CERT_FILE"):
        paths += _usual()
    if ca_bundle:
        if not _certificates([ca_bundle]):
            raise ConfigError(f"can't read PEM certificates from ca_bundle ({ca_bundle})")
        paths.append(ca_bundle)
    return _client_context(_certificates(paths))


@lru_cache(maxsize=8)  # loading takes longer than most requests
def _client_context(certificates: Certificates) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in curl, and Python from 3.13
    context.set_alpn_protocols(["http/1.1"])
    for certificate in certificates:
        with suppress(ssl.SSLError):  # a damaged one must not take the others with it
            context.load_verify_locations(cadata=certificate.decode())
    return context


def _named_in(environment: Mapping[str, str]) -> list[str]:
    files = [environment.get(name, "") for name in BUNDLE_VARIABLES]
    folders = environment.get("SSL_CERT_DIR", "").split(":")
    return [path for path in (*files, *folders) if path]


def _configured(spec: SandboxSpec) -> Iterator[str]:
    """The bundles that config files name, which our variables overrule."""
    folders = dict.fromkeys([spec.workspace, spec.folder])
    configs = [*_SYSTEM_CONFIGS, *(f"{top}/{name}" for top in folders for name in _PROJECT_CONFIGS)]
    if node := shutil.which("node", path=spec.environment.get("PATH")):
        configs.append(os.path.normpath(f"{os.path.realpath(node)}/../../etc/npmrc"))
    visible = (*SYSTEM, *spec.readable, *spec.home.shown, *spec.writable)
    for config in configs:
        for name in _NAMES_A_BUNDLE.findall(_read(config))[:_MAX_NAMED]:
            path = os.path.realpath(os.path.join(spec.folder, os.fsdecode(name.strip())))
            if any(within(path, top) for top in visible):  # a command may have written the name
                yield path


def _usual() -> list[str]:
    return [*_SYSTEM_BUNDLES, ssl.get_default_verify_paths().openssl_cafile, certifi.where()]


def _certificates(paths: list[str]) -> Certificates:
    found = (each for path in paths for each in _certificates_at(path, version_at(path)))
    return tuple(dict.fromkeys(found))


@lru_cache(maxsize=64)
def _certificates_at(path: str, _version: object) -> Certificates:
    """Certificates alone, since the file may hold a key too, or be a link that a command made."""
    is_folder = os.path.isdir(path)
    files = glob.glob(f"{glob.escape(path)}/????????.[0-9]") if is_folder else [path]
    return tuple(each for file in sorted(files) for each in _CERTIFICATE.findall(_read(file)))


def _read(path: str) -> bytes:
    """Empty unless it is a regular file. A command can make a link to one of our own pipes."""

    def without_waiting(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NONBLOCK | os.O_NOCTTY)

    if not os.path.isfile(path):
        return b""
    with suppress(OSError), open(path, "rb", opener=without_waiting) as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):  # it may have been swapped since
            return file.read(_MAX_FILE_BYTES) or b""
    return b""
