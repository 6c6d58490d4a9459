"""Mutual TLS: a caller is its certificate, and has the rights that the register gives that one."""

import asyncio
import contextlib
import functools

import grpc
from cryptography import x509

from byzmd.common import InputError, log, printable
from byzmd.common.credentials.certificates import common_name, date_fault, fingerprint, out_of_date
from byzmd.common.credentials.cluster import REGISTER, Cluster, Register
from byzmd.common.job import MAX_WORKERS
from byzmd.common.wire import DEFAULT_ADDRESS, is_loopback, split_address
from byzmd.master.protocol.outputs import Ending, Status
from byzmd.master.transport.listener import Context, Door

REVIEW_PERIOD = 10.0
"""Seconds between two looks at the dates of the certificates."""


class TlsDoor(Door):
    def __init__(self, address: str, cluster: Cluster) -> None:
        self.cluster, master, ca = cluster, cluster.pair("master"), cluster.ca.encode()
        credentials = grpc.ssl_server_credentials([master.pem], ca, require_client_auth=True)
        super().__init__(address, credentials)
        self._register, self._stamp = cluster.register(), (0, 0, 0)
        self._own, self._warned = master.chain, set[str]()
        log.info("credentials from %s; invites lead to %s", cluster.folder, cluster.address)

    def worker_name(self, context: Context, claimed: str) -> str:
        (certificate, mark), register = _caller(context), self._current_register()
        if mark in register.revoked:
            raise _denied(f"the invite of {register.revoked[mark]} has been revoked")
        if mark == register.operator:
            raise _denied("the operator's certificate is no worker's invite")
        if mark not in register.invited:
            name = printable(common_name(certificate), 64)
            raise _denied(f"the certificate of {name!a} is foreign: this cluster did not invite it")
        if fault := out_of_date(certificate):
            raise _denied(f"the invite of {register.invited[mark]} {fault}")
        return register.invited[mark]

    def fingerprint(self, context: Context) -> str | None:
        return _caller(context)[1]

    def invited(self) -> set[str]:
        return set(self._current_register().invited.values())

    def is_revoked(self, name: str) -> bool:
        return name in self._current_register().revoked.values() and name not in self.invited()

    def check_operator(self, context: Context) -> None:
        if _caller(context)[1] != self._current_register().operator:
            raise _denied("this needs the operator's credentials; a worker's are not enough")

    def review(self) -> None:
        """TLS hangs up on a certificate that is out of date, and gRPC tells the master nothing."""
        register = self._current_register()
        faults = {mark: date_fault(*dates) for mark, dates in register.dates.items()}
        able = {name for mark, name in register.invited.items() if not faults.get(mark)}
        for mark, name in register.invited.items():
            if name not in able:
                advice = f"Check this machine's clock, or run byzmd invite {name}"
                self._warn_once(name, f"{name} cannot connect: its invite {faults[mark]}. {advice}")
        for fault in filter(None, map(out_of_date, self._own)):
            advice = "Check this machine's clock, or start again with byzmd init"
            self._warn_once("", f"nobody can connect: the master's certificate {fault}. {advice}")
        asyncio.get_running_loop().call_later(REVIEW_PERIOD, self.review)

    def _warn_once(self, name: str, text: str) -> None:
        if name not in self._warned:
            self._warned.add(name)
            log.warning("%s", text)

    def _current_register(self) -> Register:
        """Read again whenever the file changes. While it cannot be read, the last one holds."""
        with contextlib.suppress(OSError):
            file = (self.cluster.folder / REGISTER).stat()
            if (stamp := (file.st_ino, file.st_mtime_ns, file.st_size)) != self._stamp:
                self._stamp = stamp
                try:
                    self._register = self.cluster.register()
                except InputError as error:
                    log.warning("%s; going on with the invites as they were", error)
        return self._register


def choose_door(listen: str | None, cluster: Cluster | None, insecure: bool) -> Door:
    """Without a `cluster` it is plain text: on loopback, or if the operator says `insecure`."""
    if cluster:
        host, port = split_address(cluster.address)
        if not is_loopback(cluster.address):
            host = "[::]" if ":" in host else "0.0.0.0"
        return TlsDoor(listen or f"{host}:{port}", cluster)
    if listen and not (insecure or is_loopback(listen)):
        raise InputError(
            f"{listen} is not loopback, and there are no credentials for TLS: make them with "
            "byzmd init, or on a trusted network give --insecure to the master and the workers"
        )
    return Door(listen or DEFAULT_ADDRESS)


def _caller(context: Context) -> tuple[x509.Certificate, str]:
    return _parse(next(iter(context.auth_context()["x509_pem_cert"])))


@functools.lru_cache(2 * MAX_WORKERS)
def _parse(pem: bytes) -> tuple[x509.Certificate, str]:
    certificate = x509.load_pem_x509_certificate(pem)
    return certificate, fingerprint(certificate)


def _denied(reason: str) -> Ending:
    return Ending(Status.PERMISSION_DENIED, reason)
