"""An invite: where the master is, how to know it, and who the bearer is."""

import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import grpc
import tomli_w
from cryptography.exceptions import InvalidSignature

from byzmd.common import InputError
from byzmd.common.credentials import certificates
from byzmd.common.credentials.certificates import Pair, read_text
from byzmd.common.files import check_format
from byzmd.common.wire import split_address

FORMAT = 1


@dataclass(frozen=True)
class Invite:
    address: str
    ca: str
    bearer: Pair

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_text(path), path)

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        with InputError.guard(f"{path} is no invite, or a damaged one:"):
            fields = tomllib.loads(text)
        check_format(path, fields.get("format", FORMAT), FORMAT)
        for key in ("address", "ca", "certificate", "key"):
            if not isinstance(fields.get(key), str):
                raise InputError(f"{path} is no invite, or a damaged one: it has no {key}")
        split_address(fields["address"])
        authorities = certificates.parse_chain(fields["ca"], f"{path}, ca")
        bearer = Pair.parse(fields["certificate"], fields["key"], str(path))
        for authority in authorities:  # One with a new key may have the name of the old.
            with suppress(ValueError, TypeError, InvalidSignature):
                bearer.certificate.verify_directly_issued_by(authority)
                return cls(fields["address"].strip(), fields["ca"], bearer)
        raise InputError(f"{path}: the certificate is foreign: the invite's CA did not sign it")

    @property
    def name(self) -> str:
        return certificates.common_name(self.bearer.certificate)

    @property
    def period(self) -> str:
        start, end = certificates.validity(self.bearer.certificate)
        return f"from {start:%Y-%m-%d} to {end:%Y-%m-%d}"

    def text(self) -> str:
        fields = {"format": FORMAT, "address": self.address, "ca": self.ca}
        fields |= {"certificate": self.bearer.chain_text, "key": self.bearer.key_text}
        note = f"# Whoever holds this file is the byzmd worker {self.name}. Keep it secret.\n"
        return note + tomli_w.dumps(fields, multiline_strings=True)

    def check_dates(self) -> None:
        """A TLS handshake would only be cut off, and not say why."""
        if fault := certificates.out_of_date(self.bearer.certificate):
            raise InputError(f"the certificate of {self.name} {fault}: ask for a new invite")

    def channel_credentials(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self.ca.encode(), *self.bearer.pem)
