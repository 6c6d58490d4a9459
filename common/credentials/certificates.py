"""X.509: making a CA, signing with it, and reading what a user brings."""

import ipaddress
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from byzmd.common import InputError
from byzmd.common.files.typed import read_typed

CA_DAYS = 3650
CLOCK_SLACK = timedelta(days=1)
"""A certificate counts from this long ago, for a machine whose clock is behind."""
WHEN = "%Y-%m-%d %H:%M UTC"
UNREADABLE = "is missing, damaged or not PEM"

Validity = tuple[datetime, datetime]
Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


@dataclass(frozen=True)
class Pair:
    """A certificate, any that vouch for it, and its key."""

    chain: list[x509.Certificate]
    key: Key

    @classmethod
    def parse(cls, certificate: str, key: str, where: str) -> Self:
        chain, its = parse_chain(certificate, where), f"{where}: the key"
        locked = InputError.guard(f"{its} has a password; remove it with openssl pkey", TypeError)
        with InputError.guard(f"{its} {UNREADABLE}", ValueError, UnsupportedAlgorithm), locked:
            private = serialization.load_pem_private_key(key.encode(), password=None)
        if not isinstance(private, Key):
            raise InputError(f"{where}: gRPC takes RSA and ECDSA keys only")
        if not (own := [one for one in chain if one.public_key() == private.public_key()]):
            raise InputError(f"{its} does not belong to the certificate")
        return cls([own[0], *(one for one in chain if one != own[0])], private)

    @property
    def certificate(self) -> x509.Certificate:
        return self.chain[0]

    @property
    def chain_text(self) -> str:
        return b"".join(one.public_bytes(serialization.Encoding.PEM) for one in self.chain).decode()

    @property
    def key_text(self) -> str:
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        return self.key.private_bytes(*form, serialization.NoEncryption()).decode()

    @property
    def pem(self) -> tuple[bytes, bytes]:
        """The key and the chain, as gRPC takes them."""
        return self.key_text.encode(), self.chain_text.encode()


def new_ca() -> Pair:
    return issue(None, f"byzmd cluster {secrets.token_hex(8)}")


def issue(ca: Pair | None, name: str, days: float = CA_DAYS, host: str | None = None) -> Pair:
    """A server's certificate for `host`, or else a client's, which cannot pose as a server.

    Without a `ca`, that of a CA, which signs its own.
    """
    key, now, is_ca = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), ca is None
    subject = issuer = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    usage = x509.KeyUsage(
        digital_signature=True, key_cert_sign=is_ca, crl_sign=is_ca, content_commitment=False,
        key_encipherment=False, data_encipherment=False, key_agreement=False,
        encipher_only=False, decipher_only=False,
    )  # fmt: skip
    end, role = now + timedelta(days), x509.BasicConstraints(is_ca, 0 if is_ca else None)
    others: list[x509.ExtensionType] = [x509.SubjectKeyIdentifier.from_public_key(key.public_key())]
    if ca:
        issuer, end = ca.certificate.subject, min(end, ca.certificate.not_valid_after_utc)
        purpose = ExtendedKeyUsageOID.SERVER_AUTH if host else ExtendedKeyUsageOID.CLIENT_AUTH
        others += x509.ExtendedKeyUsage([purpose]), _signed_by(ca)
    if host:
        others.append(x509.SubjectAlternativeName([_host(host)]))
    draft = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
    draft = draft.not_valid_before(now - CLOCK_SLACK).not_valid_after(end)
    for extension in (role, usage, *others):
        draft = draft.add_extension(extension, critical=extension not in others)
    return Pair([draft.sign(ca.key if ca else key, hashes.SHA256())], key)


def read_text(path: Path) -> str:
    """Bytes that are not text pass, for the parser to say what the file should have been."""
    return read_typed(path, most_mib=1, errors="replace")


def parse_chain(text: str, where: str) -> list[x509.Certificate]:
    with InputError.guard(f"{where}: the certificate {UNREADABLE}"):
        return x509.load_pem_x509_certificates(text.encode())


def check_ca(ca: Pair, where: str) -> None:
    extensions = [extension.value for extension in ca.certificate.extensions]
    if not any(isinstance(one, x509.BasicConstraints) and one.ca for one in extensions) or any(
        isinstance(one, x509.KeyUsage) and not one.key_cert_sign for one in extensions
    ):
        raise InputError(f"{where} is no CA: its certificate may not sign others")
    if fault := out_of_date(ca.certificate):
        raise InputError(f"{where}: the CA's certificate {fault}")


def validity(certificate: x509.Certificate) -> Validity:
    return certificate.not_valid_before_utc, certificate.not_valid_after_utc


def out_of_date(certificate: x509.Certificate) -> str | None:
    return date_fault(*validity(certificate))


def date_fault(start: datetime, end: datetime) -> str | None:
    """What is wrong with a certificate's dates, as the end of a sentence."""
    now = datetime.now(UTC)
    if start <= now <= end:
        return None
    fault = f"expired on {end:{WHEN}}" if now > end else f"is not valid before {start:{WHEN}}"
    return f"{fault} (the clock says {now:%Y-%m-%d})"


def common_name(certificate: x509.Certificate) -> str:
    names = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    return str(names[0].value) if names else ""


def fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def _signed_by(ca: Pair) -> x509.AuthorityKeyIdentifier:
    """An organisation's CA may derive its key's identifier in another way, and that one counts."""
    for extension in ca.certificate.extensions:
        if isinstance(extension.value, x509.SubjectKeyIdentifier):
            return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
    return x509.AuthorityKeyIdentifier.from_issuer_public_key(ca.key.public_key())


def _host(host: str) -> x509.GeneralName:
    """A resolver takes 127.1 for an address, but TLS would look for it among the names."""
    with InputError.guard(f"{host} is neither a host's name nor an IP address"):
        if re.fullmatch(r"([\w-]+\.)*(?!\d+\.?$)[\w-]+\.?", host):
            return x509.DNSName(host)
        return x509.IPAddress(ipaddress.ip_address(host.strip("[]")))
