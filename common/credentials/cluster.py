"""The cluster folder: the CA, the master's and the operator's credentials, and the register."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from byzmd.common import InputError, RunError, check_name, specs
from byzmd.common.credentials import certificates
from byzmd.common.credentials.certificates import Pair, Validity, fingerprint, read_text, validity
from byzmd.common.credentials.invite import Invite
from byzmd.common.files import check_format, make_folder, replace_text, writing
from byzmd.common.files.locks import locking
from byzmd.common.wire import split_address

FORMAT = 1
REGISTER = "cluster.json"
DEFAULT_FOLDER = Path("cluster")
INVITE_DAYS = 365
EDIT_SECONDS = 60.0
"""How long to wait for another command that is changing the register."""


class Register(BaseModel):
    """Certificates by their SHA-256. A CA's signature alone gives no right: it may serve others."""

    format: int = FORMAT
    address: str
    operator: str
    invited: dict[str, str] = {}
    """The worker's name for each certificate; so too in `revoked`."""
    revoked: dict[str, str] = {}
    dates: dict[str, Validity] = {}
    """When each invite is valid. The first release did not note it."""


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not os.path.lexists(folder / REGISTER):
            raise InputError(f"{folder} is no cluster folder: make one with byzmd init")
        self.address = self.register().address

    @classmethod
    def create(cls, folder: Path, address: str, ca: Pair | None = None) -> Self:
        host, port = split_address(address.lower())
        if host in ("0.0.0.0", "[::]") or port == 0:
            raise InputError(f"workers cannot dial {address}: give the address as they see it")
        ca = ca or certificates.new_ca()
        pairs = {
            "ca": ca,
            "master": certificates.issue(ca, "byzmd master", host=host),
            "operator": certificates.issue(ca, "byzmd operator"),
        }
        operator = fingerprint(pairs["operator"].certificate)
        with writing(folder):
            if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
                raise InputError(
                    f"{folder} already exists, and new credentials would void its invites: "
                    "go on using it, or choose another --cluster"
                )
            make_folder(folder)
        for role, pair in pairs.items():
            replace_text(folder / f"{role}.crt", pair.chain_text)
            replace_text(folder / f"{role}.key", pair.key_text)
        _store(folder, Register(address=f"{host}:{port}", operator=operator))
        return cls(folder)

    def register(self) -> Register:
        path = self.folder / REGISTER
        reading = InputError.guard(f"{path}:", OSError)
        with reading, InputError.guard(f"{path} is damaged: restore it from a copy"):
            fields = dict(json.loads(path.read_bytes()))
            check_format(path, fields.get("format", FORMAT), FORMAT)
            return Register.model_validate(fields)

    @property
    def ca(self) -> str:
        path = self.folder / "ca.crt"
        certificates.parse_chain(text := read_text(path), str(path))
        return text

    def pair(self, role: str) -> Pair:
        """The credentials of the ca, the master or the operator."""
        paths = [self.folder / f"{role}.{suffix}" for suffix in ("crt", "key")]
        for path in paths:
            if not path.exists():
                raise InputError(f"this needs the {role}'s credentials, and {path} is missing")
        pair = Pair.parse(read_text(paths[0]), read_text(paths[1]), str(paths[0]))
        if fault := certificates.out_of_date(pair.certificate):
            raise InputError(f"{paths[0]} {fault}")
        return pair

    def operator(self) -> Invite:
        return Invite(self.address, self.ca, self.pair("operator"))

    def invite(self, names: Sequence[str], days: float = INVITE_DAYS) -> list[Invite]:
        """A name's earlier invites stay good, and all of them share its one seat."""
        ca = self.pair("ca")
        pairs = {name: certificates.issue(ca, check_name(name), days) for name in names}
        with self._editing() as register:
            for name, pair in pairs.items():
                mark = fingerprint(pair.certificate)
                register.invited[mark], register.dates[mark] = name, validity(pair.certificate)
        return [Invite(self.address, ca.chain_text, pair) for pair in pairs.values()]

    def revoke(self, names: Sequence[str]) -> None:
        with self._editing() as register:
            known = {*register.invited.values(), *register.revoked.values()}
            for name in set(names) - known:
                if not known:
                    raise InputError(f"{self.folder} has invited nobody")
                raise specs.unknown("worker", name, known)
            for mark in [mark for mark, name in register.invited.items() if name in names]:
                register.revoked[mark] = register.invited.pop(mark)

    @contextmanager
    def _editing(self) -> Iterator[Register]:
        """One at a time, or an invite written meanwhile could undo a revocation."""
        with writing(self.folder), locking(self.folder, EDIT_SECONDS) as is_mine:
            if not is_mine:
                raise RunError(f"another command is changing {self.folder}, and does not finish")
            yield (register := self.register())
            _store(self.folder, register)


def _store(folder: Path, register: Register) -> None:
    replace_text(folder / REGISTER, register.model_dump_json(indent=2) + "\n")
