"""What a command's proxy needs to send secrets: their hosts, and a throw-away authority."""

import ipaddress
import secrets
import ssl
import tempfile
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ...._policy.addresses import as_address
from ...._policy.secrets.placeholders import SentSecret
from .hosts import HostPattern
from .trust import client_context

_LIFETIME = timedelta(days=365)
_CLOCK_SLACK = timedelta(days=1)
_ALL_ADDRESSES = [x509.IPAddress(ipaddress.ip_network(each)) for each in ("0.0.0.0/0", "::/0")]


class Authority:
    """It vouches for `hosts` and their subdomains alone. Its key is never written anywhere."""

    def __init__(self, hosts: Collection[HostPattern]) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"toolkeep authority {secrets.token_hex(4)}")
        usage = x509.KeyUsage(
            key_cert_sign=True,
            crl_sign=True,
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        self.certificate = self._signed(
            self._draft(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(_constraints(hosts), critical=True)
        )

    def server_context(self, host: str) -> ssl.SSLContext:
        """A new one, with a key of its own."""
        key, address = ec.generate_private_key(ec.SECP256R1()), as_address(host)
        name = x509.IPAddress(address) if address else x509.DNSName(host)
        certificate = self._signed(
            self._draft(_name("toolkeep proxy"), key)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        _load(context, certificate, key)
        return context

    def _draft(self, name: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        own_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SLACK)
            .not_valid_after(now + _LIFETIME)
            .add_extension(own_id, critical=False)
            .add_extension(issuer_id, critical=False)
        )

    def _signed(self, draft: x509.CertificateBuilder) -> bytes:
        return draft.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def authority_for(hosts: frozenset[HostPattern]) -> Authority:
    """Commands share it, as they do servers and daemons. Each day has a new one."""
    return _authority(hosts, date.today())


@lru_cache(maxsize=64)
def _authority(hosts: frozenset[HostPattern], _day: date) -> Authority:
    return Authority(hosts)


def _name(text: str) -> x509.Name:
    """Not a common name, which some clients would hold against the constraints on hosts."""
    return x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, text)])


def _constraints(hosts: Collection[HostPattern]) -> x509.NameConstraints:
    """A kind of name that is not mentioned would be free."""
    targets = {host.target for host in hosts}
    names = [x509.DNSName(each) for each in targets if isinstance(each, str)]
    networks = [x509.IPAddress(each) for each in targets if not isinstance(each, str)]
    permitted = [*(names or [x509.DNSName("invalid")]), *networks]
    return x509.NameConstraints(permitted, None if networks else _ALL_ADDRESSES)


def _load(context: ssl.SSLContext, certificate: bytes, key: ec.EllipticCurvePrivateKey) -> None:
    """`ssl` takes a key only from a file, so it passes through one under a password."""
    password = secrets.token_hex(32).encode()
    locked = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password),
    )
    with tempfile.NamedTemporaryFile() as file:
        file.write(certificate + locked)
        file.flush()
        context.load_cert_chain(file.name, password=password)


class Sender:
    def __init__(self, secrets: Sequence[SentSecret], ca_bundle: str | None) -> None:
        self._hosts = {secret: list(map(HostPattern.parse, secret.hosts)) for secret in secrets}
        self._ca_bundle = ca_bundle
        patterns = frozenset(host for hosts in self._hosts.values() for host in hosts)
        self.authority = authority_for(patterns)

    def bound_to(self, host: str) -> list[SentSecret]:
        return [
            secret
            for secret, patterns in self._hosts.items()
            if secret.value and any(pattern.covers(host) for pattern in patterns)
        ]

    def client_context(self) -> ssl.SSLContext:
        return client_context(self._ca_bundle)
